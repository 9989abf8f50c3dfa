package engine

import (
	"fmt"
	"time"
)

const (
	// The sizes that task queues start at.
	manyTasks = 1024
	fewTasks  = 16
	// tasksPerTurn bounds how long tasks keep a loop from its sockets.
	tasksPerTurn = 1024
	// maxTasks is the length of the queue at which Execute holds its caller back.
	maxTasks = 1 << 20
	// shrinkDelay is how long an idle loop keeps the queue that a burst has grown.
	shrinkDelay = time.Second
)

// A task is work for a loop. It is an interface so that a channel, a timer or a future can be
// queued as it is, with no closure to allocate.
type task interface{ run(*Loop) }

type taskFunc func()

func (f taskFunc) run(l *Loop) {
	returned := false
	defer func() {
		if !returned {
			l.group.log.report("whorl: a task failed", panicked(recover()), "loop", l.String())
		}
	}()
	f()
	returned = true
}

// post queues t, and reports false if the loop has stopped. A task that was queued will run.
func (l *Loop) post(t task) bool {
	_, ok := l.tasks.Push(t)
	l.wake()
	return ok
}

// Execute has the loop call f, after the tasks that were queued before it. A panic in f is logged.
// If the loop has stopped it returns [ErrShutdown], and otherwise f is sure to run.
//
// While a million tasks are waiting, it slows its caller to the pace of the loop, unless the caller
// is a loop too.
func (l *Loop) Execute(f func()) error {
	if l.index == transient && l.group.stopping.Load() {
		return ErrShutdown
	}
	waiting, ok := l.tasks.Push(taskFunc(f))
	if !ok {
		return ErrShutdown
	}
	if l.wake(); waiting >= maxTasks && l.tasks.Len() >= maxTasks && currentLoop() == nil {
		l.awaitQueue()
	}
	return nil
}

// awaitQueue waits until the loop has run the tasks that are queued now.
func (l *Loop) awaitQueue() {
	reached := make(chan struct{})
	if l.post(taskFunc(func() { close(reached) })) {
		<-reached
	}
}

func (l *Loop) runTasks() {
	for range tasksPerTurn {
		t, ok := l.tasks.Pop()
		if !ok {
			return
		}
		l.worked = true
		l.callback++
		l.tally.tasks++
		t.run(l)
	}
}

// Submit is [Loop.Execute] for a task with a result. A panic in f fails the future with a
// [*PanicError]. The future can be cancelled until f starts.
func Submit[T any](l *Loop, f func() (T, error)) *Future[T] {
	result := &Future[T]{home: l, cancel: func() {}}
	var value T
	err := l.Execute(func() {
		if result.commit() {
			guarded(func() (err error) { value, err = f(); return err }, func(err error) { result.settleOn(l, value, err) })
		}
	})
	if err != nil {
		result.settle(value, fmt.Errorf("submit: %w", err))
	}
	return result
}
