package engine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
)

var (
	// ErrBacklog says that a channel has more output queued than [Limits.MaxBacklog].
	ErrBacklog = errors.New("whorl: the backlog of output is past its limit")
	// ErrBudget says that a channel was aborted because it made no progress while its group was
	// past [Config.Budget].
	ErrBudget = errors.New("whorl: stalled while the group was past its memory budget")
	// ErrCloseTimeout says that a closing channel made no progress for [Limits.CloseTimeout]. It wraps
	// [os.ErrDeadlineExceeded].
	ErrCloseTimeout = fmt.Errorf("whorl: the peer stopped reading before the close finished: %w", os.ErrDeadlineExceeded)
	// ErrAborted says that Abort was called without a cause.
	ErrAborted = errors.New("whorl: aborted")
	// ErrDeadlock is returned by a wait on the very loop that would have to end it.
	ErrDeadlock = errors.New("whorl: a loop cannot wait for itself")
	// ErrShutdown says that the group is shutting down, or has. It wraps [net.ErrClosed].
	ErrShutdown = fmt.Errorf("whorl: the group is shut down: %w", net.ErrClosed)

	errClosed = fmt.Errorf("whorl: %w", net.ErrClosed)

	errForeignLoop     = errors.New("whorl: Incoming.Loop is not a loop of the serving group")
	errStreamerRemoved = errors.New("whorl: the handler that was streaming a file was removed")
)

// A PanicError is a panic in a handler, a task or offloaded work.
type PanicError struct {
	Value any // nil if the code called runtime.Goexit
	Stack string
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return "runtime.Goexit was called"
	}
	return fmt.Sprint("panic: ", e.Value)
}

// panicked is called by a deferred function, while the stack still shows the panic.
func panicked(value any) *PanicError { return &PanicError{Value: value, Stack: string(debug.Stack())} }

// insist calls f again if a callback cuts it short with runtime.Goexit, which cannot be stopped but
// lets deferred calls run. So f must be able to go on from where it was.
func insist(f func()) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if bug := recover(); bug != nil { // callbacks recover their own
			panic(bug)
		}
		insist(f)
	}()
	f()
	returned = true
}

// guarded calls f, and then done with its error or its panic.
func guarded(f func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = panicked(recover())
		}
		done(err)
	}()
	err = f()
	returned = true
}
