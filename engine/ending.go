package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/internal/sock"
)

// An Ending is an orderly end of a channel's output.
type Ending uint8

// The endings, which the methods of [Context] with the same names describe.
const (
	Close Ending = iota
	CloseWrite
)

const (
	// quietPeriod is how long input must have stopped before a socket can be closed without the risk
	// of a reset, which could cost the peer the last of our output.
	quietPeriod = 100 * time.Millisecond
	// A closing channel looks at its progress at intervals that double from the one to the other.
	firstCloseCheck = 2 * time.Millisecond
	lastCloseCheck  = 250 * time.Millisecond
)

// A closer watches a closing channel's progress.
type closer struct {
	timer     *Timer
	interval  time.Duration
	deadline  time.Duration
	delivered int64
}

// Close discards further input, sends what has been written and then ends the stream. The socket
// stays open until the peer has acknowledged all of it and has stopped sending, so that a reset
// cannot cut it off. If the peer takes nothing for [Limits.CloseTimeout] the channel is aborted.
func (c *Context) Close() error { return c.End(Close) }

// CloseWrite sends what has been written and then ends the output. Input goes on, and the channel
// closes when that ends too.
func (c *Context) CloseWrite() error { return c.End(CloseWrite) }

// End is Close or CloseWrite, for an [EndHandler] to pass on. Repeating an ending does nothing.
func (c *Context) End(how Ending) error {
	c.checkedLoop()
	return c.ch.endFrom(c.prev, how)
}

// Abort drops what is queued and resets the connection, so that the peer can tell that the stream
// is incomplete. The handlers get cause, or [ErrAborted] if it is nil. It is not logged.
func (c *Context) Abort(cause error) {
	c.checkedLoop()
	c.ch.abort(cmp.Or(cause, ErrAborted))
}

// SkipLinger has a close let go of the socket as soon as the kernel has all the output. That is safe
// only if the protocol knows that the peer will send no more.
func (c *Context) SkipLinger() {
	c.checkedLoop()
	c.ch.set(noLinger)
}

// A Token says that a reply is still to come.
type Token struct {
	ch       *Channel
	released atomic.Bool
}

// ReplyLater returns a token that keeps the end of the input, or a shutdown, from closing the
// channel until it is released. It does not hold up a call of Close.
func (c *Context) ReplyLater() *Token {
	c.checkedLoop()
	c.ch.addTokens(1)
	return &Token{ch: c.ch}
}

// Release gives the token back, after the reply has been written. Any goroutine may call it, and
// calling it again does nothing.
func (t *Token) Release() {
	if !t.released.Swap(true) {
		t.ch.loop().post(t)
	}
}

func (t *Token) run(*Loop) { t.ch.addTokens(-1) }

func (ch *Channel) addTokens(n int) {
	if ch.extras().tokens += n; ch.extra.tokens == 0 && ch.is(closeWhenDone|outputEnding) {
		ch.set(0)
	}
}

func (ch *Channel) drain() {
	switch {
	case ch.is(connecting):
		ch.abort(ErrShutdown)
	case !ch.is(draining | closing):
		ch.flags |= draining
		ch.fireEvent(Draining{})
	}
}

func (ch *Channel) endFrom(c *Context, how Ending) error {
	if ch.takeMail(); ch.is(closing|dead) || how == CloseWrite && ch.is(outputEnding) {
		return nil
	}
	if ch.is(pendingFlush) {
		_ = ch.flushLazily(c, nil) // a failure has aborted the channel
	}
	if c = prevWith(c, hookEnd); c == nil || ch.is(dead) {
		ch.end(how)
		return nil
	}
	told := hookEnd
	if how == Close {
		ch.watchClose() // the handler may wait for a peer that never answers
	} else {
		told = toldCloseWrite
	}
	if c.told&told != 0 {
		return nil
	}
	c.told |= told
	return c.callOut(hookEnd, how)
}

// end begins an ending that has passed all the handlers.
func (ch *Channel) end(how Ending) {
	ch.set(outputEnding)
	ch.status.Or(statusRefusing)
	if ch.extra != nil {
		ch.extra.wakeWaiters(ch.loop())
	}
	if how == CloseWrite && ch.kind == sock.Stream {
		return
	}
	if ch.pauses != 0 {
		ch.lastInput = ch.loop().now // some may be waiting in the socket
	}
	ch.flags |= closing
	ch.stopWork()
}

func (ch *Channel) stopWork() {
	ch.discardParked()
	ch.status.Or(statusRefusing | statusStopped)
	if ch.shared.Load() == nil {
		return
	}
	s := ch.sharedState()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		s.cancel(ch.closedError())
	}
}

// continueEnding takes the steps that wait for the output to be sent.
func (ch *Channel) continueEnding() {
	if ch.is(outputEnding) && ch.out == nil && !ch.is(dead) {
		if !ch.is(closing) && ch.is(inputEnded) && !ch.is(pendingEOF) && ch.extras().tokens == 0 {
			ch.end(Close) // both directions are over
		}
		if ch.is(closing) && ch.mayLetGo() {
			ch.letGo(false)
			return
		}
		if !ch.is(outputEnded) {
			ch.flags |= outputEnded
			ch.port.driver.CloseWrite(ch.id)
			ch.hurryCloseCheck()
		}
	}
	if ch.is(closing) && !ch.is(dead) {
		ch.watchClose()
	}
}

func (ch *Channel) mayLetGo() bool {
	if ch.is(noLinger) || ch.kind != sock.Stream {
		return true
	}
	quiet := ch.is(inputEnded) || ch.lastInput == 0 || ch.loop().now-ch.lastInput >= quietPeriod
	return quiet && ch.port.driver.Unacknowledged(ch.id) == 0
}

func (ch *Channel) watchClose() {
	if w := &ch.extras().closer; w.timer == nil {
		l := ch.loop()
		w.timer, w.deadline = &Timer{loop: l, f: ch.checkClose}, l.group.clock()+ch.settings.limits.CloseTimeout
		ch.hurryCloseCheck()
	}
}

func (ch *Channel) hurryCloseCheck() {
	if ch.extra != nil && ch.extra.closer.timer != nil {
		ch.extra.closer.interval = firstCloseCheck
		ch.extra.closer.timer.arm(firstCloseCheck)
	}
}

// checkClose polls, because the kernel has no event for an acknowledgement.
func (ch *Channel) checkClose() {
	w, now := &ch.extra.closer, ch.loop().now
	if delivered := ch.delivered(); delivered > w.delivered {
		w.delivered, w.deadline = delivered, now+ch.settings.limits.CloseTimeout
	}
	switch ch.continueEnding(); {
	case ch.is(dead):
	case now < w.deadline:
		w.interval = min(2*w.interval, lastCloseCheck)
		wait := min(w.interval, w.deadline-now)
		if untilQuiet := ch.lastInput + quietPeriod - now; untilQuiet > 0 && ch.is(outputEnded) {
			wait = min(wait, untilQuiet)
		}
		w.timer.arm(wait)
	case ch.is(outputEnded) && ch.port.driver.Unacknowledged(ch.id) == 0:
		ch.letGo(false) // the peer has it all, and merely keeps talking
	default:
		ch.abort(ErrCloseTimeout)
	}
}

func (ch *Channel) abort(cause error) {
	if !ch.is(dead) {
		ch.cause = cause
		ch.letGo(true)
	}
}

func (ch *Channel) letGo(reset bool) {
	ch.flags |= dead
	ch.port.driver.Close(ch.id, reset)
	ch.stopWork()
	if x := ch.extra; x != nil {
		if x.wakeWaiters(ch.loop()); x.closer.timer != nil {
			x.closer.timer.cancel()
		}
	}
}

// closed is the last that a channel hears from its driver.
func (ch *Channel) closed() {
	ch.flags |= gone
	ch.port.remove(ch)
	defer ch.finish()
	for ch.extra != nil && ch.extra.timers != nil {
		ch.extra.timers.cancel()
	}
	ch.dropOutput()
	p := &ch.pipeline
	p.broadcast(hookClose, func(c *Context) { c.once(hookClose) })
	for c := p.first; c != nil; c = p.first {
		p.unlink(c)
		c.retire()
	}
}

func (ch *Channel) finish() {
	ch.status.Or(statusRefusing | statusStopped | statusClosed)
	if d := ch.takeDial(); d != nil {
		d.end(nil, ch.cause)
	}
	if ch.shared.Load() != nil {
		ch.Closed()
	}
	if listener := ch.settings.listener; listener != nil {
		listener.lost(ch)
	}
	ch.loop().group.leave()
}

// fail handles an error that nothing else has.
func (ch *Channel) fail(err error, attrs ...any) {
	if ch.kind != sock.Stream {
		ch.drop(err, attrs...)
		return
	}
	ch.report(err, attrs...)
	ch.abort(err)
}

// drop counts a lost datagram or connection.
func (ch *Channel) drop(err error, attrs ...any) {
	ch.sharedState().dropped.Add(1)
	ch.loop().group.log.report("whorl: dropped a datagram or a connection", err, append(attrs, "channel", ch.String())...)
}

func (ch *Channel) report(err error, attrs ...any) {
	ch.loop().group.log.report("whorl: a channel failed", err, append(attrs, "channel", ch.String())...)
}

// closedError is what a write gets once the output has ended.
func (ch *Channel) closedError() error {
	if ch.cause == nil {
		return errClosed
	}
	return fmt.Errorf("%w: %w", errClosed, ch.cause)
}

// isOwnEnd reports whether err only says that this channel has ended, or has refused a write, which
// has been dealt with already.
func (ch *Channel) isOwnEnd(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok && r.ch == ch {
		return true
	}
	return ch.is(closing|dead) && errors.Is(err, net.ErrClosed)
}
