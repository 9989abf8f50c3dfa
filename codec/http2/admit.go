package http2

import (
	"slices"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// heavyReplies is how many replies it takes to fill the channel's MaxBacklog, however long they are.
// So one download that the client has paused holds up no other request.
const heavyReplies = 8

// admission decides when a request's handler is called. That is at once, unless the connection has
// too many handlers running or too many replies in memory. The request then waits, since the client
// has broken no rule and might not try again.
type admission struct {
	waiting []*stream
	orphans []httpseam.Worker // of streams that have been reset
	weight  int               // of the replies that have ended but are still queued
}

// An earlyRequest is what has come of a request that waits. Its stream's first window bounds the body.
type earlyRequest struct {
	since   time.Time
	request *web.Request
	body    *bufpool.Held
	trailer web.Header
}

func (e *earlyRequest) keep(c *engine.Context, piece *bufpool.Buf, trailer web.Header) {
	if e.body == nil {
		e.body = c.Alloc(piece.Len())
	}
	_, _ = e.body.Write(piece.Bytes())
	e.trailer = trailer.Clone()
}

func (e *earlyRequest) release() {
	if e.body != nil {
		e.body.Release()
	}
}

func (s *server) admit(st *stream) {
	if len(s.waiting) == 0 && s.mayStart() {
		st.serve(&st.request)
		return
	}
	st.early = &earlyRequest{since: s.now, request: st.request.Clone()}
	s.waiting = append(s.waiting, st)
}

func (s *server) mayStart() bool {
	if s.weight > 0 && s.weight >= s.maxWeight() {
		return false
	}
	room := s.limits.MaxStreams - (len(s.streams) - len(s.waiting))
	if len(s.orphans) >= room {
		s.dismissOrphans()
	}
	return len(s.orphans) < room
}

// startWaiting calls the handler of the request that has waited longest, and reports whether it could.
func (s *server) startWaiting() bool {
	if len(s.waiting) == 0 || !s.mayStart() {
		return false
	}
	st := s.waiting[0]
	early := s.withdraw(st)
	defer early.release()
	if st.serve(early.request); st.open != nil && early.body != nil {
		st.open.Body(&early.body.Buf, !st.receiving, early.trailer)
	}
	if st.open != nil && s.token != nil {
		st.open.InputClosed()
	}
	return true
}

func (s *server) withdraw(st *stream) *earlyRequest {
	i, early := slices.Index(s.waiting, st), st.early
	s.waiting, st.early = slices.Delete(s.waiting, i, i+1), nil
	return early
}

// sendElsewhere ends a connection that is stuck, and has the requests that wait tried on another.
func (s *server) sendElsewhere() {
	for s.drain(); len(s.waiting) > 0; {
		s.waiting[0].reset(refusedStream, nil)
	}
}

// awaitsOrphans reports whether requests are waiting for something that no callback will announce.
func (s *server) awaitsOrphans() bool { return len(s.waiting) > 0 && s.weight < s.maxWeight() }

// adopt has a reset stream count against the limit until its handler has returned.
func (s *server) adopt(w httpseam.Worker) {
	if w != nil && !s.done {
		s.orphans = append(s.orphans, w)
	}
}

func (s *server) dismissOrphans() {
	s.orphans = slices.DeleteFunc(s.orphans, func(w httpseam.Worker) bool { return !w.Running() })
}

func (s *server) maxWeight() int { return s.c.Channel().Limits().MaxBacklog }

// weigh counts the memory of a reply that has ended. Until then, Writable has held its handler back.
func (s *server) weigh(st *stream) {
	for i := range st.queue.Len() {
		if p := st.queue.At(i); p.file == nil {
			st.weight += p.bytes.Len()
		}
	}
	st.weight = min(st.weight, s.maxWeight()/heavyReplies+1)
	s.weight += st.weight
}

func (s *server) unweigh(st *stream) { s.weight, st.weight = s.weight-st.weight, 0 }
