package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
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
	failure error // ended the reply, and has been dealt with
	typed   bool  // there is a Content-Type
	started bool
	ended   bool
}

func (w *Reply) begin(s httpseam.Stream) {
	w.stream, w.written, w.failure, w.started, w.ended = s, 0, nil, false, false
	w.pending, w.trailer = w.pending[:0], w.trailer[:0]
	w.resetHead()
}

func (w *Reply) resetHead() {
	h, fields := &w.head, w.head.Fields[:0]
	*h, w.mistake, w.typed = httpseam.Head{}, nil, false
	h.Status, h.Length, h.Fields = http.StatusOK, -1, fields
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
	case name == "Content-Type" && httpseam.IsValue(value): // the commonest, whose name needs no check
		h.Fields = append(append(append(h.Fields, "Content-Type: "...), httpseam.TrimSpace(value)...), "\r\n"...)
		w.typed = true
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

// OmitDate keeps the server from adding a Date.
func (w *Reply) OmitDate() {
	if !w.started {
		w.head.Dated = true
	}
}

// AddTrailer adds a field that follows the body. It reaches an HTTP/1.1 client only if the reply has
// no promised length. Content-Length and Transfer-Encoding are left out, here and in [Reply.Interim].
func (w *Reply) AddTrailer(name, value string) {
	if !framesMessage(name) {
		w.note(httpseam.AddLine(&w.trailer, name, value))
	}
}

// framesMessage reports whether a field could make a peer look for a body where there is none.
func framesMessage[T httpseam.Text](name T) bool {
	return httpseam.EqualFold(name, "Content-Length") || httpseam.EqualFold(name, "Transfer-Encoding")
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
		if !framesMessage(f.Name) {
			w.note(httpseam.AddLine(&fields, f.Name, f.Value))
		}
	}
	if err := w.checkUnstarted(); err != nil {
		return err
	}
	return w.result(w.stream.Interim(status, fields))
}
