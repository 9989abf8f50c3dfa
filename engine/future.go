package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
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

// run calls the listeners. One of them may reset a promise and use it again.
func (f *Future[T]) run(l *Loop) {
	for f.mu.Lock(); f.settled && f.heard < len(f.listeners); f.mu.Lock() {
		listener, value, err := f.listeners[f.heard], f.value, f.err
		f.listeners[f.heard] = nil
		if f.heard++; f.heard == len(f.listeners) {
			f.listeners, f.heard = f.listeners[:0], 0
		}
		f.mu.Unlock()
		if l == nil {
			listener(value, err)
			continue
		}
		l.callback++
		taskFunc(func() { listener(value, err) }).run(l)
	}
	f.notifying = false
	f.mu.Unlock()
}

// homes is the home of a combined future: it lives with the first, and needs them all.
type homes []home

func (h homes) post(t task) bool { return len(h) > 0 && h[0].post(t) }
func (h homes) inLoop() bool     { return slices.ContainsFunc(h, home.inLoop) }

// combine returns a future whose cancellation cancels the parts.
func combine[R, T any](parts []*Future[T]) *Future[R] {
	parts = slices.Clone(parts)
	var all homes
	for _, part := range parts {
		part.mu.Lock()
		if part.home != nil {
			all = append(all, part.home)
		}
		part.mu.Unlock()
	}
	return &Future[R]{home: all, cancel: func() {
		for _, part := range parts {
			part.Cancel()
		}
	}}
}

// All returns a future that is settled once all of the given ones are. It has their values, in
// order, and their errors joined. Cancelling it cancels them.
func All[T any](futures ...*Future[T]) *Future[[]T] {
	all := combine[[]T](futures)
	values, errs := make([]T, len(futures)), make([]error, len(futures))
	arrive := countdown(len(futures), func() { all.settle(values, errors.Join(errs...)) })
	for i, f := range futures {
		f.OnDone(func(value T, err error) {
			values[i], errs[i] = value, err
			arrive()
		})
	}
	return all
}

// Any returns a future with the value of the first of the given ones to succeed, or with their
// errors joined if none does. The others go on. Cancelling it cancels them.
func Any[T any](futures ...*Future[T]) *Future[T] {
	first := combine[T](futures)
	errs := append(make([]error, len(futures)), errors.New("whorl: no future succeeded"))
	fail := countdown(len(futures), func() { first.settle(*new(T), errors.Join(errs...)) })
	for i, f := range futures {
		f.OnDone(func(value T, err error) {
			if errs[i] = err; err == nil {
				first.settle(value, nil)
			} else {
				fail()
			}
		})
	}
	return first
}

// countdown returns a function whose n'th call, from any goroutine, calls last.
func countdown(n int, last func()) func() {
	if n == 0 {
		last()
	}
	var calls atomic.Int64
	return func() {
		if calls.Add(1) == int64(n) {
			last()
		}
	}
}
