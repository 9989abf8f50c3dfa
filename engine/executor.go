package engine

import (
	"cmp"
	"context"
	"sync"

	"github.com/whorl-engine/whorl/internal/fifo"
)

// defaultWorkers is high because workers are there to block, and a blocked goroutine is cheap.
const defaultWorkers = 16 << 10

// An Executor bounds how much offloaded work runs at once. Its workers are goroutines that last
// only while there is work, so it needs no shutdown. Where one is asked for, nil stands for the
// group's own, which has the default size.
type Executor struct {
	mu      sync.Mutex
	free    int
	waiting fifo.Queue[*job]
}

// A job is work that can be run again and again without an allocation.
type job struct{ start func() }

// NewExecutor returns an executor with at most the given number of workers, or 16,384 if it is zero.
// It panics if the number is negative.
func NewExecutor(workers int) *Executor {
	if workers < 0 {
		panic("whorl: an executor cannot have a negative number of workers")
	}
	return &Executor{free: cmp.Or(workers, defaultWorkers)}
}

func (e *Executor) newJob(work func()) *job {
	return &job{start: func() {
		defer e.done()
		work()
	}}
}

// run starts j now or when its turn comes. It never blocks.
func (e *Executor) run(l *Loop, j *job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.free == 0 {
		e.waiting.Push(j)
		return
	}
	e.free--
	l.handedOff = true
	go j.start()
}

func (e *Executor) done() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiting.Len() == 0 {
		e.free++
		return
	}
	go e.waiting.Pop().start()
}

// RunOffLoop calls work on the executor and then, as a callback of c's handler, then with its result.
// The channel's input goes on meanwhile, but its end does not close the channel.
//
// work gets [Channel.Context], and must not use c. If it panics the channel fails, and then gets the
// [*PanicError]. then is always called, even after a close, unless the group has stopped.
func RunOffLoop[T any](c *Context, e *Executor, work func(context.Context) (T, error), then func(T, error) error) {
	l, ch := c.checkedLoop(), c.ch
	e = cmp.Or(e, l.group.executor)
	ctx := ch.Context()
	ch.addTokens(1)
	var value T
	back := func(err error) {
		l.post(taskFunc(func() {
			defer ch.addTokens(-1)
			if isPanic(err) {
				ch.fail(err, "handler", describe(c.handler))
			}
			c.invoke(hookCall, func() { c.raise(then(value, err)) })
		}))
	}
	e.run(l, e.newJob(func() {
		guarded(func() (err error) {
			if err = context.Cause(ctx); err == nil {
				value, err = work(ctx)
			}
			return err
		}, back)
	}))
}

func isPanic(err error) bool {
	_, ok := err.(*PanicError) //nolint:errorlint // one that is wrapped has been dealt with
	return ok
}
