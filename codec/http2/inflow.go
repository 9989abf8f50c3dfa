package http2

import (
	"net/http"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/web"
)

const (
	// connectionWindow is given back as bytes come, not as they are read, so a stream that nobody reads
	// cannot hold up the others. It is the streams' windows that bound memory.
	connectionWindow = 1 << 30
	returnedWindow   = 4 << 20 // at a time
	// A stream keeps the default window until its handler asks for the body. It then gets its share of
	// sharedWindow, up to widestWindow.
	sharedWindow = 4 << 20
	widestWindow = 1 << 20
)

var errWindowOverrun = &violation{flowControlError, "the client has sent more than its window"}

// An inflow is a stream's side of the request's body.
type inflow struct {
	receiving     bool // the client has yet to end the stream
	wanted        bool // by the handler
	expecting     bool // the client waits for 100 Continue
	takesTrailers bool
	left          int64 // of the content-length, or -1
	granted       int   // what the client may still send
	heard         time.Time
}

func (s *server) onData(f *frame, in *bufpool.Buf) error {
	if s.isIdle(f.id) {
		return errIdleStream
	}
	from, to, err := f.content()
	if err != nil {
		return err
	}
	if s.unreturned += len(f.payload); s.unreturned >= returnedWindow {
		s.writeWindowUpdate(0, s.unreturned)
		s.unreturned = 0
	}
	st := s.streams[f.id]
	if from == to && (st == nil || !f.has(endStream)) {
		s.annoy(idleFrameCost)
	}
	switch {
	case st == nil || !st.receiving:
		s.reject(f.id, errStreamClosed)
	case len(f.payload) > st.granted:
		st.reject(errWindowOverrun)
	default:
		st.granted -= len(f.payload)
		if from < to || f.has(endStream) {
			st.receive(s.scratch.view.Of(in, from, to), f.has(endStream), nil)
			s.scratch.view.Clear()
		}
		st.grant()
	}
	return nil
}

func (st *stream) receive(piece *bufpool.Buf, last bool, trailer web.Header) {
	if n := int64(piece.Len()); st.left >= 0 {
		if n > st.left || last && n < st.left && !st.finished { // a client that has its reply may stop short
			st.reject(errBadLength)
			return
		}
		st.left -= n
	}
	st.receiving, st.expecting, st.heard = !last, false, st.s.now
	switch {
	case st.early != nil:
		st.early.keep(st.s.c, piece, trailer)
	case st.open != nil:
		st.open.Body(piece, last, trailer)
	case st.finished && last:
		st.close(nil)
	}
}

func (st *stream) WantBody(want bool) {
	st.touch()
	if st.wanted = want; want && st.expecting && !st.started {
		_ = st.Interim(http.StatusContinue, nil)
	}
	st.resumeBody()
}

// takesBody reports whether the handler is ready for more, and the client is taking what it writes.
func (st *stream) takesBody() bool { return st.receiving && st.wanted && st.replying && st.Writable() }

// resumeBody is grant after a pause that was not the client's.
func (st *stream) resumeBody() {
	st.heard = st.s.now
	st.grant()
}

// grant fills up the client's window once half of it is used, if the handler takes more.
func (st *stream) grant() {
	if !st.takesBody() {
		return
	}
	full := min(max(sharedWindow/(len(st.s.streams)+1), defaultWindow), widestWindow)
	// A window that is left with nothing would not even take the padding of the last frame.
	if st.granted <= full/2 && (st.left < 0 || st.left >= int64(st.granted)) {
		st.s.writeWindowUpdate(st.id, full-st.granted)
		st.granted = full
	}
}

// discardBody lets the client send the rest of a body whose reply has ended, for a short time. It could
// be asked to stop at once, but some versions of curl then throw the reply away. They also stop
// reading, so the window has to open now or never.
func (st *stream) discardBody() {
	if st.left < 0 || st.left >= int64(st.granted) {
		st.s.writeWindowUpdate(st.id, connectionWindow-st.granted)
		st.granted = connectionWindow
	}
	st.s.wakeIn(discardTime)
}
