package http1

import (
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// drainGrace is how long a shutdown waits for a request that is probably on its way: one that has
// begun, or the first on a connection. Clients do not retry those.
const drainGrace = 500 * time.Millisecond

var (
	errHeadTimeout = web.Error(http.StatusRequestTimeout, "the request's head took too long")
	errBodyTimeout = web.Error(http.StatusRequestTimeout, "the request's body has stalled")
	errSendTimeout = fmt.Errorf("http1: the client has stopped reading: %w", os.ErrDeadlineExceeded)
)

// A wait is what a connection is waiting for.
type wait uint8

const (
	forNothing wait = iota // that is the peer's to do
	forMessage
	forHead
	forBody
	forRoom
	forLastReply // to a client that has closed its side
)

// A watch times a connection's waits. A deadline mostly moves further off, and then the timer is left
// to fire early.
type watch struct {
	timer     *engine.Timer
	deadline  time.Time
	fires     time.Time // zero unless the timer is pending
	delivered int64
	wait      wait
}

// progress has the next wait timed afresh, even if it is for the same thing.
func (w *watch) progress() { w.wait = forNothing }

// set starts a wait. One that is under way keeps its deadline, unless the new one is sooner.
func (w *watch) set(c *engine.Context, what wait, timeout time.Duration, owner interface{ expired() }) {
	same := w.wait == what
	if w.wait = what; what == forNothing {
		return
	}
	if deadline := c.Now().Add(timeout); !same || deadline.Before(w.deadline) {
		w.deadline = deadline
	}
	if w.timer == nil {
		w.fires = w.deadline
		w.timer = c.Schedule(timeout, func() {
			if w.fires = (time.Time{}); w.wait != forNothing && c.Now().Before(w.deadline) {
				w.arm(c)
			} else if w.wait != forNothing {
				owner.expired()
			}
		})
	} else if w.fires.IsZero() || w.deadline.Before(w.fires) {
		w.arm(c)
	}
}

func (w *watch) arm(c *engine.Context) {
	w.fires = w.deadline
	w.timer.Reset(w.deadline.Sub(c.Now()))
}

// hasDelivered reports whether the peer has taken any output since the last call.
func (w *watch) hasDelivered(c *engine.Context) bool {
	before := w.delivered
	w.delivered = c.Delivered()
	return w.delivered > before
}

func (w *watch) stop() {
	if w.wait = forNothing; w.timer != nil {
		w.timer.Stop()
	}
}

func (s *server) setTimeout() {
	what, timeout := s.awaited()
	if s.draining && (what == forMessage || what == forHead) {
		timeout = min(timeout, drainGrace)
	}
	s.watch.set(s.c, what, timeout, s)
}

func (s *server) awaited() (wait, time.Duration) {
	switch x, l := s.x, s.limits; {
	case s.done:
		return forNothing, 0
	case !s.c.Writable():
		return forRoom, l.SendTimeout
	case s.token != nil:
		s.watch.progress()
		return forLastReply, l.IdleTimeout
	case x == nil && s.served:
		return forMessage, l.IdleTimeout
	case x == nil:
		return forMessage, l.HeaderTimeout
	case x.body.state != noBody && !x.expecting && !x.waiting:
		return forBody, l.BodyTimeout
	case x.replying:
		return forNothing, 0
	default:
		return forHead, l.HeaderTimeout
	}
}

func (s *server) expired() {
	s.enter(s.c)
	defer s.settle()
	w := &s.watch
	what := w.wait
	switch w.progress(); {
	case what == forRoom:
		if !w.hasDelivered(s.c) {
			s.stop(errSendTimeout)
			s.c.Abort(errSendTimeout)
		}
	case what == forLastReply:
		s.stop(nil)
		s.c.Abort(web.ErrClientLeft)
	case !s.c.Reading() && !s.draining: // the silence is not the client's
	case what == forHead:
		s.refuse(errHeadTimeout)
	case what == forBody:
		s.refuse(errBodyTimeout)
	default:
		s.close()
	}
}
