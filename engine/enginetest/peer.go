package enginetest

import (
	"fmt"
	"iter"
	"syscall"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/driver/sim"
)

// Feed has the peer send pieces, each of which arrives as one read in a turn of its own. While the
// channel is paused they wait, as they would in a socket.
func (ch *Channel) Feed(pieces ...string) { feed(ch, pieces) }

// FeedBytes is [Channel.Feed] for slices, which it borrows.
func (ch *Channel) FeedBytes(pieces ...[]byte) { feed(ch, pieces) }

func feed[T ~string | ~[]byte](ch *Channel, pieces []T) {
	for _, piece := range pieces {
		ch.peer.Feed([]byte(piece))
	}
	ch.Settle()
}

// Splits yields the ways of feeding data that a decoder must not tell apart: whole, cut in two at
// each byte, and a byte at a time.
func Splits[T ~string | ~[]byte](data T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		more := yield([]T{data})
		for i := 1; more && i < len(data); i++ {
			more = yield([]T{data[:i], data[i:]})
		}
		if more && len(data) > 2 {
			single := make([]T, len(data))
			for i := range single {
				single[i] = data[i : i+1]
			}
			yield(single)
		}
	}
}

// FeedMessage is [Channel.Feed] for messages of any type, which the first handler gets as if a
// decoder stood before it. Leave them alone until they have been delivered.
func (ch *Channel) FeedMessage(msgs ...any) {
	ch.t.Helper()
	for _, msg := range msgs {
		in := &injector{msg: msg}
		in.cue = fmt.Sprintf("enginetest.injector(%p)", in)
		ch.Do(func(c *engine.Context) { c.Pipeline().AddFirst(engine.Named(in.cue, in)) })
		ch.Feed(in.cue)
	}
}

// An injector turns its cue into a message and leaves. So the message takes the way of real input,
// with its pauses and its OnReadDone.
type injector struct {
	cue string
	msg any
}

func (in *injector) OnRead(c *engine.Context, msg any) (err error) {
	if b, ok := msg.(*bufpool.Buf); ok && string(b.Bytes()) == in.cue {
		msg, err = in.msg, c.Pipeline().Remove(in.cue)
	}
	c.FireRead(msg)
	return err
}

// Unread returns how many of the bytes that were fed the channel has yet to read.
func (ch *Channel) Unread() int { return ch.peer.Unread() }

// EndInput has the peer end its output, after what was fed. What is fed later is ignored.
func (ch *Channel) EndInput() {
	ch.peer.EndInput()
	ch.Settle()
}

// Reset has the peer reset the connection.
func (ch *Channel) Reset() {
	ch.peer.Fail(syscall.ECONNRESET)
	ch.Settle()
}

// Stall has the peer stop reading, so that output backs up in the channel.
func (ch *Channel) Stall() { ch.StallAfter(0) }

// StallAfter has the peer read n more bytes, and then stall.
func (ch *Channel) StallAfter(n int) {
	ch.peer.SetWindow(n)
	ch.Settle()
}

// Resume has a stalled peer read on.
func (ch *Channel) Resume() { ch.StallAfter(sim.Unlimited) }

// Written returns the bytes that the peer has read since the last call.
func (ch *Channel) Written() string { return ch.peer.Take() }

// OutputEnded reports whether the peer has seen the output end in order, and not by a reset.
func (ch *Channel) OutputEnded() bool { return ch.peer.SawEnd() }
