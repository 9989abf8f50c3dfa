package frame

import (
	"fmt"
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
)

type decoder struct {
	codec.Stream
	framer framer
	view   bufpool.View

	scanned  int  // no delimiter starts among this many unread bytes
	skipping bool // the unread bytes are the rest of a message that was too long
}

func (d *decoder) Decode(c *engine.Context, in *bufpool.Buf) error {
	err := d.framer.next(d, c, in)
	d.view.Clear()
	return err
}

// pass consumes a frame of the given size, and lends out the message between the two offsets. It
// reports whether to go on to another, which is cheaper than returning to be called again.
func (d *decoder) pass(c *engine.Context, in *bufpool.Buf, from, to, size int) (more bool) {
	msg := d.view.Of(in, from, to)
	in.Discard(size)
	c.FireRead(msg)
	return in.Len() > 0 && !c.Paused() && !c.Removed()
}

// skip consumes n bytes of a message that is past the limit, which are its last if ends is set.
func (d *decoder) skip(c *engine.Context, in *bufpool.Buf, n int, ends bool, limit int) {
	in.Discard(n)
	reported := d.skipping
	if d.scanned, d.skipping = 0, !ends; !reported {
		d.Report(c, codec.TooLong(limit))
	}
}

func (d *decoder) Finish(*engine.Context, *bufpool.Buf) error {
	if d.skipping {
		return fmt.Errorf("frame: the input ended inside a long message: %w", io.ErrUnexpectedEOF)
	}
	return nil
}
