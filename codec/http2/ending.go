package http2

import (
	"io"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

const (
	drainPing = "draining"
	// drainGrace is how long a shutdown waits for the answer to that, and so for requests on their way.
	drainGrace = time.Second
	// readingGrace is how long a client may take over the replies that are in its socket at a close.
	readingGrace = 5 * time.Second
)

type ending struct {
	draining   bool
	drainSince time.Time     // zero unless the second GOAWAY is still to be sent
	lastServed uint32        // as that has said, and the highest number until then
	token      *engine.Token // keeps the connection for replies after the end of the input
	dataSent   int64
}

// drain is the first step of an orderly end (RFC 9113, section 6.8). The client is told to open no
// more streams, and has done so by the time that it answers the PING.
func (s *server) drain() {
	if s.draining || s.done {
		return
	}
	s.draining, s.drainSince = true, s.now
	s.writeGoAway(maxStreamID, noError, "")
	copy(s.frame(pingFrame, 0, 0, pingSize), drainPing)
}

// stopAdmitting is the second step. The connection closes when its streams have.
func (s *server) stopAdmitting() {
	if s.drainSince.IsZero() {
		return
	}
	s.drainSince, s.lastServed = time.Time{}, s.lastID
	s.writeGoAway(s.lastID, noError, "")
}

// Finish implements [codec.Finisher]. The requests that are complete are still answered.
func (s *server) Finish(c *engine.Context, rest *bufpool.Buf) error {
	if rest.Discard(rest.Len()); s.done {
		return nil
	}
	s.token, s.idleSince, s.headSince = c.ReplyLater(), s.now, time.Time{}
	for st := range s.inOrder {
		switch {
		case st.receiving && !st.replying: // the rest of the body was not wanted
			if st.receiving = false; st.finished {
				st.close(nil)
			}
		case st.receiving:
			st.reset(cancel, io.ErrUnexpectedEOF)
		case st.open != nil:
			st.open.InputClosed()
		}
	}
	return nil
}

func (s *server) closeIfFinished() {
	if len(s.streams) == 0 && !s.done && (s.token != nil || s.draining && s.drainSince.IsZero()) {
		s.close()
	}
}

func (s *server) close() {
	s.flush()
	s.stop(nil)
	if s.mayBeReading() {
		s.c.ExtendLinger(readingGrace)
	}
	_ = s.c.Close()
}

// mayBeReading reports whether the client could be part way through a reply. It would then still send
// WINDOW_UPDATE, and give up the rest if a closed socket answered that with a reset.
func (s *server) mayBeReading() bool {
	return s.dataSent > maxFrameSize && (s.now.Sub(s.moved) < readingGrace || s.c.Delivered() < s.dataSent)
}

// fail answers a connection error.
func (s *server) fail(v *violation) {
	s.writeGoAway(min(s.lastID, s.lastServed), v.code, v.what)
	s.flush()
	s.stop(v)
	s.c.CloseWithError(v)
}

func (s *server) abort(cause error) {
	s.stop(cause)
	s.c.Abort(cause)
}

// stop ends the serving of requests, and of those in hand.
func (s *server) stop(cause error) {
	s.done, s.orphans = true, nil
	s.block.release()
	for st := range s.inOrder {
		st.close(cause)
	}
}
