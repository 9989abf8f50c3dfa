package web

import (
	"io"
	"math"
	"slices"

	"github.com/whorl-engine/whorl/engine"
)

// executors have no limit, since a handler may block for as long as its client stays.
var executors = engine.NewLocal(func(*engine.Loop) *engine.Executor { return engine.NewExecutor(math.MaxInt) })

// Offload returns a handler that calls h on a goroutine, with a detached reply and request. There h
// may block: on a database, on [Request.Read], or on a slow client.
func Offload(h Handler) Handler {
	return func(w *Reply, r *Request) error {
		if w.x.remote != nil {
			return h(w, r)
		}
		c := w.x.c
		w, _ = w.Detach()
		m := w.x.remote
		m.serving.Store(true)
		executors.Get(m.loop).Go(c, func() { m.serve(h) })
		return nil
	}
}

func (m *remote) serve(h Handler) {
	x := &m.exchange
	var err error = &engine.PanicError{} // stands if h calls runtime.Goexit
	defer func() {
		m.serving.Store(false)
		if !m.passedOn {
			if x.proceed(err); m.recycles {
				m.letGo()
			}
		} else if err != nil {
			x.report(err)
			m.Abort(err)
		}
	}()
	err = guard(func() error { return h(&x.reply, &m.request) })
}

// Detach hands the exchange over, so that the reply can come later and from anywhere. The results
// take the place of w and its request. They are the caller's to keep, for one goroutine at a time.
//
// The caller must end the new reply, by sending it whole or with [Reply.End] or [Reply.Fail].
// Replies to later requests on an HTTP/1 connection wait until then.
func (w *Reply) Detach() (*Reply, *Request) {
	from := w.x
	if from.remote != nil {
		from.remote.passedOn = true
		return w, from.request
	}
	m := takeRemote()
	m.stream, m.loop, m.changed.L = w.stream, from.c.Channel().Loop(), &m.mu
	x := &m.exchange
	from.request.cloneTo(&m.request, &x.memory)
	m.request.x, x.request, x.c, x.remote, x.gathered = x, &m.request, from.c, m, from.gathered
	x.ctx, m.cancel = from.context(), from.cancel
	from.cancel = nil

	later := &x.reply
	fields := append(later.head.Fields, w.head.Fields...)
	later.x, later.stream, later.head = x, m, w.head
	later.head.Fields, later.pending, later.trailer = fields, append(later.pending, w.pending...), slices.Clone(w.trailer)
	later.written, later.mistake, later.typed, later.started, later.ended = w.written, w.mistake, w.typed, w.started, w.ended
	if from.kept && !from.awaited {
		m.body.end, m.body.begun = io.EOF, true
	}
	if w.ended {
		m.close(ErrEnded)
	} else {
		w.ended, from.away = true, m
	}
	return later, &m.request
}
