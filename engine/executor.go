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
// group's own. That and the zero value have the default size.
type Executor struct {
	limit int // zero for the default

	mu       sync.Mutex
	waiting  fifo.Queue[func()]
	workers  int
	starting bool // one of them has yet to look at the queue
	taken    int  // jobs that are waiting or running
}

// NewExecutor returns an executor with at most the given number of workers, or 16,384 if it is zero.
// It panics if the number is negative.
func NewExecutor(workers int) *Executor {
	if workers < 0 {
		panic("whorl: an executor cannot have a negative number of workers")
	}
	return &Executor{limit: workers}
}

func (e *Executor) size() int { return cmp.Or(e.limit, defaultWorkers) }

// Go has a worker call job, for a handler that sees to ordering, limits and panics itself. Call it on
// c's loop. It never blocks, and costs less than a go statement when many jobs come in one turn.
func (e *Executor) Go(c *Context, job func()) {
	l := c.checkedLoop()
	cmp.Or(e, l.group.executor).run(l, job)
}

// run queues a job, and reports whether there is a worker for it. It never blocks.
func (e *Executor) run(l *Loop, job func()) bool {
	l.handedOff = true
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting.Push(job)
	e.taken++
	e.recruit(l.group)
	return e.taken <= e.size()
}

// recruit keeps one worker on its way to a queue that is not empty. So quick jobs share a goroutine,
// whose stack has grown already, and one that blocks holds up no other.
func (e *Executor) recruit(g *Group) {
	if !e.starting && e.workers < e.size() && e.waiting.Len() > 0 {
		e.starting = true
		e.workers++
		g.spawn(func() { e.work(g) })
	}
}

func (e *Executor) work(g *Group) {
	e.mu.Lock()
	defer func() { // also if a job calls Goexit
		e.workers--
		e.recruit(g)
		e.mu.Unlock()
	}()
	for e.starting = false; e.waiting.Len() > 0; {
		job := e.waiting.Pop()
		e.recruit(g)
		e.unlocked(job)
	}
}

func (e *Executor) unlocked(job func()) {
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		e.taken--
	}()
	job()
}

// RunOffLoop calls work on the executor and then, as a callback of c's handler, then with its result.
// The channel's input goes on meanwhile, unless the work had to wait for a free worker, and the end of
// the input does not close the channel.
//
// work gets [Channel.Context], and must not use c. If it panics the channel fails, and then gets the
// [*PanicError]. then is always called, even after a close, unless the group has stopped.
func RunOffLoop[T any](c *Context, e *Executor, work func(context.Context) (T, error), then func(T, error) error) {
	l, ch := c.checkedLoop(), c.ch
	e = cmp.Or(e, l.group.executor)
	ctx := ch.Context()
	ch.addTokens(1)
	var value T
	var queued bool
	back := func(err error) {
		l.post(taskFunc(func() {
			defer ch.addTokens(-1)
			if queued {
				ch.addHandlerPause(-1)
			}
			if isPanic(err) {
				ch.fail(err, "handler", describe(c.handler))
			}
			c.invoke(hookCall, func() { c.raise(then(value, err)) })
		}))
	}
	queued = !e.run(l, func() {
		guarded(func() (err error) {
			if err = context.Cause(ctx); err == nil {
				value, err = work(ctx)
			}
			return err
		}, back)
	})
	if queued { // or a peer could make the executor's queue as long as it liked
		ch.addHandlerPause(1)
	}
}

func isPanic(err error) bool {
	_, ok := err.(*PanicError) //nolint:errorlint // one that is wrapped has been dealt with
	return ok
}
