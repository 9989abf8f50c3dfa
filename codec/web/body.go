package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
)

var errBodyTaken = errors.New("web: the request's body has been taken already")

// OnBody has piece called with each part of the body as it comes, and then end. Either may be nil.
// The request and the reply stay valid in both, and the reply ends when end returns. The client is
// held back for as long as it does not take what they write. The handler returns OnBody's error.
//
// piece borrows its buffer. end is always called, once: with nil after the whole body, or else with
// what cut it short. For a detached request OnBody makes the calls itself, and blocks until then.
func (r *Request) OnBody(piece func(*bufpool.Buf) error, end func(error) error) error {
	if piece == nil {
		piece = func(*bufpool.Buf) error { return nil }
	}
	if end == nil {
		end = func(err error) error { return err }
	}
	switch x := r.x; {
	case x == nil || x.gathered || x.remote != nil || r.ContentLength == 0:
		return end(r.readPieces(piece))
	default:
		if err := x.awaitBody(); err != nil {
			return end(err)
		}
		x.onPiece, x.onEnd = piece, end
		return nil
	}
}

func (r *Request) readPieces(piece func(*bufpool.Buf) error) error {
	if body := r.Body; len(body) > 0 {
		r.Body = body[len(body):]
		return piece(new(bufpool.View).OfBytes(body))
	}
	for x := r.x; x != nil && !x.gathered && r.ContentLength != 0; {
		b, err := x.remote.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = lend(b, piece)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func lend(b *bufpool.Held, to func(*bufpool.Buf) error) error {
	defer b.Release()
	return to(&b.Buf)
}

// Read implements [io.Reader] for the body, in a handler that [Gather] or [Offload] calls, or in a
// detached request. In the last two it blocks, and may run beside the goroutine that has the reply.
// Read consumes [Request.Body].
func (r *Request) Read(p []byte) (int, error) {
	switch x := r.x; {
	case len(r.Body) > 0:
		n := copy(p, r.Body)
		r.Body = r.Body[n:]
		return n, nil
	case x == nil || x.gathered || r.ContentLength == 0:
		return 0, io.EOF
	case x.remote != nil:
		return x.remote.read(p)
	}
	return 0, errNotGathered
}

// JSON decodes the body into v, in a handler that [Gather] calls. Bad JSON gives a 400 [Error].
func (r *Request) JSON(v any) error {
	if r.x != nil && !r.x.gathered {
		return errors.New("web: Request.JSON needs the whole body: wrap the handler in Gather")
	}
	err := json.Unmarshal(r.Body, v)
	if _, misuse := errors.AsType[*json.InvalidUnmarshalError](err); err == nil || misuse {
		return err
	}
	return Error(http.StatusBadRequest, "invalid JSON: "+err.Error())
}

// Gather returns a handler that calls h once the whole body is in [Request.Body]. A body of more
// than limit bytes gets status 413 instead, at once if its length is known.
func Gather(limit int, h Handler) Handler {
	tooLarge := Error(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", limit))
	return func(w *Reply, r *Request) error {
		x := w.x
		if r.ContentLength > int64(limit) || len(r.Body) > limit {
			return tooLarge
		}
		if x.gathered || r.ContentLength == 0 {
			x.gathered = true
			return h(w, r)
		}
		if x.remote != nil {
			body, err := io.ReadAll(io.LimitReader(r, int64(limit)))
			if err != nil {
				return err
			}
			switch n, err := r.Read(make([]byte, 1)); {
			case n > 0:
				return tooLarge
			case !errors.Is(err, io.EOF):
				return err
			}
			r.Body, x.gathered = body, true
			return h(w, r)
		}
		x.gather = gatherer{handler: h, limit: limit, tooLarge: tooLarge}
		return x.awaitBody()
	}
}

// A gatherer collects a body on the loop.
type gatherer struct {
	handler  Handler
	limit    int
	tooLarge error
	body     *bufpool.Held
}

func (g *gatherer) add(x *exchange, piece *bufpool.Buf, last bool) error {
	if g.body != nil || !last { // a body that comes whole is not copied
		if g.body == nil {
			g.body = x.c.Alloc(piece.Len())
		}
		size := g.body.Len() + piece.Len()
		if size > g.limit {
			return g.tooLarge
		}
		if size > g.body.Footprint() { // long strides save moves, but follow what has come and not the client's claim
			g.body.Grow(max(size, int(min(x.request.ContentLength, 8*int64(size)))) - g.body.Len())
		}
		_, _ = g.body.Write(piece.Bytes())
		piece = &g.body.Buf
	}
	if piece.Len() > g.limit {
		return g.tooLarge
	}
	if !last {
		return nil
	}
	if g.body == nil {
		defer x.keepBody()
	}
	x.request.Body, x.gathered = piece.Bytes(), true
	return g.handler(&x.reply, x.request)
}

func (g *gatherer) release() {
	if g.body != nil {
		g.body.Release()
	}
	*g = gatherer{}
}
