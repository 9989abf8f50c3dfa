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

// AllowSplice says whether bulk input may come to this handler as a *[Spliced] in place of a buffer.
// It has no effect while there is a [ReadHandler] in front of it, and lapses when one is added.
// Package relay sees to it all.
func (c *Context) AllowSplice(on bool) {
	c.checkedLoop()
	if c.state &^= takesSpliced; on {
		c.state |= takesSpliced
	}
	c.ch.updateSplicing()
}

// updateSplicing reports whether the handler that input goes to takes it in pipes.
func (ch *Channel) updateSplicing() bool {
	first := nextWith(ch.pipeline.first, hookRead)
	on := first != nil && first.state&takesSpliced != 0
	if on != ch.is(splices) {
		ch.flags ^= splices
		ch.set(0)
	}
	return on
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
	if ch.updateSplicing() && ch.inputFlows() { // input that has to wait could meet other handlers
		ch.input(s)
		return
	}
	_ = ch.unsplice(s, func(b *bufpool.Buf) error {
		ch.input(b)
		return nil
	})
}

func (ch *Channel) writeSpliced(c *Context, s *Spliced) error {
	if s.pipe == nil {
		return ch.refuseOutput(errSplicedTwice)
	}
	if c != nil || !ch.canTransfer() {
		return ch.unsplice(s, func(b *bufpool.Buf) error { return ch.writeBuffer(c, b) })
	}
	err := ch.queueTransfer(transfer{pipe: s.pipe, left: int64(s.length)})
	if err == nil {
		s.pipe = nil
		ch.startSend(false) // so that the pipe is free for the next read
	}
	return err
}

// unsplice empties s into a buffer, which it lends to use.
func (ch *Channel) unsplice(s *Spliced, use func(*bufpool.Buf) error) error {
	b := ch.account.Get(s.length)
	defer b.Release()
	err := s.pipe.Home.Read(s.pipe, b.Spare(s.length))
	if (*heldSpliced)(s).Release(); err != nil {
		return ch.refuseOutput(err)
	}
	b.Commit(s.length)
	return use(&b.Buf)
}
