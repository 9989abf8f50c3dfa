package engine

import (
	"context"
	"slices"
	"sync"
)

// A home is where a future's listeners run, and so where it cannot be waited for.
type home interface {
	post(task) bool
	inLoop() bool
}

// A Future is a result that may not be there yet. It belongs to a loop, on which its listeners run.
type Future[T any] struct {
	mu        sync.Mutex
	home      home
	cancel    func() // stops the work; nil once it cannot be stopped
	done      chan struct{}
	listeners []func(T, error)
	heard     int // how many of them have been called
	settled   bool
	notifying bool
	value     T
	err       error
}

// NewFuture returns a future that belongs to l, and the function that settles it. That function is
// safe from any goroutine, and reports whether it came before any other call and before Cancel.
func NewFuture[T any](l *Loop) (future *Future[T], settle func(T, error) bool) {
	f := &Future[T]{home: l, cancel: func() {}}
	return f, f.settle
}

// OnDone has listener called with the result, on the future's loop and after the listeners that
// were added before it. Once that loop has stopped, it runs on whichever goroutine is at hand.
func (f *Future[T]) OnDone(listener func(T, error)) {
	f.mu.Lock()
	f.listeners = append(f.listeners, listener)
	f.unlockAndNotify()
}

// Done returns a channel that is closed once the result is there.
func (f *Future[T]) Done() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.settled {
		return alreadyDone
	}
	if f.done == nil {
		f.done = make(chan struct{})
	}
	return f.done
}

var alreadyDone = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Wait returns the result, or ctx's error if that ends first, which does not cancel the future.
// On the future's own loop it returns [ErrDeadlock] unless the result is there already.
func (f *Future[T]) Wait(ctx context.Context) (value T, err error) {
	f.mu.Lock()
	settled, home := f.settled, f.home
	f.mu.Unlock()
	if !settled {
		if home != nil && home.inLoop() {
			return value, ErrDeadlock
		}
		select {
		case <-f.Done():
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.value, f.err
}

// Cancel stops the work and fails the future with [context.Canceled], if it is not too late for
// that. It reports whether it did. A write, a close and a shutdown cannot be cancelled.
func (f *Future[T]) Cancel() bool { return f.abandon(context.Canceled) }

func (f *Future[T]) abandon(err error) bool {
	f.mu.Lock()
	cancel := f.cancel
	if cancel == nil {
		f.mu.Unlock()
		return false
	}
	var zero T
	f.record(zero, err)
	f.unlockAndNotify()
	cancel()
	return true
}

// cancelWith changes how the work is stopped, and reports false if the future is settled already.
func (f *Future[T]) cancelWith(cancel func()) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.settled {
		f.cancel = cancel
	}
	return !f.settled
}

// commit ends the time in which the future can be cancelled, and reports whether it has not been.
func (f *Future[T]) commit() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cancel = nil
	return !f.settled
}

func (f *Future[T]) settle(value T, err error) bool {
	f.mu.Lock()
	first := f.record(value, err)
	f.unlockAndNotify()
	return first
}

// settleOn is settle for the future's loop, outside any handler, where listeners can run at once.
func (f *Future[T]) settleOn(l *Loop, value T, err error) {
	f.mu.Lock()
	l.handedOff = l.handedOff || f.done != nil
	f.record(value, err)
	if f.unlockAndClaim() {
		f.run(l)
	}
}

func (f *Future[T]) record(value T, err error) bool {
	if f.settled {
		return false
	}
	f.value, f.err, f.settled, f.cancel = value, err, true, nil
	if f.done != nil {
		close(f.done)
	}
	return true
}

// unlockAndClaim reports whether there are listeners to call, and nobody else to call them.
func (f *Future[T]) unlockAndClaim() bool {
	defer f.mu.Unlock()
	claimed := f.settled && !f.notifying && f.heard < len(f.listeners)
	f.notifying = f.notifying || claimed
	return claimed
}

func (f *Future[T]) unlockAndNotify() {
	if home := f.home; f.unlockAndClaim() && !home.post(f) {
		f.run(nil)
	}
}

// run calls the listeners that are there now. Any that they add wait for a later task, so that a
// chain of them cannot starve the loop, and so that a promise that the last one uses again on
// another loop is heard there.
func (f *Future[T]) run(l *Loop) {
	defer func() {
		f.mu.Lock()
		f.notifying = false
		f.unlockAndNotify()
	}()
	f.mu.Lock()
	value, err, count := f.value, f.err, len(f.listeners)-f.heard
	f.mu.Unlock()
	for range count {
		listener := f.nextListener()
		if l == nil {
			listener(value, err)
			continue
		}
		l.callback++
		taskFunc(func() { listener(value, err) }).run(l)
	}
}

func (f *Future[T]) nextListener() func(T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	listener := f.listeners[f.heard]
	f.listeners[f.heard] = nil
	if f.heard++; 2*f.heard >= len(f.listeners) { // listeners that add others may never let it run empty
		f.listeners, f.heard = slices.Delete(f.listeners, 0, f.heard), 0
	}
	return listener
}
