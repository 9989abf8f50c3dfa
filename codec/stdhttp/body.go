package stdhttp

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/whorl-engine/whorl/codec/web"
)

// A body is the Body of a request that has one. Close may be called during a Read, and ends it.
type body struct {
	request  *http.Request
	from     *web.Request
	deadline deadline
	closed   atomic.Bool

	mu    sync.Mutex // is held during a Read
	left  int64      // of a known length; otherwise negative
	ended bool
}

func newBody(r *http.Request, from *web.Request) *body {
	b := &body{request: r, from: from, left: from.ContentLength}
	b.deadline.target = from
	return b
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed.Load():
		return 0, http.ErrBodyReadAfterClose
	case b.ended:
		return 0, io.EOF
	}
	if err := b.deadline.enter(); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p)
	if b.left -= int64(n); err == nil && b.left == 0 && b.from.Version < web.HTTP2 {
		err = io.EOF // with the last bytes, for a caller that reads no more than it expects
	}
	if _, refused := errors.AsType[*web.StatusError](err); refused || errors.Is(err, web.ErrClientLeft) {
		err = io.ErrUnexpectedEOF
	}
	if b.ended = errors.Is(err, io.EOF); b.ended {
		b.takeTrailer()
		_ = b.deadline.leave(nil)
		return n, io.EOF
	}
	return n, b.deadline.leave(err)
}

func (b *body) takeTrailer() {
	r := b.request
	if r.Trailer == nil && len(b.from.Trailer) > 0 {
		r.Trailer = http.Header{}
	}
	for _, f := range b.from.Trailer {
		r.Trailer.Add(string(f.Name), string(f.Value))
	}
}

// Close leaves what is unread to the server, which skips it or closes the connection after the reply.
func (b *body) Close() error {
	if !b.closed.Swap(true) {
		b.from.Interrupt(http.ErrBodyReadAfterClose)
	}
	return nil
}
