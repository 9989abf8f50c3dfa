package stdhttp_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/http2"
	"github.com/whorl-engine/whorl/codec/stdhttp"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

var cert = testcert.New()

// A protocol is a way to reach a server.
type protocol struct {
	name          string
	secure, http2 bool
}

var (
	plain     = protocol{name: "http1"}
	secure    = protocol{name: "https1", secure: true}
	version1  = []protocol{plain, secure}
	protocols = []protocol{plain, secure, {name: "h2c", http2: true}, {name: "h2", secure: true, http2: true}}
)

func (p protocol) set() *http.Protocols {
	set := new(http.Protocols)
	set.SetHTTP1(!p.http2)
	set.SetHTTP2(p.http2 && p.secure)
	set.SetUnencryptedHTTP2(p.http2 && !p.secure)
	return set
}

// A site is a running server, ours or net/http's, and a client for it.
type site struct {
	protocol
	t      *testing.T
	addr   string
	client *http.Client
	group  *engine.Group // nil for net/http
}

func newSite(t *testing.T, p protocol, addr net.Addr) *site {
	transport := &http.Transport{
		TLSClientConfig: cert.Client(), Protocols: p.set(), DisableCompression: true, ExpectContinueTimeout: testbed.Patience,
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &site{protocol: p, t: t, addr: addr.String(), client: &http.Client{
		Transport: transport, Timeout: testbed.Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func serve(t *testing.T, bed *testbed.Bed, p protocol, h http.Handler) *site {
	g, handler, config := bed.Group(engine.Config{}), stdhttp.Handler(h), cert.Server("h2", "http/1.1")
	listener := bed.Listen(g, func(pipeline *engine.Pipeline) {
		if p.secure {
			pipeline.AddLast(tlscodec.Server(config, nil))
		}
		pipeline.AddLast(http2.Server(handler, nil))
	}, nil)
	s := newSite(t, p, listener.Addr())
	s.group = g
	return s
}

func serveByNetHTTP(t *testing.T, p protocol, h http.Handler) *site {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := &http.Server{Handler: h, TLSConfig: cert.Server(), Protocols: p.set(), ErrorLog: log.New(io.Discard, "", 0)}
	stopped := make(chan error)
	go func() {
		if p.secure {
			stopped <- server.ServeTLS(listener, "", "")
		} else {
			stopped <- server.Serve(listener)
		}
	}()
	t.Cleanup(func() {
		_ = server.Close()
		require.ErrorIs(t, <-stopped, http.ErrServerClosed)
	})
	return newSite(t, p, listener.Addr())
}

// everywhere runs test for each of the protocols on both kernel backends, and for the plain one on all.
func everywhere(t *testing.T, protocols []protocol, test func(*testing.T, *testbed.Bed, protocol)) {
	for _, p := range protocols {
		t.Run(p.name, func(t *testing.T) {
			backends := testbed.Kernel
			if p == plain {
				backends = testbed.Backends
			}
			backends(t, func(t *testing.T, bed *testbed.Bed) { test(t, bed, p) })
		})
	}
}

func (s *site) request(ctx context.Context, method, target string, body io.Reader) *http.Request {
	scheme := "http://"
	if s.secure {
		scheme = "https://"
	}
	r, err := http.NewRequestWithContext(ctx, method, scheme+s.addr+target, body)
	require.NoError(s.t, err)
	r.Host = "example.test"
	return r
}

// open returns once the head of the reply has come.
func (s *site) open(method, target string, body io.Reader) *http.Response {
	s.t.Helper()
	reply, err := s.client.Do(s.request(s.t.Context(), method, target, body))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { reply.Body.Close() })
	return reply
}

func (s *site) get(target string) string {
	s.t.Helper()
	return readAll(s.t, s.open(http.MethodGet, target, nil).Body)
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	all, err := io.ReadAll(r)
	require.NoError(t, err)
	return string(all)
}

// A wire is a connection on which a test speaks HTTP/1 itself.
type wire struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (s *site) dial(first string) *wire {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	w := &wire{Conn: conn, t: s.t}
	if s.secure {
		w.Conn = tls.Client(conn, cert.Client())
	}
	w.in = bufio.NewReader(w.Conn)
	w.send(first)
	return w
}

func (w *wire) send(text string) {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	require.NoError(w.t, err)
}

func (w *wire) reply(method string) (*http.Response, string) {
	w.t.Helper()
	reply, err := http.ReadResponse(w.in, &http.Request{Method: method})
	require.NoError(w.t, err)
	return reply, readAll(w.t, reply.Body)
}

func get(target string) string { return "GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n" }
