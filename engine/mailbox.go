package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// A letter is something that a goroutine wants done to a channel.
type letter struct {
	next    *letter
	kind    letterKind
	surplus bool // its cost is in shared.surplus too
	msg     Held
	cost    int // what it has added to the backlog
	promise *Promise
}

type letterKind uint8

const (
	letterWrite letterKind = iota
	letterFlush
	letterEnd   // msg.Msg is the Ending
	letterAbort // msg.Msg is the cause
	letterPause
	letterResume

	// Only offloaded work sends these.
	letterRead
	letterPass // a message that only waits its turn
	letterEvent
	letterDone // msg.Msg is the error that ended the batch, if any
)

var letters = sync.Pool{New: func() any { return new(letter) }}

// A mailbox is a lock-free stack of letters, which the loop takes whole and reverses. Unlike the
// loop's task queue, it can be emptied for one channel ahead of its turn.
type mailbox struct{ top atomic.Pointer[letter] }

// send adds a letter, and queues the task that empties the box if it was empty.
func (m *mailbox) send(l *Loop, reader task, content letter) {
	next := letters.Get().(*letter)
	*next = content
	for {
		top := m.top.Load()
		if next.next = top; !m.top.CompareAndSwap(top, next) {
			continue
		}
		if top == nil && !l.post(reader) {
			m.empty(func(unread *letter) { _ = unread.promise.failWith(ErrShutdown) })
		}
		return
	}
}

// empty calls open with each letter, the oldest first.
func (m *mailbox) empty(open func(*letter)) {
	var first *letter
	for top := m.top.Swap(nil); top != nil; {
		top.next, first, top = first, top, top.next
	}
	opening := false
	insist(func() {
		if opening {
			_ = first.promise.failWith(new(PanicError))
			first = first.discard()
		}
		for opening = true; first != nil; first = first.discard() {
			open(first)
		}
	})
}

// discard returns the next letter.
func (c *letter) discard() *letter {
	next := c.next
	c.msg.Release()
	*c = letter{}
	letters.Put(c)
	return next
}

// mail is a Channel as the reader of its own mailbox.
type mail Channel

func (m *mail) run(*Loop) { (*Channel)(m).takeMail() }

func (m *mail) open(c *letter) { (*Channel)(m).obey(m.pipeline.last, c) }

func (ch *Channel) submit(c letter) { ch.mail.send(ch.loop(), (*mail)(ch), c) }

// takeMail carries out what was asked through the Channel, unless that would cut into a write.
func (ch *Channel) takeMail() {
	if ch.mail.top.Load() != nil && ch.outbound == 0 {
		ch.outbound++ // so that the letters' own effects do not come back here
		defer func() { ch.outbound-- }()
		ch.mail.empty((*mail)(ch).open)
	}
}

// obey carries out a letter, with output starting at the context from.
func (ch *Channel) obey(from *Context, c *letter) {
	defer ch.discount(c)
	switch c.kind {
	case letterWrite:
		var err error
		if ch.is(outputEnding | dead) {
			err = ch.closedError()
		} else {
			err = ch.writeAt(prevWith(from, hookWrite), c.msg.Msg)
		}
		if c.promise.failWith(err) == nil && c.promise != nil {
			_ = ch.flushLazily(ch.pipeline.pastStreamer(from), c.promise)
		}
	case letterFlush:
		_ = ch.flushFrom(from, c.promise)
	case letterEnd:
		_ = ch.endFrom(from, c.msg.Msg.(Ending))
	case letterAbort:
		ch.abort(c.msg.Msg.(error))
	case letterPause, letterResume:
		ch.setPause(forUser, c.kind == letterPause)
	}
}

// discount takes a letter's cost off the backlog, where what was made of it has taken its place.
func (ch *Channel) discount(c *letter) {
	if backlog := ch.addBacklog(-c.cost); c.cost > 0 && backlog > ch.settings.limits.HighWater {
		ch.extras().allowance = backlog
	}
	if c.surplus {
		ch.sharedState().surplus.Add(-int64(c.cost))
	}
	ch.weigh()
}

// reserve holds a goroutine's write and counts it, once the backlog has room.
func (ch *Channel) reserve(ctx context.Context, msg any) (letter, error) {
	if err := ch.awaitRoom(ctx); err != nil {
		return letter{}, err
	}
	c := letter{kind: letterWrite, msg: holdOutput(msg)}
	if region, ok := c.msg.Msg.(*FileRegion); ok && region.err != nil {
		ch.Abort(region.err)
		return letter{}, region.err
	}
	c.cost = c.msg.cost()
	highWater := ch.settings.limits.HighWater
	if c.surplus = ch.Backlog()+c.cost > highWater; c.surplus {
		ch.sharedState().surplus.Add(int64(c.cost)) // first, so the loop never sees the backlog without it
	}
	if ch.addBacklog(c.cost) > highWater && !ch.has(statusUnwritable) {
		ch.status.Or(statusUnwritable)
	}
	return c, nil
}

// surplus returns how much of the backlog is in letters, past the high mark, that are still unread.
func (ch *Channel) surplus() int { return int(ch.sharedState().surplus.Load()) }
