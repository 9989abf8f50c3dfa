package http2

import (
	"bytes"
	"crypto/tls"
	"errors"
	"maps"
	"slices"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// Server returns a handler that serves one connection with h, in HTTP/2 if the client asks for that
// and otherwise as [http1.Server] does. It goes last in the pipeline, behind TLS if there is any.
// limits may be nil.
//
// Under TLS a client asks by ALPN, so the tls.Config must list "h2" in NextProtos. In the clear it asks
// by starting with the HTTP/2 preface.
func Server(h web.Handler, limits *web.Limits) engine.Handler {
	first := http1.Server(h, limits)
	first.(httpseam.Yielder).YieldTo(func(c *engine.Context, input []byte) engine.Handler {
		if !asksForHTTP2(c, input) {
			return nil
		}
		return Only(h, limits)
	})
	return first
}

func asksForHTTP2(c *engine.Context, input []byte) bool {
	if state := tlscodec.State(c.Channel()); state != nil {
		return state.NegotiatedProtocol == "h2"
	}
	return bytes.HasPrefix(input, []byte(preface[:len("PRI * HTTP/2")]))
}

// Only is [Server] without HTTP/1.1: a client that does not start with the HTTP/2 preface is sent away.
func Only(h web.Handler, limits *web.Limits) engine.Handler {
	s := &server{handler: h, limits: limits.WithDefaults()}
	// These are added up and multiplied, and told to the client in 32 bits.
	l := &s.limits
	l.MaxRequestLine, l.MaxHeaderBytes, l.MaxStreams = min(l.MaxRequestLine, 1<<26), min(l.MaxHeaderBytes, 1<<26), min(l.MaxStreams, 1<<20)
	s.decoder.table.capacity, s.encoder.table.capacity = tableSize, tableSize
	s.window, s.initialWindow, s.lastServed = defaultWindow, defaultWindow, maxStreamID
	return s
}

// A server is one connection.
type server struct {
	codec.Stream
	c       *engine.Context
	handler web.Handler
	limits  web.Limits
	scratch *scratch

	// streams has those that are open, except while one's first frame is in hand. Most end by then.
	streams map[uint32]*stream
	spent   []*stream // closed, but perhaps still in a handler's hands

	input
	output
	outflow
	admission
	patience
	watch
	ending

	busy bool // in a callback, which settles when it is done
	done bool // the connection is closing
}

// scratch is what the connections of one loop take turns to use.
type scratch struct {
	list    fieldList
	cookies []byte
	trailer web.Header
	block   []byte // on its way out
	view    bufpool.View
	date    httpseam.Date
}

var scratches = engine.NewLocal(func(*engine.Loop) *scratch { return new(scratch) })

// inOrder yields the streams, the oldest first, and skips those that close meanwhile. The map's own
// order would make the output differ from run to run.
func (s *server) inOrder(yield func(*stream) bool) {
	for _, id := range slices.Sorted(maps.Keys(s.streams)) {
		if st := s.streams[id]; st != nil && !yield(st) {
			return
		}
	}
}

func (s *server) OnOpen(c *engine.Context) error {
	s.c, s.scratch = c, scratches.Get(c.Channel().Loop())
	// A download keeps the channel unwritable, and must not keep other requests from being read.
	c.SetPauseOnBacklog(false)
	s.enter()
	defer s.settle()
	s.idleSince, s.headSince = s.now, s.now
	s.writeSettings()
	return nil
}

var errOldTLS = &violation{inadequateSecurity, "HTTP/2 needs TLS 1.2 or later"}

func (s *server) checkTLS() error {
	if state := tlscodec.State(s.c.Channel()); state != nil && state.Version < tls.VersionTLS12 {
		return errOldTLS
	}
	return nil
}

func (s *server) OnRead(c *engine.Context, msg any) error {
	s.enter()
	defer s.leave()
	return s.Stream.OnRead(c, msg)
}

func (s *server) OnResume(c *engine.Context) error {
	s.enter()
	defer s.leave()
	return s.Stream.OnResume(c)
}

func (s *server) OnEvent(c *engine.Context, event any) error {
	s.enter()
	defer s.leave()
	switch e := event.(type) {
	case engine.Draining:
		s.drain()
		return nil
	case engine.Writability:
		if s.backedUp = s.now; e.Writable {
			s.overrun = 0
			c.ResumeRead()
		}
	}
	return s.Stream.OnEvent(c, event)
}

func (s *server) OnClose(_ *engine.Context, cause error) { s.stop(cause) }

func (s *server) OnRemove(c *engine.Context) {
	s.stop(nil)
	s.recycle()
	if s.token != nil {
		s.token.Release()
	}
	s.Stream.OnRemove(c)
}

// Decode implements [codec.Decoder].
func (s *server) Decode(_ *engine.Context, in *bufpool.Buf) error {
	if s.done {
		in.Discard(in.Len())
		return nil
	}
	err := s.read(in)
	s.recycle()
	if err == nil && s.annoyance > s.tolerance() {
		err = errFlood
	}
	if err == nil {
		return nil
	}
	if v, ok := errors.AsType[*violation](err); ok {
		s.fail(v)
		return nil
	}
	return err
}

func (s *server) enter() { s.busy, s.now, s.date, s.idBefore = true, s.c.Now(), nil, s.lastID }

// leave ends a callback. Only there may one stream's progress lead to a call of another's handler.
func (s *server) leave() {
	for s.sendQueued(); s.startWaiting(); {
		s.sendQueued()
	}
	s.settle()
}

// settle sends what has been written, and decides what to wait for.
func (s *server) settle() {
	s.busy = false
	s.closeIfFinished()
	s.flush()
	s.recycle()
	s.setTimer()
}

func (s *server) recycle() {
	for i, st := range s.spent {
		st.release()
		s.spent[i] = nil
	}
	s.spent = s.spent[:0]
}
