package engine

import (
	"reflect"
	"runtime"
	"sync/atomic"
)

// A Handler is a step of a pipeline: a value that implements one or more of the interfaces below.
// What it does not implement passes it by. A method with a callback's name but another signature,
// or a pointer receiver on a handler that is added by value, is refused.
//
// A handler's inbound callbacks, which are all but those of [WriteHandler], [FileHandler],
// [FlushHandler] and [EndHandler], never run inside one another: what arises during one is delivered
// after it returns. An error that one of them returns goes to the [ErrorHandler]s.
//
// The life cycle comes to every handler, once each and in this order, with nothing to pass on:
// OnAdd, OnOpen, OnClose, OnRemove. Each reaches the handlers from first to last. A handler that is
// removed early misses what has not come yet, except OnRemove.
//
// Between OnOpen and OnClose, a stream's handlers see batches of OnRead, each ended by OnReadDone, and
// then [InputClosed] if the peer ends its output. Other events and errors come as they arise.
type Handler interface{}

type (
	// An AddHandler learns that it has been registered: it is in a pipeline, on the channel's loop.
	AddHandler interface{ OnAdd(c *Context) error }

	// An OpenHandler learns that the channel is open and its pipeline built. One that is added
	// later learns it right after OnAdd.
	OpenHandler interface{ OnOpen(c *Context) error }

	// A ReadHandler gets input: a *[bufpool.Buf] on a stream, a *[Datagram], an *[Incoming] on a
	// listener, or what an earlier handler made of those. It borrows msg. What it does not consume
	// it passes on with [Context.FireRead].
	ReadHandler interface {
		OnRead(c *Context, msg any) error
	}

	// A ReadDoneHandler learns that a batch of input has ended, just before the loop flushes.
	ReadDoneHandler interface{ OnReadDone(c *Context) error }

	// A ResumeHandler learns that reading goes on after a pause. A decoder that stopped for
	// [Context.Paused] delivers what it has here, before any new input comes.
	ResumeHandler interface{ OnResume(c *Context) error }

	// An EventHandler gets [InputClosed], [Draining], [Writability] and other handlers' events.
	// What it does not take over it must pass on with [Context.FireEvent]; [OnEvent] sees to that.
	EventHandler interface {
		OnEvent(c *Context, event any) error
	}

	// An ErrorHandler gets its own errors and those of the handlers before it. It returns nil if it
	// has dealt with the error, or an error to pass on. One that passes them all resets the
	// connection. A failure of the connection itself is beyond dealing with, and goes to OnClose.
	ErrorHandler interface {
		OnError(c *Context, err error) error
	}

	// A CloseHandler learns that the channel has closed, and why: cause is nil after a clean close.
	CloseHandler interface{ OnClose(c *Context, cause error) }

	// A RemoveHandler learns that it is unregistered: taken out of the pipeline, or the channel has
	// closed. This is where it releases what it holds. If the channel is still open, it can pass
	// what it has not consumed to the next handler.
	RemoveHandler interface{ OnRemove(c *Context) }

	// A WriteHandler gets output from the handlers after it, and passes on what it makes of that
	// with [Context.Write]. It borrows msg. Bytes come as a *[bufpool.Buf], whatever form they were
	// written in, and it is the handler's to consume. An error fails the write and the channel.
	WriteHandler interface {
		OnWrite(c *Context, msg any) error
	}

	// A FileHandler is a WriteHandler that does not need to see a file's bytes, and so lets it go by
	// sendfile. Any other WriteHandler gets the file as a series of buffers.
	FileHandler interface {
		OnWriteFile(c *Context, region *FileRegion) error
	}

	// A FlushHandler holds output back until a flush, which comes at the end of each turn that saw
	// a write, or before the handler is removed. It then writes what it has and calls [Context.Flush]
	// with p, which may be nil. It must do that in the end even if the channel closes first, so that
	// p fails.
	FlushHandler interface {
		OnFlush(c *Context, p *Promise) error
	}

	// An EndHandler has a say before the channel's output ends, to send a goodbye for instance. It
	// calls [Context.End] when it is ready. Abort does not ask.
	EndHandler interface {
		OnEnd(c *Context, how Ending) error
	}
)

// The events that the engine sends. Those that reach the end of the pipeline have the effect that
// they describe, and any other event is dropped there.
type (
	// InputClosed follows the last of a stream's input. At the end of the pipeline it closes the
	// channel, once no [Token] is out.
	InputClosed struct{}

	// Draining says that the group is shutting down. At the end of the pipeline it stops the input
	// and then acts as InputClosed does. A handler that takes it over closes the channel itself.
	Draining struct{}

	// Writability says that the backlog has passed [Limits.HighWater], or come down to LowWater.
	// The two alternate.
	Writability struct{ Writable bool }
)

// Stateful is embedded in a handler that keeps state for one channel. Adding such a handler a second
// time, to any pipeline, fails with an error that names it.
type Stateful struct{ added atomic.Bool }

func (s *Stateful) claim() bool { return !s.added.Swap(true) }

// Named gives a handler the name by which a [Pipeline] knows it.
func Named(name string, h Handler) Handler {
	if inner, ok := h.(named); ok {
		h = inner.handler
	}
	return named{name, h}
}

type named struct {
	name    string
	handler Handler
}

// hooks is a set of callbacks.
type hooks uint16

const (
	hookAdd hooks = 1 << iota
	hookOpen
	hookRead
	hookReadDone
	hookResume
	hookEvent
	hookError
	hookClose
	hookRemove
	hookWrite
	hookFile
	hookFlush
	hookEnd
	hookCall       // a function that runs as one of the handler's callbacks
	toldCloseWrite // in Context.told, where hookEnd stands for Close
)

func hookIf[I any](h Handler, hook hooks) hooks {
	if _, ok := h.(I); ok {
		return hook
	}
	return 0
}

func hooksOf(h Handler) hooks {
	return hookIf[AddHandler](h, hookAdd) | hookIf[OpenHandler](h, hookOpen) |
		hookIf[ReadHandler](h, hookRead) | hookIf[ReadDoneHandler](h, hookReadDone) |
		hookIf[ResumeHandler](h, hookResume) | hookIf[EventHandler](h, hookEvent) |
		hookIf[ErrorHandler](h, hookError) | hookIf[CloseHandler](h, hookClose) |
		hookIf[RemoveHandler](h, hookRemove) | hookIf[WriteHandler](h, hookWrite) |
		hookIf[FileHandler](h, hookFile) | hookIf[FlushHandler](h, hookFlush) | hookIf[EndHandler](h, hookEnd)
}

// describe names a handler by its type, or by its function if it is no more than that.
func describe(h Handler) string {
	if adapter, ok := h.(interface{ function() any }); ok {
		return runtime.FuncForPC(reflect.ValueOf(adapter.function()).Pointer()).Name()
	}
	return reflect.TypeOf(h).String()
}
