package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

// A Reply is the answer to one request. Send it whole with [Reply.Text], [Reply.JSON] or [Reply.Send],
// or write it piece by piece. Its methods borrow their arguments.
//
// The one that a handler gets is borrowed: it is for that call and the callbacks of [Request.OnBody]
// and [Reply.Stream]. To answer from anywhere else, call [Reply.Detach].
//
// The server sees to framing and to Date, and leaves out the body where HTTP has none, as for HEAD.
type Reply struct {
	x       *exchange
	stream  httpseam.Stream
	head    httpseam.Head
	pending []byte // the start of the body, held back in the hope that it is all
	trailer httpseam.Lines
	view    bufpool.View
	written int64
	mistake error // of a method that returns no error
	typed   bool  // there is a Content-Type
	started bool
	ended   bool
}

func (w *Reply) begin(s httpseam.Stream) {
	w.stream, w.written, w.started, w.ended = s, 0, false, false
	w.pending, w.trailer = w.pending[:0], w.trailer[:0]
	w.resetHead()
}

func (w *Reply) resetHead() {
	w.head, w.mistake, w.typed = httpseam.Head{Status: http.StatusOK, Length: -1, Fields: w.head.Fields[:0]}, nil, false
}

// SetStatus sets the status, which is 200 until then. Like the other setters it has no effect once
// the head has been sent, and an invalid argument fails the reply when it is next used.
func (w *Reply) SetStatus(status int) {
	if status < 200 || status > 999 {
		w.note(fmt.Errorf("web: %d is not a final status", status))
	} else if !w.started {
		w.head.Status = status
	}
}

// SetLength promises the length of the body, or with -1 takes that back. Without a promise, a reply
// that is too long to be held back is sent in chunks. A promise that is not kept fails the reply.
func (w *Reply) SetLength(n int64) {
	if !w.started {
		w.head.Length = max(n, -1)
	}
}

// SetHeader is [Reply.AddHeader], in place of any fields with that name.
func (w *Reply) SetHeader(name, value string) {
	if len(w.head.Fields) > 0 && !w.started {
		w.head.Fields.Delete(name)
	}
	w.AddHeader(name, value)
}

// AddHeader adds a field to the head. Content-Length acts as [Reply.SetLength], "Connection: close"
// ends the connection after the reply, and Transfer-Encoding and Keep-Alive are left to the server.
func (w *Reply) AddHeader(name, value string) {
	switch h := &w.head; {
	case w.started:
		return
	case httpseam.EqualFold(name, "Content-Type"):
		w.typed = true
	case httpseam.EqualFold(name, "Date"):
		h.Dated = true
	case httpseam.EqualFold(name, "Content-Length"):
		var ok bool
		if h.Length, ok = httpseam.ParseLength(httpseam.TrimSpace(value)); !ok {
			w.note(fmt.Errorf("web: %q is not a valid Content-Length", value))
		}
		return
	case httpseam.EqualFold(name, "Connection"):
		h.Close = h.Close || httpseam.HasElement([]byte(value), "close")
		return
	case httpseam.EqualFold(name, "Transfer-Encoding"), httpseam.EqualFold(name, "Keep-Alive"):
		return
	}
	w.note(httpseam.AddLine(&w.head.Fields, name, value))
}

// AddTrailer adds a field that follows the body. It reaches an HTTP/1.1 client only if the reply has
// no promised length.
func (w *Reply) AddTrailer(name, value string) {
	w.note(httpseam.AddLine(&w.trailer, name, value))
}

func (w *Reply) note(mistake error) {
	if mistake != nil && w.mistake == nil {
		w.mistake = mistake
	}
}

// Text sends s as the whole reply, and ends it. The type is text/plain in UTF-8 unless one was set.
func (w *Reply) Text(status int, s string) error {
	w.defaultType("Content-Type: text/plain; charset=utf-8\r\n")
	return sendWhole(w, status, s)
}

// JSON sends v in JSON as the whole reply, and ends it.
func (w *Reply) JSON(status int, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return w.fail(fmt.Errorf("web: %w", err))
	}
	w.defaultType("Content-Type: application/json\r\n")
	return sendWhole(w, status, body)
}

// Send sends body as the whole reply, and ends it. An empty contentType sets none.
func (w *Reply) Send(status int, contentType string, body []byte) error {
	if contentType != "" {
		w.SetHeader("Content-Type", contentType)
	}
	return sendWhole(w, status, body)
}

func (w *Reply) defaultType(line string) {
	if !w.typed && !w.started {
		w.head.Fields, w.typed = append(w.head.Fields, line...), true
	}
}

func sendWhole[T httpseam.Text](w *Reply, status int, body T) error {
	if w.SetStatus(status); w.started || w.written > 0 {
		w.note(errors.New("web: a whole reply was sent after part of a body"))
	}
	if len(w.trailer) == 0 && w.head.Length < 0 && len(body) > 0 {
		w.SetLength(int64(len(body)))
	}
	if err := write(w, body); err != nil {
		return err
	}
	return w.End()
}

// Interim sends an informational reply, such as 103 Early Hints, ahead of the real one.
func (w *Reply) Interim(status int, header Header) error {
	if status < 100 || status > 199 || status == http.StatusSwitchingProtocols {
		w.note(fmt.Errorf("web: %d is not an interim status", status))
	}
	var fields httpseam.Lines
	for _, f := range header {
		w.note(httpseam.AddLine(&fields, f.Name, f.Value))
	}
	if err := w.checkUnstarted(); err != nil {
		return err
	}
	return w.result(w.stream.Interim(status, fields))
}

// Upgrade switches the connection to another protocol, and ends the reply. It sends status 101 with
// the headers that were set, or to a CONNECT request status 200. Then, on the loop, init adds the new
// handlers and the server leaves the pipeline, timeouts and all. They get whatever the client has
// sent after the request's head.
//
// Unless the request is a CONNECT or asks for that protocol, the status is 426 instead. A version
// other than HTTP/1 gets 505.
func (w *Reply) Upgrade(protocol string, init engine.Init) error {
	if err := w.checkUnstarted(); err != nil {
		return err
	}
	r := w.x.request
	if r.Method == http.MethodConnect {
		return w.leave(&w.head, init)
	}
	w.SetHeader("Upgrade", protocol)
	w.head.Fields = append(w.head.Fields, "Connection: Upgrade\r\n"...)
	switch {
	case r.Version >= HTTP2:
	case r.Version < HTTP11 || !r.Header.HasToken("Connection", "upgrade") || !r.Header.HasToken("Upgrade", protocol):
		return w.fail(Error(http.StatusUpgradeRequired, ""))
	case r.ContentLength != 0 && !w.x.gathered:
		return w.fail(Error(http.StatusBadRequest, "an upgrade request cannot have a body"))
	default:
		w.head.Status = http.StatusSwitchingProtocols
	}
	return w.leave(&w.head, init)
}

// Hijack is [Reply.Upgrade] with no checks and no reply: from here on all is up to the new handlers.
// What has been written is sent first.
func (w *Reply) Hijack(init engine.Init) error {
	if w.written > 0 {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return w.leave(nil, init)
}

func (w *Reply) leave(head *httpseam.Head, init engine.Init) error {
	if err := w.check(); err != nil {
		return err
	}
	if w.x.request.Version >= HTTP2 {
		if !w.started {
			w.resetHead()
		}
		return w.fail(Error(http.StatusHTTPVersionNotSupported, "this needs HTTP/1.1"))
	}
	if w.started, w.ended = true, true; head != nil {
		head.Length, head.Bodiless = -1, true
	}
	return w.result(w.stream.Upgrade(head, init))
}

// Fail ends the reply as returning err from a handler does.
func (w *Reply) Fail(err error) {
	if w.ended {
		if !errors.Is(err, w.mistake) {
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
	w.mistake = err
	return err
}

// check returns why the reply cannot go on.
func (w *Reply) check() error {
	switch {
	case w.ended:
		return cmp.Or(w.mistake, ErrEnded)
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
	w.mistake = clientLeft(err)
	if !w.ended {
		w.abort(err)
	}
	return w.mistake
}
