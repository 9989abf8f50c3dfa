package http2_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/http2"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

var cert = testcert.New()

// A site is a server under TLS, and a client of package net/http with one connection to it.
type site struct {
	group    *engine.Group
	listener *engine.Listener
	client   *http.Client
}

func newSite(t *testing.T, bed *testbed.Bed, h web.Handler) site {
	s, config := site{group: bed.Group(engine.Config{})}, cert.Server("h2", "http/1.1")
	config.MinVersion = tls.VersionTLS10
	s.listener = bed.Listen(s.group, func(p *engine.Pipeline) { p.AddLast(tlscodec.Server(config, nil), http2.Server(h, nil)) }, nil)
	transport := &http.Transport{TLSClientConfig: cert.Client(), ForceAttemptHTTP2: true, MaxConnsPerHost: 1}
	s.client = &http.Client{Transport: transport, Timeout: testbed.Patience}
	t.Cleanup(transport.CloseIdleConnections)
	return s
}

func (s site) post(ctx context.Context, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+s.listener.Addr().String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return s.client.Do(request)
}

func (s site) wantEcho(t *testing.T, path string, body []byte) {
	if response, err := s.post(t.Context(), path, body); assert.NoError(t, err) {
		defer response.Body.Close()
		got, err := io.ReadAll(response.Body)
		assert.NoError(t, err)
		assert.Equal(t, 2, response.ProtoMajor)
		assert.True(t, bytes.Equal(body, got), "%s: %d bytes of %d", path, len(got), len(body))
	}
}

func echo(w *web.Reply, r *web.Request) error { return r.OnBody(w.WriteBuf, nil) }

func TestStreamsOfEveryKindShareAConnection(t *testing.T) {
	noise := testbed.Noise(3 << 20)
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		s := newSite(t, bed, web.Route(web.Routes{
			"/loop": echo, "/offload": web.Offload(echo),
			"/gather": web.Gather(len(noise), func(w *web.Reply, r *web.Request) error { return w.Send(200, "", r.Body) }),
		}))
		var all sync.WaitGroup
		for i, path := range []string{"/loop", "/offload", "/gather"} {
			for _, size := range []int{0, 1, 4 << 10, 1 << 14, 1<<16 - 1, 1 << 16, 300_000, 2 << 20} {
				all.Go(func() { s.wantEcho(t, path, noise[i:i+size]) })
			}
			all.Go(func() {
				if response, err := s.post(t.Context(), path, noise[:1<<20]); assert.NoError(t, err) {
					_ = response.Body.Close() // resets the stream
				}
			})
		}
		all.Wait()
		assert.Empty(t, bed.Log.Lines())
	})
}

func TestUploadsThatAreIgnoredOrStalledHoldUpNoOther(t *testing.T) {
	noise := testbed.Noise(2 << 20)
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		s := newSite(t, bed, web.Route(web.Routes{
			"/echo":   echo,
			"/ignore": func(w *web.Reply, _ *web.Request) error { return w.Text(200, "no") },
			"/reset":  func(*web.Reply, *web.Request) error { return http.ErrAbortHandler },
			"/stall": web.Offload(func(w *web.Reply, r *web.Request) error {
				_, _ = r.Read(make([]byte, 1))
				_ = w.Flush()
				<-r.Context().Done()
				return nil
			}),
		}))
		stalled, err := s.post(t.Context(), "/stall", noise)
		require.NoError(t, err)
		defer stalled.Body.Close()
		for range 50 {
			response, err := s.post(t.Context(), "/ignore", noise)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			_, err = s.post(t.Context(), "/reset", noise)
			require.ErrorContains(t, err, "INTERNAL_ERROR")
		}
		s.wantEcho(t, "/echo", noise)
	})
}

func TestShutdownLetsTheBusyFinishAndClosesTheRest(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		begun, release := make(chan struct{}), make(chan struct{})
		s := newSite(t, bed, web.Offload(func(w *web.Reply, r *web.Request) error {
			close(begun)
			<-release
			return echo(w, r)
		}))
		silent, midHandshake := bed.Dial(s.listener), bed.Dial(s.listener)
		_, err := midHandshake.Write([]byte{22, 3, 1})
		require.NoError(t, err)
		noPreface, idle := tls.Client(bed.Dial(s.listener), cert.Client("h2")), tls.Client(bed.Dial(s.listener), cert.Client("h2"))
		require.NoError(t, noPreface.Handshake())
		_, err = io.WriteString(idle, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00")
		require.NoError(t, err)
		var busy sync.WaitGroup
		busy.Go(func() { s.wantEcho(t, "/", testbed.Noise(1<<20)) })
		testbed.Receive(t, begun)

		stopped := make(chan error)
		go func() { stopped <- s.group.Shutdown(t.Context()) }()
		for _, conn := range []io.Reader{silent, midHandshake, noPreface, idle} {
			_, err := io.ReadAll(conn)
			assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		}
		close(release)
		busy.Wait()
		assert.NoError(t, testbed.Receive(t, stopped))
	})
}

func TestUnderTLSOnlyALPNChooses(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		s := newSite(t, bed, echo)
		old := cert.Client("h2")
		old.MinVersion, old.MaxVersion = tls.VersionTLS11, tls.VersionTLS11
		const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
		for _, test := range []struct {
			config     *tls.Config
			send, want string
		}{
			{cert.Client("http/1.1"), preface, "HTTP/1.1 505"},
			{cert.Client("h2"), "GET / HTTP/1.1\r\n", "has not sent the HTTP/2 preface"},
			{old, preface, "needs TLS 1.2"},
		} {
			conn := tls.Client(bed.Dial(s.listener), test.config)
			_, err := io.WriteString(conn, test.send)
			require.NoError(t, err)
			got, err := io.ReadAll(conn)
			require.NoError(t, err)
			assert.Contains(t, string(got), test.want)
		}
	})
}
