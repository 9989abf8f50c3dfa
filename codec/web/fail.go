package web

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/build"
)

// Fail ends the reply as returning err from a handler does.
func (w *Reply) Fail(err error) {
	if w.ended {
		if !errors.Is(err, w.failure) {
			w.x.report(err)
		}
		return
	}
	w.x.report(err)
	if w.started || errors.Is(err, http.ErrAbortHandler) {
		w.abort(err)
		return
	}
	status, ok := errors.AsType[*StatusError](err)
	if !ok || w.mistake != nil {
		w.resetHead()
		status = &StatusError{Status: http.StatusInternalServerError}
	}
	w.head.Fields.Delete("Content-Encoding")
	w.head.Fields.Delete("Content-Type")
	w.SetHeader("X-Content-Type-Options", "nosniff")
	w.head.Length, w.typed, w.written, w.pending, w.trailer = -1, false, 0, w.pending[:0], w.trailer[:0]
	_ = w.Text(status.Status, status.text()+"\n")
}

// Abort ends the reply so that the client can tell that it is incomplete, and logs nothing.
func (w *Reply) Abort() {
	if !w.ended {
		w.abort(engine.ErrAborted)
	}
}

func (w *Reply) abort(cause error) {
	w.ended = true
	w.stream.Abort(cause)
}

// fail is Fail for an error that the caller gets too, and that is not logged again if it comes back.
func (w *Reply) fail(err error) error {
	w.Fail(err)
	w.failure = err
	return err
}

// check returns why the reply cannot go on.
func (w *Reply) check() error {
	if build.Checked && w.x.remote == nil {
		w.x.c.Pipeline() // panics off the loop, where only a detached reply may be used
	}
	switch {
	case w.ended:
		return cmp.Or(w.failure, ErrEnded)
	case w.mistake != nil:
		return w.fail(w.mistake)
	}
	return nil
}

func (w *Reply) checkUnstarted() error {
	if w.started {
		w.note(errStarted)
	}
	return w.check()
}

// result takes the outcome of a call of the stream.
func (w *Reply) result(err error) error {
	if err == nil {
		return nil
	}
	w.failure = clientLeft(err)
	if !w.ended {
		w.abort(err)
	}
	return w.failure
}
