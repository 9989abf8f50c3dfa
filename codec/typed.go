package codec

import (
	"errors"
	"fmt"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// DefaultMaxSize is the size of the largest message, in bytes, where no other is given.
const DefaultMaxSize = 1 << 20

// DecodeBytes returns a handler for one channel that calls decode to read each message from the
// front of the stream.
//
// If the message is not all there, decode returns [bufpool.ErrShort], as the buffer's own methods
// do, or [Need]. That consumes nothing: it starts again from the same byte when more have come.
// With [ErrSkip] it consumes bytes and passes nothing on.
//
// in is borrowed, so the message must not refer to its bytes, unless it is a []byte or
// [engine.Reused]. A *[bufpool.Held] is released once it has been passed on.
func DecodeBytes[T any](decode func(in *bufpool.Buf) (T, error)) *BytesDecoder[T] {
	return &BytesDecoder[T]{decode: decode, limit: DefaultMaxSize}
}

// A BytesDecoder is the handler that [DecodeBytes] returns.
type BytesDecoder[T any] struct {
	Stream
	decode func(*bufpool.Buf) (T, error)
	limit  int
	view   bufpool.View
}

// MaxSize sets the size of the largest message in place of [DefaultMaxSize], and returns d. It panics
// unless that is positive.
func (d *BytesDecoder[T]) MaxSize(bytes int) *BytesDecoder[T] {
	if bytes <= 0 {
		panic(fmt.Sprintf("codec: a limit must be positive, not %d", bytes))
	}
	d.limit = bytes
	return d
}

// Decode implements [Decoder].
func (d *BytesDecoder[T]) Decode(c *engine.Context, in *bufpool.Buf) error {
	// Showing no more than the limit refuses a long message however it was split.
	shown := min(in.Len(), d.limit)
	window := d.view.Of(in, 0, shown)
	defer d.view.Clear()
	msg, err := d.decode(window)
	switch {
	case err == nil || errors.Is(err, ErrSkip):
		if window.Len() >= shown {
			return errStuck
		}
		if in.Discard(shown - window.Len()); err == nil {
			fire(c, msg)
		}
		return nil
	case errors.Is(err, bufpool.ErrShort):
		n, _ := errors.AsType[need](err)
		if max(int(n), shown+1) > d.limit {
			return TooLong(d.limit)
		}
		return d.Need(int(n))
	}
	return err
}

func fire(c *engine.Context, msg any) {
	c.FireRead(msg)
	releaseHeld(msg)
}

func releaseHeld(msg any) {
	if held, ok := msg.(*bufpool.Held); ok {
		held.Release()
	}
}

// EncodeBytes returns a handler that calls encode to append each outbound message of type T to an
// empty buffer, and writes that. Other messages pass it by. It can serve any number of channels.
func EncodeBytes[T any](encode func(out *bufpool.Buf, msg T) error) engine.Handler {
	const usualSize = 256
	return engine.OnWrite(func(c *engine.Context, msg T) error {
		out := c.Alloc(usualSize)
		defer out.Release()
		if err := encode(&out.Buf, msg); err != nil {
			return unlessSkip(err)
		}
		return c.Write(&out.Buf)
	})
}

// DecodeMessages returns a handler that passes on what decode makes of each inbound message of type
// In, which decode borrows. Other messages pass it by. It can serve any number of channels.
//
// An error costs only its message if a handler deals with it. A *[bufpool.Held] is released once it
// has been passed on.
func DecodeMessages[In, Out any](decode func(msg In) (Out, error)) engine.Handler {
	return engine.OnRead(func(c *engine.Context, msg In) error {
		out, err := decode(msg)
		switch {
		case err == nil:
			fire(c, out)
		case !errors.Is(err, ErrSkip):
			return engine.BadInput(err)
		}
		return nil
	})
}

// EncodeMessages is [DecodeMessages] for outbound messages. An error fails the channel.
func EncodeMessages[In, Out any](encode func(msg In) (Out, error)) engine.Handler {
	return engine.OnWrite(func(c *engine.Context, msg In) error {
		out, err := encode(msg)
		if err != nil {
			return unlessSkip(err)
		}
		var boxed any = out
		defer releaseHeld(boxed)
		return c.Write(boxed)
	})
}

func unlessSkip(err error) error {
	if errors.Is(err, ErrSkip) {
		return nil
	}
	return err
}
