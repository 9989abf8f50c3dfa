package stdhttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// ListenAndServe is [http.ListenAndServe] on a new group with the default settings.
func ListenAndServe(addr string, handler http.Handler) error {
	s := NewServer(&http.Server{Addr: addr, Handler: handler}) //nolint:gosec // each timeout has a default
	defer s.Close()
	return s.ListenAndServe()
}

// ListenAndServeTLS is [http.ListenAndServeTLS] on a new group with the default settings.
func ListenAndServeTLS(addr, certFile, keyFile string, handler http.Handler) error {
	s := NewServer(&http.Server{Addr: addr, Handler: handler}) //nolint:gosec // each timeout has a default
	defer s.Close()
	return s.ListenAndServeTLS(certFile, keyFile)
}

// ListenAndServe is [http.Server.ListenAndServe].
func (s *Server) ListenAndServe() error {
	l, err := s.listen(":http")
	if err != nil {
		return err
	}
	return s.Serve(l)
}

// ListenAndServeTLS is [http.Server.ListenAndServeTLS].
func (s *Server) ListenAndServeTLS(certFile, keyFile string) error {
	l, err := s.listen(":https")
	if err != nil {
		return err
	}
	return s.ServeTLS(l, certFile, keyFile)
}

func (s *Server) listen(fallback string) (net.Listener, error) {
	if s.hasStopped() {
		return nil, http.ErrServerClosed
	}
	return net.Listen("tcp", cmp.Or(s.Addr, fallback))
}

// Serve is [http.Server.Serve]. It takes l over as [engine.Group.AdoptListener] does, so l must be a
// *[net.TCPListener] or a *[net.UnixListener], and only Shutdown or Close ends the call.
func (s *Server) Serve(l net.Listener) error { return s.serve(l, nil) }

// ServeTLS is [http.Server.ServeTLS], with a listener as for [Server.Serve].
func (s *Server) ServeTLS(l net.Listener, certFile, keyFile string) error {
	config := cmp.Or(s.TLSConfig.Clone(), new(tls.Config))
	config.NextProtos = s.offer(config.NextProtos)
	certified := len(config.Certificates) > 0 || config.GetCertificate != nil || config.GetConfigForClient != nil
	if !certified || certFile != "" || keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return errors.Join(err, l.Close())
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return s.serve(l, config)
}

func (s *Server) serve(l net.Listener, secure *tls.Config) error {
	g, err := s.Group()
	if err != nil {
		_ = l.Close()
		return err
	}
	base := context.Background()
	if s.BaseContext != nil {
		base = s.BaseContext(l)
	}
	base = context.WithValue(base, http.ServerContextKey, s.Server)
	limits := s.limits()
	handshake := &tlscodec.Options{HandshakeTimeout: limits.HeaderTimeout}

	s.work.add() // until no more connections can come
	defer s.work.done()
	listener, err := g.AdoptListener(l, func(p *engine.Pipeline) {
		c := s.accept(base, p.Channel())
		if secure != nil {
			p.AddLast(tlscodec.Server(secure, handshake))
		}
		p.AddLast(s.codec(c.handler(), limits), c)
	}, nil)
	if err == nil {
		_, err = listener.Closed().Wait(context.Background())
		awaitArrivals(g)
	}
	if err == nil || s.hasStopped() {
		return http.ErrServerClosed
	}
	return err
}

// awaitArrivals lets each loop take in the connections that were accepted for it last.
func awaitArrivals(g *engine.Group) {
	for _, l := range g.Loops() {
		<-engine.Submit(l, func() (struct{}, error) { return struct{}{}, nil }).Done()
	}
}

// codec returns the handler that speaks HTTP on one connection.
func (s *Server) codec(h web.Handler, limits *web.Limits) engine.Handler {
	return http1.Server(h, limits)
}

// offer returns the protocols for ALPN: those configured, corrected to what codec speaks.
func (s *Server) offer(configured []string) []string {
	others := slices.DeleteFunc(slices.Clone(configured), func(name string) bool { return name == "h2" || name == "http/1.1" })
	return append(others, "http/1.1")
}

// limits adds the settings of the http.Server to s.Limits. ReadTimeout and WriteTimeout are deadlines
// of each request, and here only keep the bounds on silence from coming first.
func (s *Server) limits() *web.Limits {
	l, defaults := s.Limits, (*web.Limits)(nil).WithDefaults()
	l.MaxHeaderBytes = cmp.Or(l.MaxHeaderBytes, max(s.MaxHeaderBytes, 0), defaults.MaxHeaderBytes)
	l.MaxRequestLine = cmp.Or(l.MaxRequestLine, l.MaxHeaderBytes)
	l.HeaderTimeout = cmp.Or(l.HeaderTimeout, timeout(cmp.Or(s.ReadHeaderTimeout, s.ReadTimeout)))
	l.IdleTimeout = cmp.Or(l.IdleTimeout, timeout(cmp.Or(s.IdleTimeout, s.ReadTimeout)))
	l.BodyTimeout = cmp.Or(l.BodyTimeout, max(timeout(s.ReadTimeout), defaults.BodyTimeout))
	l.SendTimeout = cmp.Or(l.SendTimeout, max(timeout(s.WriteTimeout), defaults.SendTimeout))
	return &l
}

// timeout translates a negative duration, which to net/http means none.
func timeout(d time.Duration) time.Duration {
	if d < 0 {
		return math.MaxInt64 / 2 // leaves room to add it to a clock
	}
	return d
}
