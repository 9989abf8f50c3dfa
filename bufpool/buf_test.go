package bufpool

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// filled returns a buffer of n bytes of noise, charged to a if that is not nil.
func filled(a *Account, n int) *Held {
	h := a.Get(n)
	_, _ = h.Write(noise[:n])
	return h
}

func openAccount(l *Ledger) *Account {
	a := new(Account)
	a.Open(l)
	return a
}

func TestSizeClasses(t *testing.T) {
	for size, want := range map[int]int{0: 64, 64: 64, 65: 128, 4097: 8192, 1 << 24: 1 << 24, 1<<24 + 1: 1<<24 + 1} {
		h := Get(size)
		require.Equal(t, want, h.Footprint())
		h.Release()
	}
}

func TestIntegers(t *testing.T) {
	for order, want := range map[binary.ByteOrder]string{binary.BigEndian: "abcdefghijklmn", binary.LittleEndian: "bafedcnmlkjihg"} {
		h := Get(0)
		h.WriteUint16(order, 0x6162)
		h.WriteUint32(order, 0x63646566)
		h.WriteUint64(order, 0x6768696a6b6c6d6e)
		require.Equal(t, want, h.String())
		require.NoError(t, h.WriteByte('!'))

		v16, err := h.ReadUint16(order)
		require.NoError(t, err)
		v32, err := h.ReadUint32(order)
		require.NoError(t, err)
		v64, err := h.ReadUint64(order)
		require.NoError(t, err)
		require.Equal(t, []any{uint16(0x6162), uint32(0x63646566), uint64(0x6768696a6b6c6d6e)}, []any{v16, v32, v64})

		_, err = h.ReadUint16(order)
		require.ErrorIs(t, err, ErrShort)
		c, err := h.ReadByte()
		require.NoError(t, err)
		require.EqualValues(t, '!', c)
		_, err = h.ReadByte()
		require.Equal(t, io.EOF, err)
		h.Release()
	}
}

func TestBadArgumentsChangeNothing(t *testing.T) {
	h := filled(nil, 10)
	defer h.Release()
	for name, misuse := range map[string]func(){
		"discard":           func() { h.Discard(11) },
		"discard backwards": func() { h.Discard(-1) },
		"truncate":          func() { h.Truncate(11) },
		"grow backwards":    func() { h.Grow(-1) },
		"grow overflows":    func() { h.Grow(math.MaxInt) },
		"commit":            func() { h.Commit(55) },
		"slice":             func() { h.Slice(0, 11) },
		"view":              func() { new(View).Of(&h.Buf, 5, 11) },
		"composite":         func() { new(Composite).Discard(1) },
	} {
		require.Panics(t, misuse, name)
	}
	_, err := h.Next(-1)
	require.ErrorContains(t, err, "negative length")
	requireBytes(t, noise[:10], h.Bytes())
}

// A shortWriter takes half of what it is given, and reports no error.
type shortWriter struct{}

func (shortWriter) Write(p []byte) (int, error) { return len(p) / 2, nil }

func TestReadersAndWriters(t *testing.T) {
	h := Get(0)
	defer h.Release()
	for _, b := range []interface {
		io.ReadWriter
		io.WriterTo
	}{h, new(Composite)} {
		_, _ = b.Write(noise[:5000])
		require.NoError(t, iotest.TestReader(b, noise[:5000]))

		_, _ = b.Write(noise[:100])
		n, err := b.WriteTo(shortWriter{})
		require.ErrorIs(t, err, io.ErrShortWrite)
		require.EqualValues(t, 50, n)
		var rest bytes.Buffer
		_, err = b.WriteTo(&rest)
		require.NoError(t, err)
		requireBytes(t, noise[50:100], rest.Bytes())
	}
}

func TestReadFromKeepsWhatCameBeforeAnError(t *testing.T) {
	for end, want := range map[error]error{io.EOF: nil, io.ErrClosedPipe: io.ErrClosedPipe} {
		h := Get(0)
		n, err := h.ReadFrom(iotest.DataErrReader(io.MultiReader(bytes.NewReader(noise), iotest.ErrReader(end))))
		require.Equal(t, want, err)
		require.EqualValues(t, len(noise), n)
		requireBytes(t, noise, h.Bytes())
		h.Release()
	}
}

// A nearly full block that is used as a queue must not be moved for each write.
func TestBytesMoveAConstantNumberOfTimes(t *testing.T) {
	const size, writes = 4096, 20_000
	for name, source := range map[string]func(*Held) []byte{
		"other bytes": func(*Held) []byte { return noise[:1] },
		"its own":     func(h *Held) []byte { return h.Bytes()[:1] },
	} {
		h, moved := filled(nil, size-1), 0
		for range writes {
			first := &h.Bytes()[0]
			_, _ = h.Write(source(h))
			if first != &h.Bytes()[0] {
				moved += h.Len()
			}
			h.Discard(1)
		}
		require.Less(t, moved, 3*writes, name)
		require.LessOrEqual(t, h.Footprint(), 2*size, name)
		h.Release()
	}
}

func TestLongPiecesAreSharedAndShortOnesCopied(t *testing.T) {
	h := filled(nil, 64<<10)
	defer h.Release()
	long, short := h.Slice(1, 20_000), h.Slice(1, 2000)
	defer long.Release()
	defer short.Release()
	_, _ = long.Write(nil)
	_, _ = long.WriteString("")
	require.Same(t, &h.Bytes()[1], &long.Bytes()[0])
	require.Equal(t, 2048, short.Footprint())
}

func TestViewNarrowsItsOwnResult(t *testing.T) {
	var v View
	defer v.Clear()
	b := v.Of(v.OfBytes([]byte("[[ab]")), 1, 5)
	require.Equal(t, "[ab]", b.String())
	_, _ = b.WriteString("c")
	require.Equal(t, "ab]c", v.Of(b, 1, 5).String())
}

func TestWrapCallsBackAfterTheLastReference(t *testing.T) {
	calls := 0
	h := Wrap(noise, func() { calls++ })
	other := h.Hold()
	var c Composite
	c.Append(&h.Buf)
	require.Same(t, &noise[0], &other.Bytes()[0])
	h.Release()
	require.NotSame(t, &noise[0], &other.Mutable()[0])
	require.Zero(t, calls)
	c.Reset()
	require.Equal(t, 1, calls)
	other.Release()
	Wrap(nil, nil).Release()
	require.Equal(t, 1, calls)
}
