package http1

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/fifo"
)

var (
	// ErrMalformed says that a response breaks the rules of HTTP. One that is past a limit gives
	// [codec.ErrTooLong] instead.
	ErrMalformed = errors.New("http1: malformed response")

	errCutShort   = fmt.Errorf("http1: the connection closed before the response had come: %w", io.ErrUnexpectedEOF)
	errSilence    = fmt.Errorf("http1: the server took too long: %w", os.ErrDeadlineExceeded)
	errNotAskedTo = malformed("the server switched protocols without being asked to")
)

// Client returns a handler that is the client's side of one connection. limits may be nil.
//
// Write it a *[Request], at any time: requests are pipelined. The handlers after it get each response
// in order, as a *[Response], a *[bufpool.Buf] for each piece of the body, and an *[End]. An interim
// response (1xx) is only a Response. [Do] is simpler when a response fits in memory.
//
// After passing on a 101, or a 2xx to CONNECT, the client leaves the pipeline. The handlers that are
// behind it by then get the rest of the stream.
//
// The channel closes after a response that says so. It fails if a response is bad or cut short, or if
// the server is silent for IdleTimeout while one is due.
func Client(limits *web.Limits) engine.Handler {
	return &client{section: section{limits: inForce(limits), unfolds: true}}
}

type client struct {
	codec.Stream
	output
	host   string // the default, once it has been needed
	unsent int64  // of the body that is being written: -1 if that is chunked
	bulky  bool   // a request that is unanswered may take long to arrive
	open   bool   // a body is being written

	asked    fifo.Queue[question]
	section  section
	response Response
	terms    terms
	body     bodyDecoder
	end      End
	watch    watch
	draining bool
	// truncated says that the input's end is not the server's word that a body is whole (RFC 9112, section 9.8).
	truncated bool
}

// A question is what has to be known of a request to read its response.
type question struct {
	head, connect, upgrade, closes bool
	call                           *call // if it is Do's
}

func (cl *client) OnAdd(c *engine.Context) error {
	cl.c = c
	c.SetPauseOnBacklog(false) // a server may answer before it takes more
	return nil
}

func (cl *client) OnRead(c *engine.Context, msg any) error {
	defer cl.setTimeout()
	return cl.Stream.OnRead(c, msg)
}

func (cl *client) OnResume(c *engine.Context) error {
	defer cl.setTimeout()
	return cl.Stream.OnResume(c)
}

func (cl *client) OnEvent(c *engine.Context, event any) error {
	switch event.(type) {
	case engine.Draining:
		if cl.asked.Len() > 0 {
			cl.draining = true // it would stop the input
			return nil
		}
	case tlscodec.Truncated:
		cl.truncated = true
	}
	return cl.Stream.OnEvent(c, event)
}

func (cl *client) OnClose(_ *engine.Context, cause error) { cl.failCalls(cmp.Or(cause, errCutShort)) }

func (cl *client) OnRemove(c *engine.Context) {
	cl.watch.stop()
	cl.failCalls(errCutShort)
	cl.Stream.OnRemove(c)
	cl.passDraining()
}

func (cl *client) passDraining() {
	if cl.draining && cl.asked.Len() == 0 {
		cl.draining = false
		cl.c.FireEvent(engine.Draining{})
	}
}

// Decode implements [codec.Decoder].
func (cl *client) Decode(c *engine.Context, in *bufpool.Buf) (err error) {
	switch {
	case cl.asked.Len() == 0: // such as a server's 408 to an idle connection
		in.Discard(in.Len())
		return c.Close()
	case cl.body.state != noBody:
		cl.watch.progress()
		err = cl.body.step(in, &cl.section, cl.takePiece)
	default:
		err = cl.takeHead(in)
	}
	if status, ok := errors.AsType[*web.StatusError](err); ok {
		switch status.Status {
		case http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong, http.StatusRequestHeaderFieldsTooLarge:
			err = fmt.Errorf("http1: %w: %s", codec.ErrTooLong, status.Message)
		default:
			err = fmt.Errorf("%w: %s", ErrMalformed, status.Message)
		}
		cl.failCalls(err)
	}
	return err
}

func (cl *client) takeHead(in *bufpool.Buf) error {
	r, q := &cl.response, cl.asked.At(0)
	n, err := cl.section.parseResponse(in.Bytes(), r)
	if err != nil {
		return err
	}
	switches := r.Status == http.StatusSwitchingProtocols || q.connect && r.Status/100 == 2
	interim := r.Status < http.StatusOK
	bodiless := switches || interim || q.head || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified
	if err := cl.terms.read(r.Header, r.Version); err != nil && !bodiless {
		return err
	} else if err != nil {
		cl.terms.closes = r.Version == web.HTTP10 || r.Header.HasToken("Connection", "close")
	}
	if switches && !q.connect && !q.upgrade {
		return errNotAskedTo
	}
	in.Discard(n)
	cl.watch.progress()
	unframed := !bodiless && !cl.terms.chunked && cl.terms.length < 0
	r.ContentLength, r.Close = cl.terms.length, !switches && !interim && (cl.terms.closes || q.closes || unframed)
	switch {
	case bodiless:
		cl.body.begin(0)
	case unframed:
		cl.body.begin(0)
		cl.body.state = untilEOF
	default:
		cl.body.begin(cl.terms.length)
	}
	if q.call == nil {
		cl.c.FireRead(r)
	} else if !interim {
		q.call.begin(r)
	}
	switch {
	case switches && !cl.c.Removed():
		return cl.c.Pipeline().Remove(cl.c.Name())
	case !switches && !interim && cl.body.state == noBody:
		cl.endResponse()
	}
	return nil
}

func (cl *client) takePiece(piece *bufpool.Buf, last bool) {
	if call := cl.asked.At(0).call; call != nil {
		call.add(cl.c, piece)
	} else if piece.Len() > 0 {
		cl.c.FireRead(piece)
	}
	if last {
		cl.endResponse()
	}
}

func (cl *client) endResponse() {
	if q := cl.asked.Pop(); q.call != nil {
		q.call.end(cl.body.trailer)
	} else {
		cl.end.Trailer = cl.body.trailer
		cl.c.FireRead(&cl.end)
	}
	if cl.response.Close && cl.asked.Len() > 0 {
		cl.c.Abort(errCutShort)
	} else if cl.response.Close {
		cl.c.SkipLinger() // the server has had its say, and needs no more of ours
		_ = cl.c.Close()
	}
	cl.passDraining()
}

// Finish implements [codec.Finisher].
func (cl *client) Finish(c *engine.Context, rest *bufpool.Buf) error {
	if cl.body.state == untilEOF && !cl.truncated {
		cl.body.state = noBody
		cl.endResponse()
	}
	if rest.Discard(rest.Len()); cl.asked.Len() > 0 {
		c.Abort(errCutShort)
	}
	return nil
}

func (cl *client) failCalls(err error) {
	for cl.asked.Len() > 0 {
		if call := cl.asked.Pop().call; call != nil {
			call.settle(nil, err)
		}
	}
}

func (cl *client) setTimeout() {
	switch l := cl.section.limits; {
	case cl.asked.Len() == 0 || cl.c.Removed():
		cl.watch.progress()
	case cl.body.state != noBody:
		cl.watch.set(cl.c, forBody, l.BodyTimeout, cl)
	case cl.section.searched > 0:
		cl.watch.set(cl.c, forHead, l.HeaderTimeout, cl)
	default:
		cl.watch.set(cl.c, forMessage, l.IdleTimeout, cl)
	}
}

// expired spares a server that is still taking a request, or waiting for more of one.
func (cl *client) expired() {
	awaitsUs := !cl.c.Reading() || cl.open && cl.asked.Len() == 1 && cl.c.Writable()
	if cl.watch.progress(); !awaitsUs && (!cl.bulky || !cl.watch.hasDelivered(cl.c)) {
		cl.c.Abort(errSilence)
		return
	}
	cl.setTimeout()
}
