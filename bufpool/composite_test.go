package bufpool

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABlockAddedInPiecesCountsOnce(t *testing.T) {
	h := filled(nil, 64<<10)
	defer h.Release()
	var c Composite
	var v View
	for from := 0; from < h.Len(); from += 16 << 10 {
		_, _ = c.Write([]byte("header"))
		c.Append(v.Of(&h.Buf, from, from+16<<10))
	}
	require.Equal(t, 64<<10+4*firstPackSize, c.Footprint())
	require.Len(t, c.Pieces(make([][]byte, 0, 3), c.Len()), 3)
	require.Equal(t, [][]byte{[]byte("header"), noise[:4]}, c.Pieces(make([][]byte, 0, 8), 10))
	c.Discard(c.Len() - 1)
	require.Equal(t, 64<<10, c.Footprint())
	c.Reset()
	require.Zero(t, c.Footprint())
}

func TestWrapsCallbackMayRefillTheComposite(t *testing.T) {
	const piece, count = 2000, 50
	var c Composite
	added := 0
	var add func()
	add = func() {
		if added < count {
			h := Wrap(noise[added*piece:][:piece], add)
			added++
			c.Append(&h.Buf)
			h.Release()
		}
	}
	for range 3 {
		add()
	}
	got, err := io.ReadAll(&c)
	require.NoError(t, err)
	requireBytes(t, noise[:count*piece], got)
}

func TestCompositeForgetsABurst(t *testing.T) {
	h := filled(nil, 2048)
	defer h.Release()
	var c Composite
	for range 1000 {
		c.Append(&h.Buf)
	}
	c.Reset()
	require.Zero(t, cap(c.parts))
}

func TestAHeldPieceStaysOnItsAccount(t *testing.T) {
	a := openAccount(new(Ledger))
	h := filled(a, 4096)
	var c Composite
	c.Append(&h.Buf)
	h.Release()
	for piece := range c.All(new(View)) {
		h = piece.Hold()
	}
	c.Reset()
	require.Equal(t, 4096, a.Bytes())
	h.Release()
	require.Zero(t, a.Bytes())
}

// A queue that never empties moves its parts to the front now and then, on a shared piece or a packed one.
func TestCompositeThatNeverEmptiesKeepsItsBytesAndItsCount(t *testing.T) {
	const shared, packed = 16 << 10, 7
	h := filled(nil, 64<<10)
	defer h.Release()
	for depth := 2; depth <= 9; depth++ {
		var c Composite
		var v View
		sizes := [2]int{shared, packed}
		for i := range 100 {
			c.Append(v.Of(&h.Buf, i, i+sizes[i%2]))
			if oldest := i - depth; oldest >= 0 {
				got := make([]byte, sizes[oldest%2])
				_, _ = c.Read(got)
				requireBytes(t, noise[oldest:][:len(got)], got)
				require.Equal(t, 64<<10+(depth+i%2)/2*firstPackSize, c.Footprint())
			}
		}
		c.Reset()
	}
}
