package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/whorl-engine/whorl/internal/sock"
)

// Write is [Context.Write] from the end of the pipeline, for any goroutine. It borrows msg only
// until it returns. A nil error says that the message is queued; a [Promise] can say more.
//
// Past [Limits.MaxBacklog] it waits for room, or for the channel to close. On any loop, which must
// never wait, it fails the channel with [ErrBacklog] instead.
func (ch *Channel) Write(msg any) error { return ch.WriteWith(context.Background(), msg, nil) }

// WriteWith is Write with two options. If ctx ends while it waits for room, or has ended when there
// is none, it writes nothing and returns an error that wraps both [ErrBacklog] and ctx's. Unless p is
// nil, it is settled once the kernel has msg or the write has failed.
func (ch *Channel) WriteWith(ctx context.Context, msg any, p *Promise) error {
	if err := p.bind(ch.loop()); err != nil {
		return err
	}
	c, err := ch.reserve(ctx, msg)
	if err != nil {
		return p.failWith(err)
	}
	c.promise = p
	ch.submit(c)
	return nil
}

// awaitRoom returns nil once a goroutine may add to the backlog.
func (ch *Channel) awaitRoom(ctx context.Context) error {
	if ch.lacksRoom() {
		if l := currentLoop(); l != nil {
			return ch.admitOn(l)
		}
		if !ch.queueForRoom(ctx) {
			err := fmt.Errorf("%w: %w", ErrBacklog, ctx.Err())
			if ch.kind == sock.Datagram {
				ch.drop(err)
			}
			return err
		}
	}
	if ch.has(statusRefusing) {
		return ch.closedErrorOffLoop()
	}
	return nil
}

func (ch *Channel) lacksRoom() bool {
	return !ch.has(statusRefusing) && ch.Backlog() > ch.writersLimit()
}

// queueForRoom waits for room or a close, and reports false if ctx ends first. Only the first in line
// watches the backlog, or every bit of room would wake them all.
func (ch *Channel) queueForRoom(ctx context.Context) bool {
	line := ch.writersLine()
	select {
	case line <- struct{}{}:
		defer func() { <-line }()
	case <-ctx.Done():
	}
	for ch.lacksRoom() {
		if ctx.Err() != nil {
			return false
		}
		if room := ch.expectRoom(); ch.lacksRoom() {
			select {
			case <-room:
			case <-ctx.Done():
			}
		}
	}
	return true
}

func (ch *Channel) writersLine() chan struct{} {
	s := ch.sharedState()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.line == nil {
		s.line = make(chan struct{}, 1)
	}
	return s.line
}

// expectRoom returns a channel that wakeWriters closes. The caller looks at the status and the
// backlog again before it waits, so that either it sees a change or whoever made that sees it.
func (ch *Channel) expectRoom() <-chan struct{} {
	s := ch.sharedState()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room == nil {
		s.room = make(chan struct{})
		ch.status.Or(statusAwaited)
	}
	return s.room
}

// wakeWriters is safe from any goroutine.
func (ch *Channel) wakeWriters() {
	s := ch.sharedState()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room != nil {
		ch.status.And(^uint32(statusAwaited))
		close(s.room)
		s.room = nil
	}
}

// refuseWriters adds to the status, which now refuses writes. It is safe from any goroutine.
func (ch *Channel) refuseWriters(status uint32) {
	if ch.status.Or(statusRefusing|status)&statusAwaited != 0 {
		ch.wakeWriters()
	}
}

func (ch *Channel) closedErrorOffLoop() error {
	if ch.has(statusClosed) {
		return ch.closedError()
	}
	return errClosed // the cause is still the loop's
}

// writersLimit is the backlog past which goroutines wait. It is lower while memory is short.
func (ch *Channel) writersLimit() int {
	if ch.loop().group.budget.exceeded.Load() {
		return ch.settings.limits.HighWater
	}
	return ch.settings.limits.MaxBacklog
}

// admitOn decides about a write from l, which cannot wait. On the channel's own loop, as through a
// Context, what the callback has written so far is not held against it.
func (ch *Channel) admitOn(l *Loop) error {
	excess := ch.Backlog() - ch.settings.limits.MaxBacklog
	if excess <= 0 {
		return nil
	}
	if l == ch.loop() && ch.kind == sock.Stream && (ch.admitted == l.callback || excess <= ch.surplus()) {
		ch.admitted = l.callback
		return nil
	}
	err := ch.backlogError()
	if ch.kind == sock.Stream {
		ch.report(err)
		ch.Abort(err)
	} else {
		ch.drop(err)
	}
	return &refusal{err, ch}
}

// Flush returns a future that succeeds once the kernel has all that was written before it.
func (ch *Channel) Flush() *Future[struct{}] {
	p := new(Promise)
	p.home = ch.loop()
	ch.submit(letter{kind: letterFlush, promise: p})
	return &p.Future
}

// Writable is [Context.Writable] for any goroutine. A write counts from the moment it is made.
func (ch *Channel) Writable() bool { return !ch.has(statusUnwritable | statusRefusing) }

// Backlog returns the size of the output that the kernel has yet to take, as [Limits] count it.
func (ch *Channel) Backlog() int { return int(ch.backlog.Load()) }

// Limits returns the limits that apply to the channel, with the defaults filled in.
func (ch *Channel) Limits() Limits { return ch.settings.limits }

// PauseRead stops the channel's input until ResumeRead, whatever its handlers do.
func (ch *Channel) PauseRead() { ch.submit(letter{kind: letterPause}) }

// ResumeRead undoes PauseRead. Input goes on once nothing else holds it back.
func (ch *Channel) ResumeRead() { ch.submit(letter{kind: letterResume}) }

// Close is [Context.Close] from the end of the pipeline. It returns [Channel.Closed].
func (ch *Channel) Close() *Future[struct{}] {
	ch.requestEnd(letter{kind: letterEnd, msg: Held{Msg: Close}})
	return ch.Closed()
}

// CloseWrite is [Context.CloseWrite] from the end of the pipeline.
func (ch *Channel) CloseWrite() { ch.requestEnd(letter{kind: letterEnd, msg: Held{Msg: CloseWrite}}) }

// Abort is [Context.Abort] for any goroutine.
func (ch *Channel) Abort(cause error) {
	ch.requestEnd(letter{kind: letterAbort, msg: Held{Msg: cmp.Or(cause, ErrAborted)}})
}

func (ch *Channel) requestEnd(c letter) {
	ch.refuseWriters(0)
	ch.submit(c)
}
