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
	"github.com/whorl-engine/whorl/codec/http2"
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
	codec, limits := s.codec(secure != nil), s.limits()
	handshake := &tlscodec.Options{HandshakeTimeout: limits.HeaderTimeout}

	s.work.add() // until no more connections can come
	defer s.work.done()
	listener, err := g.AdoptListener(l, func(p *engine.Pipeline) {
		c := s.accept(base, p.Channel())
		if secure != nil {
			p.AddLast(tlscodec.Server(secure, handshake))
		}
		p.AddLast(codec(c.handler(), limits), c)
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

// versions says which versions of HTTP are served. Unless Protocols says otherwise both are, even in
// the clear.
func (s *Server) versions(secure bool) (one, two bool) {
	switch p := s.Protocols; {
	case p == nil || *p == http.Protocols{}:
		return true, s.TLSNextProto == nil || s.TLSNextProto["h2"] != nil // an empty map is the old way to say no
	case secure:
		return p.HTTP1(), p.HTTP2()
	default:
		return p.HTTP1(), p.UnencryptedHTTP2()
	}
}

// codec returns what makes the handler that speaks HTTP on one connection.
func (s *Server) codec(secure bool) func(web.Handler, *web.Limits) engine.Handler {
	switch one, two := s.versions(secure); {
	case !two:
		return http1.Server
	case !one:
		return http2.Only
	}
	return http2.Server
}

// offer returns the protocols for ALPN: those configured, corrected to what codec speaks.
func (s *Server) offer(configured []string) []string {
	names := slices.DeleteFunc(slices.Clone(configured), func(name string) bool { return name == "h2" || name == "http/1.1" })
	one, two := s.versions(true)
	if two {
		names = append(names, "h2")
	}
	if one || !two {
		names = append(names, "http/1.1")
	}
	return names
}

// limits adds the settings of the http.Server to s.Limits. ReadTimeout and WriteTimeout are deadlines
// of each request, and here only keep the bounds on silence from coming first.
func (s *Server) limits() *web.Limits {
	l, defaults := s.Limits, (*web.Limits)(nil).WithDefaults()
	l.MaxHeaderBytes = cmp.Or(l.MaxHeaderBytes, max(s.MaxHeaderBytes, 0), defaults.MaxHeaderBytes)
	l.MaxRequestLine = cmp.Or(l.MaxRequestLine, l.MaxHeaderBytes)
	l.HeaderTimeout = cmp.Or(timeout(l.HeaderTimeout), timeout(cmp.Or(s.ReadHeaderTimeout, s.ReadTimeout)))
	l.IdleTimeout = cmp.Or(timeout(l.IdleTimeout), timeout(cmp.Or(s.IdleTimeout, s.ReadTimeout)))
	l.BodyTimeout = cmp.Or(timeout(l.BodyTimeout), max(timeout(s.ReadTimeout), defaults.BodyTimeout))
	l.SendTimeout = cmp.Or(timeout(l.SendTimeout), max(timeout(s.WriteTimeout), defaults.SendTimeout))
	if s.HTTP2 != nil {
		l.MaxStreams = cmp.Or(l.MaxStreams, max(s.HTTP2.MaxConcurrentStreams, 0))
	}
	return &l
}

// timeout translates a negative duration, which to net/http means none.
func timeout(d time.Duration) time.Duration {
	if d < 0 {
		return math.MaxInt64 / 2 // leaves room to add it to a clock
	}
	return d
}
