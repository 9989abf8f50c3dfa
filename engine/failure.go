package engine

import (
	"errors"
	"fmt"
	"net"

	"github.com/whorl-engine/whorl/internal/sock"
)

// BadInput marks err, whose text it keeps, as a fault in what the peer sent. If it reaches the end of a
// stream's pipeline, the input stops but the replies to earlier messages still go: the reset comes
// once no [Token] is out and the peer has acknowledged all that was written. BadInput(nil) is nil.
func BadInput(err error) error {
	if err == nil {
		return nil
	}
	return &badInput{err}
}

type badInput struct{ error }

func (b *badInput) Unwrap() error { return b.error }

// IsBadInput reports whether err has been marked by [BadInput].
func IsBadInput(err error) bool {
	_, ok := errors.AsType[*badInput](err)
	return ok
}

// fail handles an error that nothing else has.
func (ch *Channel) fail(err error, attrs ...any) {
	switch {
	case ch.kind != sock.Stream || ch.is(dead) || !IsBadInput(err):
		ch.failNow(err, attrs...)
	case ch.cause == nil:
		ch.report(err, attrs...)
		if ch.cause = err; !ch.is(closing) {
			ch.pause(forBadInput)
			ch.set(failWhenDone)
		}
	}
}

// isFailing reports whether the channel is to end in a reset, however it is closed.
func (ch *Channel) isFailing() bool { return ch.pauses&forBadInput != 0 }

// endAfterFlush gets the output out of the handlers without asking them to end it, since their
// goodbye would pass the stream for a whole one.
func (ch *Channel) endAfterFlush() {
	if ch.is(closing | dead) {
		return
	}
	flushed := new(Promise)
	flushed.home = ch.loop()
	flushed.OnDone(func(struct{}, error) {
		if !ch.is(closing | dead) {
			ch.end(Close)
		}
	})
	ch.watchClose()
	_ = ch.flushLazily(ch.pipeline.last, flushed)
}

func (ch *Channel) failNow(err error, attrs ...any) {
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
	ch.loop().meter.dropped.Add(1)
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

// isLateWrite reports whether err says no more than that the output has ended, which must not cost
// the peer what is still queued.
func (ch *Channel) isLateWrite(err error) bool {
	return ch.is(outputEnding) && errors.Is(err, net.ErrClosed)
}

// isOwnEnd reports whether err only says that this channel has ended, or has refused a write, which
// has been dealt with already.
func (ch *Channel) isOwnEnd(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok && r.ch == ch {
		return true
	}
	return ch.is(closeAsked|closing|dead) && errors.Is(err, net.ErrClosed)
}
