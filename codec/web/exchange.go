package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"runtime/debug"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

// A Handler answers a request. It borrows both arguments, and runs on the connection's loop unless
// it is given to [Offload].
type Handler func(w *Reply, r *Request) error

// Serve is how this module's servers call a handler. Programs have no use for it.
//
// The server sets r's Method, Version, Target, Host, Header and ContentLength, and may reuse r for
// later requests, which saves all allocation. The result is nil if the reply has ended.
func (h Handler) Serve(s httpseam.Stream, r *Request) httpseam.Exchange {
	if r.x == nil {
		r.x = &exchange{request: r}
		r.x.reply.x = r.x
	}
	x := r.x
	x.begin(s)
	if err := r.parseTarget(); err != nil {
		x.reply.head.Close = true
		x.proceed(err)
		return nil
	}
	if x.run(func() error { return h(&x.reply, r) }); x.reply.ended && x.away == nil {
		return nil
	}
	return x
}

// An exchange is a request, its reply, and what the handler has left to be called for them.
type exchange struct {
	request *Request
	reply   Reply
	c       *engine.Context
	memory  arena // has the request's head, if kept is set
	exchangeState
}

type exchangeState struct {
	kept     bool
	awaited  bool // more of the body is to come, and to go to gather or onPiece
	gathered bool
	gather   gatherer
	onPiece  func(*bufpool.Buf) error
	onEnd    func(error) error
	produce  func() (more bool, err error)

	ctx    context.Context
	cancel context.CancelCauseFunc
	over   error // why the context has ended, or would have if there were one

	away   *remote // has taken over from this exchange
	remote *remote // is what this exchange is a part of
}

func (x *exchange) begin(s httpseam.Stream) {
	r := x.request
	x.c, x.exchangeState = s.Context(), exchangeState{}
	r.Body, r.Trailer, r.route = nil, nil, nil
	x.reply.begin(s)
}

// run calls the user's code, and then does what that leaves to do.
func (x *exchange) run(f func() error) { x.proceed(guard(f)) }

func guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &engine.PanicError{Value: value, Stack: string(debug.Stack())}
		}
	}()
	return f()
}

func (x *exchange) proceed(err error) {
	w := &x.reply
	for err == nil && x.produce != nil && !x.awaited && !w.ended && w.stream.Writable() {
		err = guard(x.produceOnce)
	}
	switch {
	case err != nil && x.away != nil:
		x.report(err)
		x.away.fail(err)
	case err != nil:
		w.Fail(err)
	case w.ended:
	case x.awaited || x.produce != nil:
		if x.keepHead(); w.started || len(w.pending) > 0 {
			_ = w.Flush()
		}
	default:
		_ = w.End() // it reports its own failures
	}
	if w.ended {
		x.finish(cmp.Or(err, ErrEnded))
	}
}

func (x *exchange) produceOnce() error {
	more, err := x.produce()
	w := &x.reply
	if !more || w.bodiless() {
		x.produce = nil
	}
	if more && err == nil && w.bodiless() && !w.ended {
		return w.Flush() // or the first part would pass for the body's length
	}
	return err
}

// finish lets go of what the exchange has, once its reply has ended or been detached.
func (x *exchange) finish(cause error) {
	x.endContext(cause)
	if x.gather.handler != nil {
		x.gather.release()
	}
	if end := x.onEnd; end != nil {
		x.onEnd = nil
		if err := guard(func() error { return end(cause) }); err != nil && !errors.Is(err, cause) {
			x.report(err)
		}
	}
}

func (x *exchange) keepHead() {
	if !x.kept && x.remote == nil {
		x.kept, x.memory = true, x.memory[:0]
		x.request.moveTo(&x.memory)
	}
}

// keepBody is keepHead for what came with the body's end, if the reply is going to outlast it.
func (x *exchange) keepBody() {
	if r := x.request; x.produce != nil {
		x.memory.keep(&r.Body)
	}
}

func (x *exchange) awaitBody() error {
	switch {
	case x.reply.ended:
		return ErrEnded
	case x.awaited || x.kept:
		return errBodyTaken
	}
	x.awaited = true
	x.reply.stream.WantBody(true)
	return nil
}

func (x *exchange) context() context.Context {
	if x.ctx == nil {
		if x.ctx, x.cancel = context.WithCancelCause(context.Background()); x.over != nil {
			x.cancel(x.over)
		}
	}
	return x.ctx
}

func (x *exchange) endContext(cause error) {
	if x.over == nil {
		x.over = cause
	}
	if x.cancel != nil {
		x.cancel(cause)
	}
}

// report logs a handler's failure, unless that is only the client's doing.
func (x *exchange) report(err error) {
	status, isStatus := errors.AsType[*StatusError](err)
	if errors.Is(err, ErrClientLeft) || errors.Is(err, http.ErrAbortHandler) || isStatus && status.Status < 500 ||
		errors.Is(err, context.Canceled) && x.ctx != nil && x.ctx.Err() != nil {
		return
	}
	c, method, path := x.c, x.request.Method, string(x.request.Path)
	_ = c.Channel().Loop().Execute(func() { c.Report(err, "method", method, "path", path) })
}

// Body implements [httpseam.Exchange].
func (x *exchange) Body(piece *bufpool.Buf, last bool, trailer []Field) {
	if x.away != nil {
		x.away.takeBody(piece, last, trailer)
		return
	}
	if !x.awaited {
		return
	}
	if x.awaited = !last; len(trailer) > 0 {
		x.request.Trailer = Header(trailer).Clone()
	}
	x.run(func() error {
		if x.gather.handler != nil {
			return x.gather.add(x, piece, last)
		}
		if piece.Len() > 0 {
			if err := x.onPiece(piece); err != nil {
				return err
			}
		}
		if end := x.onEnd; last {
			x.onEnd = nil
			return end(nil)
		}
		return nil
	})
}

// Writable implements [httpseam.Exchange].
func (x *exchange) Writable() {
	if x.away != nil {
		x.away.grantRoom()
	} else if x.produce != nil {
		x.proceed(nil)
	}
}

// InputClosed implements [httpseam.Exchange].
func (x *exchange) InputClosed() {
	if x.endContext(ErrClientLeft); x.away != nil {
		x.away.cancel(ErrClientLeft)
	}
}

// Worker implements [httpseam.Exchange].
func (x *exchange) Worker() httpseam.Worker {
	if x.away == nil {
		return nil
	}
	return x.away
}

// Cancel implements [httpseam.Exchange].
func (x *exchange) Cancel(cause error) {
	if _, refused := errors.AsType[*StatusError](cause); !refused {
		cause = clientLeft(cause)
	}
	if x.away != nil {
		x.away.close(cause)
		return
	}
	x.reply.ended = true
	x.finish(cause)
}
