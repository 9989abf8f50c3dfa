package frame

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// A meteredFramer counts the bytes that its framer is given to search, and those that have moved.
type meteredFramer struct {
	framer
	searched, moved int
	start           *byte
}

func (m *meteredFramer) next(d *decoder, c *engine.Context, in *bufpool.Buf) error {
	m.searched += in.Len() - d.scanned
	if start := &in.Bytes()[0]; start != m.start {
		m.start, m.moved = start, m.moved+in.Len()
	}
	return m.framer.next(d, c, in)
}

func TestALargeFrameInSmallPiecesCostsLinearWork(t *testing.T) {
	const size, piece = 60_000, 50
	for _, format := range []Format{Lines{}, Delimited{Delimiter: "xxy"}, Length{}, Varint{}, Fixed{Size: size}} {
		f, err := format.framer()
		require.NoError(t, err)
		meter := &meteredFramer{framer: f}
		ch := enginetest.New(t, &decoder{framer: meter}, encoder{f})
		require.NoError(t, ch.Write(strings.Repeat("x", size)))
		for wire := ch.Written(); wire != ""; wire = wire[min(piece, len(wire)):] {
			ch.Feed(wire[:min(piece, len(wire))])
		}
		assert.Len(t, ch.Messages(), 1)
		assert.Less(t, meter.searched, 2*size, "%T", format)
		assert.Less(t, meter.moved, 3*size, "%T", format)
	}
}
