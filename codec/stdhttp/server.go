package stdhttp

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// A Server is an [http.Server] that runs on a group of its own. It has the same fields and methods,
// which are safe from any goroutine but a loop. Set its fields before the first call.
type Server struct {
	*http.Server

	// Engine configures the group. Its Logger defaults to ErrorLog, if there is one.
	Engine engine.Config
	// Limits has bounds that an http.Server lacks. Where both set one, this one counts. As there, a
	// negative timeout means none.
	Limits web.Limits

	mu       sync.Mutex
	group    *engine.Group
	stopping bool

	work        tally // the connections that have not been hijacked, and their handlers
	noKeepAlive atomic.Bool
}

// NewServer returns a server that takes the place of config. Call the methods of the result only:
// config's own Shutdown begins a shutdown but cannot wait for it, and its Close does nothing.
func NewServer(config *http.Server) *Server { return &Server{Server: config} }

// Group returns the server's group, and starts it if this is the first use. Other listeners and
// dials can share it, and end with the server.
func (s *Server) Group() (*engine.Group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopping:
		return nil, http.ErrServerClosed
	case s.group != nil:
		return s.group, nil
	}
	config := s.Engine
	if config.Logger == nil && s.ErrorLog != nil {
		config.Logger = slog.New(slog.NewTextHandler(logWriter{s.ErrorLog}, nil))
	}
	g, err := engine.NewGroup(config)
	if err != nil {
		return nil, err
	}
	s.group = g
	s.RegisterOnShutdown(func() { _ = s.stop().Shutdown(context.Background()) })
	return g, nil
}

type logWriter struct{ to *log.Logger }

func (w logWriter) Write(line []byte) (int, error) { return len(line), w.to.Output(1, string(line)) }

// SetKeepAlivesEnabled with false has each connection close after its next reply.
func (s *Server) SetKeepAlivesEnabled(v bool) { s.noKeepAlive.Store(!v) }

// Shutdown is [http.Server.Shutdown]: it stops accepting, closes the idle connections, and waits for
// the others and for their handlers, or else for ctx. It leaves hijacked connections alone. The group
// stops once all have closed.
func (s *Server) Shutdown(ctx context.Context) error {
	g := s.stop()
	_ = s.Server.Shutdown(ctx) // it has nothing to close, but starts the registered functions, of which ours is one
	if g == nil {
		return nil
	}
	select {
	case <-s.work.none:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close is [http.Server.Close], except that it ends hijacked connections too.
func (s *Server) Close() error {
	if g := s.stop(); g != nil {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = g.Shutdown(now) // cutting connections off is the purpose
	}
	return nil
}

// stop refuses further listeners, and returns the group if one was started.
func (s *Server) stop() *engine.Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopping {
		s.stopping = true
		s.work.seal()
	}
	return s.group
}

func (s *Server) hasStopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopping
}

// A tally counts what a shutdown waits for.
type tally struct {
	n    atomic.Int64 // one less than the count once it is sealed
	once sync.Once
	none chan struct{} // is closed when the tally is sealed and nothing is left
}

func (t *tally) add() { t.n.Add(1) }

func (t *tally) seal() {
	t.none = make(chan struct{})
	t.done()
}

func (t *tally) done() {
	if t.n.Add(-1) < 0 {
		t.once.Do(func() { close(t.none) })
	}
}
