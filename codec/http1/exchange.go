package http1

import (
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// An exchange is all that a connection needs only while it has a request. It is the
// [httpseam.Stream] of that request.
type exchange struct {
	s *server
	output
	section section
	request web.Request
	terms   terms
	body    bodyDecoder
	dates   httpseam.Date
	date    []byte // as of this callback, or nil
	exchangeState
}

type exchangeState struct {
	open      httpseam.Exchange // the handler's side, once Serve has returned and until the reply ends
	discarded int               // of the body, after the reply
	replying  bool
	started   bool
	unframed  bool // only the connection's end marks that of the body
	closes    bool // no request is served after this one
	expecting bool // the client waits for 100 Continue
	followed  bool // by more input
	waiting   bool // input is paused until the reply ends
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func takeExchange(s *server) *exchange {
	x := exchanges.Get().(*exchange)
	x.s, x.c, x.section.limits = s, s.c, s.limits
	return x
}

func (x *exchange) release() {
	x.s, x.c, x.request.Method, x.exchangeState = nil, nil, "", exchangeState{}
	exchanges.Put(x)
}

func (x *exchange) begin(followed bool) {
	r := &x.request
	x.exchangeState = exchangeState{}
	x.replying, x.followed, x.expecting = true, followed, x.terms.expectsContinue && r.ContentLength != 0
	// What follows a CONNECT that is refused was meant for the tunnel.
	x.closes = x.terms.closes || r.Method == http.MethodConnect
	x.body.begin(r.ContentLength)
}

// isLastInput reports whether the client is sure to send nothing after this request. A body may be
// followed by a stray CRLF, and under TLS there is close_notify.
func (x *exchange) isLastInput() bool {
	if !x.terms.closes || x.request.ContentLength != 0 || x.followed || x.waiting {
		return false
	}
	_, first := engine.Find[engine.Handler](x.c.Pipeline())
	return first == x.c
}

func (x *exchange) takePiece(piece *bufpool.Buf, last bool) {
	if x.expecting = false; x.open != nil {
		x.open.Body(piece, last, x.body.trailer)
	} else {
		x.discarded += piece.Len()
	}
}

func (x *exchange) Context() *engine.Context { return x.c }

func (x *exchange) Writable() bool { return x.c.Writable() }

func (x *exchange) WantBody(want bool) {
	if x.waiting = !want; !want {
		x.c.PauseRead()
		return
	}
	if x.c.ResumeRead(); x.expecting && !x.started {
		_ = x.Interim(http.StatusContinue, nil)
	}
}

func (x *exchange) Interim(status int, fields httpseam.Lines) error {
	if status == http.StatusContinue {
		x.expecting = false
	}
	if x.request.Version == web.HTTP10 {
		return nil
	}
	x.batch = append(append(appendStatusLine(x.batch, status), fields...), "\r\n"...)
	return x.flushIfFull()
}

func (x *exchange) Send(h *httpseam.Head, body *bufpool.Buf) error {
	x.decideClose(h, true)
	x.writeHead(h)
	x.batch = append(x.batch, body.Bytes()...)
	return x.End(nil)
}

func (x *exchange) Start(h *httpseam.Head) error {
	x.decideClose(h, false)
	x.writeHead(h)
	return nil
}

func (x *exchange) decideClose(h *httpseam.Head, whole bool) {
	// A client that expected 100 Continue may or may not go on to send its body.
	unwanted := x.expecting || whole && x.body.state == inBody && x.body.left > maxDiscard
	x.closes = x.closes || h.Close || x.s.draining || unwanted
}

func (x *exchange) writeHead(h *httpseam.Head) {
	length, old := h.Length, x.request.Version == web.HTTP10
	tunnel := x.request.Method == http.MethodConnect && h.Status/100 == 2
	if tunnel {
		length = -1
	}
	open := length < 0 && !h.Bodiless
	x.started, x.expecting, x.unframed = true, false, open && (old || tunnel)
	x.closes = x.closes || x.unframed

	out := appendStatusLine(x.batch, h.Status)
	if !h.Dated {
		if x.date == nil {
			x.date = x.dates.At(x.c.Now())
		}
		out = append(append(append(out, "Date: "...), x.date...), "\r\n"...)
	}
	switch out = append(out, h.Fields...); {
	case tunnel || h.Status == http.StatusSwitchingProtocols:
	case x.closes:
		out = append(out, "Connection: close\r\n"...)
	case old:
		out = append(out, "Connection: keep-alive\r\n"...)
	}
	x.batch = out
	x.endHead(length, open && !x.unframed)
}

func (x *exchange) sendRefusal(e *web.StatusError) {
	text := e.Message + "\n"
	x.closes = true
	x.writeHead(&httpseam.Head{
		Status: e.Status, Length: int64(len(text)), Fields: httpseam.Lines("Content-Type: text/plain; charset=utf-8\r\n"),
	})
	if x.request.Method != http.MethodHead {
		x.batch = append(x.batch, text...)
	}
}

func (x *exchange) Write(b *bufpool.Buf) error { return x.writePiece(b, int64(b.Len())) }

func (x *exchange) WriteFile(r *engine.FileRegion) error { return x.writePiece(r, r.Length) }

func (x *exchange) Flush() error {
	if s := x.s; !s.busy {
		s.settle()
	}
	return nil
}

func (x *exchange) End(trailer httpseam.Lines) error {
	x.endBody(trailer)
	err := x.flushIfFull()
	x.ended()
	return err
}

// Abort closes in good order if the framing shows that the reply is cut short, because a reset could
// cost the client the replies before it.
func (x *exchange) Abort(cause error) {
	if x.closes = true; x.unframed {
		x.c.Abort(cause)
	}
	x.ended()
}

func (x *exchange) ended() {
	x.open, x.replying = nil, false
	if s := x.s; !s.busy {
		s.advance()
		s.settle()
	}
}

func (x *exchange) Upgrade(h *httpseam.Head, init engine.Init) error {
	if h != nil {
		x.writeHead(h)
	}
	s, err := x.s, x.flush()
	x.open, x.replying, x.body.state, s.done = nil, false, noBody, true
	handOver(s.c, init)
	if !s.busy {
		s.settle()
	}
	return err
}

// handOver has init add handlers, and then takes c's out. If init panics the channel fails.
func handOver(c *engine.Context, init engine.Init) {
	p := c.Pipeline()
	defer func() {
		if value := recover(); value != nil {
			c.FireError(&engine.PanicError{Value: value, Stack: string(debug.Stack())})
		}
		_ = p.Remove(c.Name())
	}()
	init(p)
}

// statusLines has the line for each status that has a name.
var statusLines = func() (lines [600]string) {
	for status := range lines {
		if text := http.StatusText(status); text != "" {
			lines[status] = "HTTP/1.1 " + strconv.Itoa(status) + " " + text + "\r\n"
		}
	}
	return lines
}()

func appendStatusLine(out []byte, status int) []byte {
	if status < len(statusLines) && statusLines[status] != "" {
		return append(out, statusLines[status]...)
	}
	return append(strconv.AppendInt(append(out, "HTTP/1.1 "...), int64(status), 10), " \r\n"...)
}
