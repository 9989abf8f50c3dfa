package engine

import "github.com/whorl-engine/whorl/bufpool"

// OnRead returns a handler that calls f with each message of type T, and passes the others on.
// Like the other adapters it has no state, so it can serve any number of channels.
func OnRead[T any](f func(c *Context, msg T) error) Handler { return readFunc[T](f) }

type readFunc[T any] func(*Context, T) error

func (f readFunc[T]) function() any { return f }

func (f readFunc[T]) OnRead(c *Context, msg any) error {
	if typed, ok := msg.(T); ok {
		return f(c, typed)
	}
	c.FireRead(msg)
	return nil
}

// OnWrite returns a handler that calls f with each outbound message of type T, and passes the
// others on. If T is string or []byte, f gets all bytes in that form, however they were written; a
// slice is read-only.
func OnWrite[T any](f func(c *Context, msg T) error) Handler {
	switch f := any(f).(type) {
	case func(*Context, string) error:
		return bytesWriteFunc[string]{f, (*bufpool.Buf).String}
	case func(*Context, []byte) error:
		return bytesWriteFunc[[]byte]{f, (*bufpool.Buf).Bytes}
	}
	if _, wantsBytes := any((*bufpool.Buf)(nil)).(T); wantsBytes {
		return writeFunc[T](f)
	}
	return messageWriteFunc[T]{f}
}

type writeFunc[T any] func(*Context, T) error

func (f writeFunc[T]) function() any { return f }

func (f writeFunc[T]) OnWrite(c *Context, msg any) error {
	if typed, ok := msg.(T); ok {
		return f(c, typed)
	}
	return c.Write(msg)
}

type bytesWriteFunc[T any] struct {
	writeFunc[T]
	convert func(*bufpool.Buf) T
}

func (f bytesWriteFunc[T]) OnWrite(c *Context, msg any) error {
	if b, ok := msg.(*bufpool.Buf); ok {
		return f.writeFunc(c, f.convert(b))
	}
	return c.Write(msg)
}

type messageWriteFunc[T any] struct{ writeFunc[T] }

func (f messageWriteFunc[T]) OnWriteFile(c *Context, region *FileRegion) error {
	return f.OnWrite(c, region)
}

// OnEvent returns a handler that takes over each event of type T by calling f, and passes the
// others on. For the event to have its usual effect too, f passes it on. An event that is T but for
// a pointer is an error.
func OnEvent[T any](f func(c *Context, event T) error) Handler { return eventFunc[T](f) }

type eventFunc[T any] func(*Context, T) error

func (f eventFunc[T]) function() any { return f }

func (f eventFunc[T]) OnEvent(c *Context, event any) error {
	if typed, ok := event.(T); ok {
		return f(c, typed)
	}
	if err := checkEventType[T](event); err != nil {
		return err
	}
	c.FireEvent(event)
	return nil
}

// OnOpen returns an [OpenHandler] that calls f.
func OnOpen(f func(c *Context) error) Handler { return openFunc(f) }

type openFunc func(*Context) error

func (f openFunc) function() any           { return f }
func (f openFunc) OnOpen(c *Context) error { return f(c) }

// OnError returns an [ErrorHandler] that calls f.
func OnError(f func(c *Context, err error) error) Handler { return errorFunc(f) }

type errorFunc func(*Context, error) error

func (f errorFunc) function() any                       { return f }
func (f errorFunc) OnError(c *Context, err error) error { return f(c, err) }

// OnClose returns a [CloseHandler] that calls f.
func OnClose(f func(c *Context, cause error)) Handler { return closeFunc(f) }

type closeFunc func(*Context, error)

func (f closeFunc) function() any                   { return f }
func (f closeFunc) OnClose(c *Context, cause error) { f(c, cause) }
