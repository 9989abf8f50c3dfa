package codec

import (
	"errors"
	"fmt"
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// A Decoder is a handler that embeds a [Stream].
type Decoder interface {
	// Decode takes one step: it consumes a message, or a part of one, from the front of in, and
	// passes on what it makes of that with [engine.Context.FireRead]. It returns nil to be called
	// again, [bufpool.ErrShort] or [Stream.Need] to wait for more bytes, or why the input is bad.
	// What it has consumed stays consumed in each case.
	//
	// in is borrowed and never empty. The next call gets the same unread bytes and perhaps more,
	// but maybe in other memory: remember offsets, not slices. Decode must limit how many bytes it
	// waits for. To wait for something else it calls [engine.Context.PauseRead] and returns nil.
	Decode(c *engine.Context, in *bufpool.Buf) error
}

// A Finisher is a [Decoder] for which having no unread bytes is not the same as being between messages.
type Finisher interface {
	// Finish is called once, when the input has ended and Decode can do no more. It may pass on a
	// last message. If it leaves bytes in rest, the stream fails with [io.ErrUnexpectedEOF].
	Finish(c *engine.Context, rest *bufpool.Buf) error
}

// Stream is the part of a [Decoder] that joins reads into a stream. Embed it, and its methods make
// the decoder a handler for one channel. A decoder that has its own OnRead, OnResume, OnEvent or
// OnRemove must call the Stream's from it. The zero value is ready.
//
// It decodes straight from the receive buffer, and holds memory only for bytes that Decode has left
// unread. It stops between messages while the channel is paused. When it is removed it passes the
// unread bytes on. Messages that are not buffers pass it by.
type Stream struct {
	engine.Stateful

	stopped bool // by an error or the end of the input
	ending  bool // InputClosed waits behind the tail
	ended   bool // and has been passed on
	need    int  // Decode waits for this many unread bytes
	tail    *bufpool.Held
	decoder Decoder
}

const (
	// leastTopUp is how much of a read is added to a tail at least: enough for most short messages.
	leastTopUp = 128
	// maxIdleSteps tells a decoder that changes state without consuming from one that would spin.
	maxIdleSteps = 1 << 16
)

// Need returns [bufpool.ErrShort] for Decode to return, and has it not called again until there are
// n unread bytes. Memory is taken as they come, so n may be a peer's claim.
func (s *Stream) Need(n int) error {
	s.need = n
	return bufpool.ErrShort
}

// Buffered returns how many bytes wait to be decoded. It is not meaningful during Decode.
func (s *Stream) Buffered() int {
	if s.tail == nil {
		return 0
	}
	return s.tail.Len()
}

// Report passes on an error from which the format can recover, for Decode to skip the bad bytes and
// return nil. Decoding goes on only if a handler deals with the error.
func (s *Stream) Report(c *engine.Context, err error) { c.FireError(engine.BadInput(err)) }

// EndInput passes [engine.InputClosed] on now, for a format that can end before its stream does. The
// handlers get only the one.
func (s *Stream) EndInput(c *engine.Context) {
	if !s.ended {
		s.ended = true
		c.FireEvent(engine.InputClosed{})
	}
}

// OnRead implements [engine.ReadHandler].
func (s *Stream) OnRead(c *engine.Context, msg any) error {
	in, ok := msg.(*bufpool.Buf)
	if !ok {
		c.FireRead(msg)
		return nil
	}
	if s.stopped {
		return nil
	}
	if s.tail != nil {
		if err := s.finishTail(c, in); err != nil {
			return s.fail(err)
		}
	}
	if err := s.decode(c, in, 0); err != nil {
		return s.fail(err)
	}
	if in.Len() > 0 {
		s.keep(c, in)
	}
	if c.Removed() {
		s.OnRemove(c) // this read may have been postponed until after the engine's call
	}
	return nil
}

// finishTail copies from in to the tail until decoding has got past the tail's own bytes. The rest
// can then be decoded where it is. Afterwards there is no tail, or else in is empty.
func (s *Stream) finishTail(c *engine.Context, in *bufpool.Buf) error {
	for n := max(s.need-s.tail.Len(), leastTopUp); in.Len() > 0; n = max(s.need-s.tail.Len(), s.tail.Len()) {
		n = min(n, in.Len())
		if size := s.tail.Len() + n; size > s.tail.Footprint() {
			s.tail.Grow(s.room(size) - s.tail.Len())
		}
		_, _ = s.tail.Write(in.Bytes()[:n])
		if err := s.decode(c, &s.tail.Buf, n); err != nil {
			return err
		}
		if unread := s.tail.Len(); unread <= n {
			in.Discard(n - unread)
			s.release()
			break
		}
		in.Discard(n)
	}
	return nil
}

// decode calls Decode until it must wait, or no more than leave bytes are unread.
func (s *Stream) decode(c *engine.Context, in *bufpool.Buf, leave int) error {
	if s.decoder == nil {
		var ok bool
		if s.decoder, ok = c.Handler().(Decoder); !ok {
			return fmt.Errorf("codec: %T embeds a Stream but is not a Decoder: check its Decode method", c.Handler())
		}
	}
	if in.Len() < s.need {
		return nil
	}
	for idle := 0; in.Len() > leave && !c.Paused() && !c.Removed(); {
		before := in.Len()
		s.need = 0
		switch err := s.decoder.Decode(c, in); {
		case err == nil && in.Len() < before:
			idle = 0
		case err == nil:
			if idle++; idle == maxIdleSteps {
				return errStuck
			}
		case errors.Is(err, bufpool.ErrShort):
			s.need = max(s.need, in.Len()+1)
			return nil
		default:
			return err
		}
	}
	return nil
}

// keep makes the unread bytes of in the tail.
func (s *Stream) keep(c *engine.Context, in *bufpool.Buf) {
	tail := c.Alloc(s.room(in.Len()))
	_, _ = tail.Write(in.Bytes())
	in.Discard(in.Len())
	s.release()
	s.tail = tail
}

// room returns the size for a tail that has size bytes. Room ahead saves moving a large message as
// it grows, but is in proportion to what has come and not to what the peer has announced.
func (s *Stream) room(size int) int { return max(size, min(s.need, 4*size)) }

func (s *Stream) release() {
	if s.tail != nil {
		s.tail.Release()
		s.tail = nil
	}
}

func (s *Stream) fail(err error) error {
	s.stopped = true
	s.release()
	return engine.BadInput(err)
}

// OnResume implements [engine.ResumeHandler].
func (s *Stream) OnResume(c *engine.Context) error {
	if s.tail != nil {
		switch err := s.decode(c, &s.tail.Buf, 0); {
		case err != nil:
			c.FireError(s.fail(err))
		case s.tail.Len() == 0:
			s.release()
		case s.tail.Len() < s.tail.Footprint()/16:
			s.keep(c, &s.tail.Buf)
		}
	}
	if s.ending && !c.Removed() && (s.Buffered() == 0 || !c.Paused()) {
		s.ending = false
		if err := s.finish(c); err != nil {
			c.FireError(s.fail(err))
		}
		s.EndInput(c)
	}
	return nil
}

func (s *Stream) finish(c *engine.Context) error {
	if s.stopped {
		return nil
	}
	s.stopped = true
	defer s.release()
	if finisher, ok := c.Handler().(Finisher); ok {
		if s.tail == nil {
			s.tail = c.Alloc(0)
		}
		if err := finisher.Finish(c, &s.tail.Buf); err != nil {
			return err
		}
	}
	if n := s.Buffered(); n > 0 {
		return fmt.Errorf("codec: the input ended inside a message, with %d bytes unread: %w", n, io.ErrUnexpectedEOF)
	}
	return nil
}

// OnEvent implements [engine.EventHandler]. It passes every event on, [engine.InputClosed] only
// after the last message.
func (s *Stream) OnEvent(c *engine.Context, event any) error {
	if _, ok := event.(engine.InputClosed); !ok || c.Removed() {
		c.FireEvent(event)
		return nil
	}
	s.ending = true
	return s.OnResume(c)
}

// OnRemove implements [engine.RemoveHandler].
func (s *Stream) OnRemove(c *engine.Context) {
	if s.tail != nil {
		defer s.release()
		c.FireRead(&s.tail.Buf)
	}
	if s.ending {
		s.ending = false
		s.EndInput(c)
	}
}
