package engine

import (
	"errors"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

var errSplicedTwice = errors.New("whorl: a Spliced can be written or held only once")

// Spliced is input that was left in the kernel, in a pipe. All that can be done with it is to write
// it, once, to any channel. If a [WriteHandler] is in the way, or the transport cannot splice, it is
// copied after all. It is [Reused]; holding it moves the bytes to the copy.
type Spliced struct {
	pipe   *driver.Pipe // nil once the bytes have a new owner
	length int
}

// AllowSplice says whether bulk input may come as a *[Spliced] in place of a buffer. Every handler
// that input reaches must be ready for that. Package relay sees to it all.
func (c *Context) AllowSplice(on bool) {
	c.checkedLoop()
	if c.ch.flags &^= splices; on {
		c.ch.flags |= splices
	}
	c.ch.updateMode()
}

// Len returns the number of bytes.
func (s *Spliced) Len() int { return s.length }

// HoldMessage implements [Reused].
func (s *Spliced) HoldMessage() Held {
	moved := *s
	s.pipe = nil
	return Held{Msg: &moved, Size: max(s.length, smallestTransfer), Owner: (*heldSpliced)(&moved)}
}

type heldSpliced Spliced

func (s *heldSpliced) Release() {
	if s.pipe != nil {
		s.pipe.Release()
		s.pipe = nil
	}
}

func (ch *Channel) spliced(pipe *driver.Pipe) {
	s := &ch.loop().scratch.spliced
	*s = Spliced{pipe, pipe.Len}
	defer (*heldSpliced)(s).Release()
	ch.input(s)
}

func (ch *Channel) writeSpliced(c *Context, s *Spliced) (err error) {
	pipe := s.pipe
	if pipe == nil {
		return ch.refuseOutput(errSplicedTwice)
	}
	if c == nil && ch.canTransfer() {
		if err = ch.queueTransfer(transfer{pipe: pipe, left: int64(s.length)}); err == nil {
			s.pipe = nil
			ch.startSend(false) // so that the pipe is free for the next read
		}
		return err
	}
	b := bufpool.Get(s.length)
	defer b.Release()
	defer (*heldSpliced)(s).Release()
	if err = pipe.Home.Read(pipe, b.Spare(s.length)); err != nil {
		return ch.refuseOutput(err)
	}
	b.Commit(s.length)
	return ch.writeBuffer(c, &b.Buf)
}
