package web

import (
	"net/http"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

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
// What has been written is sent first. They get the unread part of the request's body, though if that
// is chunked perhaps in other chunks.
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
