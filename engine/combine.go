package engine

import (
	"errors"
	"slices"
	"sync/atomic"
)

// homes is the home of a future that spans loops: it lives with the first, and needs them all.
// It is flat and has each once, so combining futures over and over does not make it grow.
type homes []home

func (h homes) post(t task) bool { return len(h) > 0 && h[0].post(t) }
func (h homes) inLoop() bool     { return slices.ContainsFunc(h, home.inLoop) }

// combine returns a future whose cancellation cancels the parts.
func combine[R, T any](parts []*Future[T]) *Future[R] {
	parts = slices.Clone(parts)
	var all homes
	seen := map[home]bool{nil: true}
	for _, part := range parts {
		part.mu.Lock()
		own, spans := part.home.(homes)
		if !spans {
			own = homes{part.home}
		}
		part.mu.Unlock()
		for _, h := range own {
			if !seen[h] {
				seen[h], all = true, append(all, h)
			}
		}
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
