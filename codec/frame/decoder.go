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

	scanned    int   // no delimiter starts among this many unread bytes
	skipping   bool  // the unread bytes are the rest of a message that was too long
	unreported error // that message's error, which cannot be passed on from inside FireEach
}

func (d *decoder) Decode(c *engine.Context, in *bufpool.Buf) error {
	err := d.framer.next(d, c, in)
	if d.view.Clear(); d.unreported != nil {
		d.Report(c, d.unreported)
		d.unreported = nil
	}
	return err
}

// cut consumes a frame of the given size, and lends out the message between the two offsets.
func (d *decoder) cut(in *bufpool.Buf, from, to, size int) *bufpool.Buf {
	msg := d.view.Of(in, from, to)
	in.Discard(size)
	d.scanned = 0
	return msg
}

// skip consumes n bytes of a message that is past the limit, which are its last if ends is set. The
// error is for Decode.
func (d *decoder) skip(in *bufpool.Buf, n int, ends bool, limit int) error {
	in.Discard(n)
	if !d.skipping {
		d.unreported = codec.TooLong(limit)
	}
	if d.scanned, d.skipping = 0, !ends; ends {
		return nil
	}
	return bufpool.ErrShort
}

func (d *decoder) Finish(*engine.Context, *bufpool.Buf) error {
	if d.skipping {
		return fmt.Errorf("frame: the input ended inside a long message: %w", io.ErrUnexpectedEOF)
	}
	return nil
}
