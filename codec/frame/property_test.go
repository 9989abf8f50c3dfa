package frame_test

import (
	"errors"
	"flag"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line is parsed later, and wins
	_ = flag.Set("rapid.checks", "400")
	os.Exit(m.Run())
}

// transcript returns the messages and the kinds of error that a whole stream gives, in order.
func transcript(t enginetest.TB, format frame.Format, pieces []string) (got []string) {
	kinds := map[error]string{codec.ErrTooLong: "too long", frame.ErrMalformed: "bad length", io.ErrUnexpectedEOF: "cut off"}
	ch := enginetest.New(t, frame.NewDecoder(format),
		engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error {
			got = append(got, b.String())
			clear(b.Mutable()) // a borrower may, and the next frame must not suffer
			return nil
		}),
		engine.OnError(func(_ *engine.Context, err error) error {
			for kind, name := range kinds {
				if errors.Is(err, kind) {
					got = append(got, "error: "+name)
					return nil
				}
			}
			return err
		}))
	defer ch.Finish()
	ch.Feed(pieces...)
	ch.EndInput()
	if err := ch.Err(); err != nil {
		t.Fatalf("%v", err)
	}
	return got
}

// cut splits wire into pieces of the given sizes, and a last one.
func cut(wire string, sizes []byte) (pieces []string) {
	for _, size := range sizes {
		if n := int(size) + 1; n < len(wire) {
			pieces, wire = append(pieces, wire[:n]), wire[n:]
		}
	}
	return append(pieces, wire)
}

func formats(limit int) []frame.Format {
	return []frame.Format{
		frame.Lines{MaxSize: limit},
		frame.Lines{MaxSize: limit, CRLF: true},
		frame.Delimited{Delimiter: "\n", MaxSize: limit},
		frame.Delimited{Delimiter: "a\na", MaxSize: limit},
		frame.Fixed{Size: 3},
		frame.Varint{MaxSize: limit},
		frame.Length{Width: 1, MaxSize: limit},
		frame.Length{Width: 2, Adjust: -2, LittleEndian: true, MaxSize: limit},
		frame.Length{Width: 7, Adjust: 1, MaxSize: limit},
	}
}

var (
	// A few bytes that mean something to some format make random input reach far.
	telling = rapid.SampledFrom([]byte("\x00\x00\x01\x02\x80\r\naab"))
	sizes   = rapid.SliceOf(rapid.Byte())
)

func TestAnyInputGivesOneResultUnderAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := append(formats(rapid.IntRange(1, 20).Draw(t, "limit")), frame.Length{Offset: 1, Width: 1})
		format := rapid.SampledFrom(all).Draw(t, "format")
		wire := string(rapid.SliceOfN(telling, rapid.IntRange(1, 300).Draw(t, "least"), 400).Draw(t, "wire"))
		require.Equal(t, transcript(t, format, []string{wire}), transcript(t, format, cut(wire, sizes.Draw(t, "sizes"))))
	})
}

func TestWhatIsWrittenIsReadBackOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom(formats(0)).Draw(t, "format")
		ch := enginetest.New(t, frame.NewEncoder(format))
		defer ch.Finish()
		var written []string
		for range 6 {
			padding := slices.Repeat([]byte("p"), rapid.SampledFrom([]int{0, 0, 200, 3000}).Draw(t, "padding"))
			msg := string(append(padding, rapid.SliceOfN(telling, 0, 3).Draw(t, "end")...))
			if err := ch.Write(msg); err != nil {
				require.ErrorIs(t, err, frame.ErrUnframable)
				break
			}
			written = append(written, msg)
		}
		require.Equal(t, written, transcript(t, format, cut(ch.Written(), sizes.Draw(t, "sizes"))))
	})
}

func FuzzSplit(f *testing.F) {
	for _, fixture := range fixtures {
		f.Add(fixture.wire, []byte{0, 1, 2})
	}
	f.Fuzz(func(t *testing.T, wire string, sizes []byte) {
		for _, format := range formats(200) {
			require.Equal(t, transcript(t, format, []string{wire}), transcript(t, format, cut(wire, sizes)), "%+v", format)
		}
	})
}

func FuzzLengthSettings(f *testing.F) {
	f.Add("T\x00\x00hi", 2, 1, -3, true)
	f.Add("hi", 8, 0, 1, false)
	f.Fuzz(func(t *testing.T, msg string, width, offset, adjust int, littleEndian bool) {
		format := frame.Length{Width: width, Offset: offset, Adjust: adjust, LittleEndian: littleEndian}
		ch := enginetest.New(t, frame.New(format))
		if err := ch.Write(msg); err != nil {
			require.True(t, frame.Check(format) != nil || errors.Is(err, frame.ErrUnframable), err)
			return
		}
		got := transcript(t, format, []string{ch.Written()})
		require.Len(t, got, 1)
		require.Len(t, got[0], len(msg))
		require.Equal(t, msg[:offset], got[0][:offset])
	})
}
