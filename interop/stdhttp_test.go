package interop

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/http/pprof"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	gorilla "github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/stdhttp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

var serviceCert = testcert.New()

// A service is a running net/http program, and a client for it.
type service struct {
	t      *testing.T
	url    string
	client *http.Client
}

func newService(t *testing.T, addr string, secure bool) service {
	transport := &http.Transport{TLSClientConfig: serviceCert.Client(), ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	s := service{t, "http://" + addr, &http.Client{Transport: transport, Timeout: testbed.Patience}}
	if secure {
		s.url = "https://" + addr
	}
	return s
}

// eachService runs test on each backend, with and without TLS.
func eachService(t *testing.T, test func(t *testing.T, start func(http.Handler) service)) {
	for name, secure := range map[string]bool{"http": false, "https": true} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				test(t, func(h http.Handler) service { return startService(t, bed.Backend, h, secure) })
			})
		})
	}
}

func startService(t *testing.T, backend engine.Backend, h http.Handler, secure bool) service {
	server := stdhttp.NewServer(&http.Server{
		Handler: h, TLSConfig: serviceCert.Server(), ReadTimeout: testbed.Patience, WriteTimeout: testbed.Patience,
	})
	server.Engine = engine.Config{Backend: backend, Loops: 1, Unpinned: true}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() {
		if secure {
			served <- server.ServeTLS(listener, "", "")
		} else {
			served <- server.Serve(listener)
		}
	}()
	t.Cleanup(func() {
		assert.NoError(t, server.Close())
		assert.ErrorIs(t, testbed.Receive(t, served), http.ErrServerClosed)
	})
	return newService(t, listener.Addr().String(), secure)
}

// open returns once the head of the reply has come. fields are names and values in turn.
func (s service) open(method, target string, body []byte, fields ...string) *http.Response {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+target, bytes.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(fields); i += 2 {
		r.Header.Set(fields[i], fields[i+1])
	}
	reply, err := s.client.Do(r)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { reply.Body.Close() })
	return reply
}

func (s service) want(status int, method, target string, body []byte, fields ...string) (*http.Response, string) {
	s.t.Helper()
	reply := s.open(method, target, body, fields...)
	text, err := io.ReadAll(reply.Body)
	require.NoError(s.t, err)
	assert.Equal(s.t, status, reply.StatusCode, "%s %s", method, target)
	return reply, string(text)
}

func (s service) get(target string) string {
	s.t.Helper()
	_, body := s.want(http.StatusOK, http.MethodGet, target, nil)
	return body
}

// wantSocketEcho talks to [echoSocket].
func (s service) wantSocketEcho(target string) {
	dialer := gorilla.Dialer{TLSClientConfig: serviceCert.Client(), HandshakeTimeout: testbed.Patience}
	conn, reply, err := dialer.Dial("ws"+strings.TrimPrefix(s.url, "http")+target, nil)
	require.NoError(s.t, err)
	defer reply.Body.Close()
	defer conn.Close()
	require.NoError(s.t, conn.SetReadDeadline(time.Now().Add(testbed.Patience)))
	for _, size := range []int{0, 5, 1 << 20} {
		message := testbed.Noise(size)
		require.NoError(s.t, conn.WriteMessage(gorilla.BinaryMessage, message))
		_, echo, err := conn.ReadMessage()
		require.NoError(s.t, err)
		assert.True(s.t, bytes.Equal(message, echo), "the bytes differ")
	}
	require.NoError(s.t, conn.WriteMessage(gorilla.CloseMessage, gorilla.FormatCloseMessage(gorilla.CloseGoingAway, "")))
	wantCloseCode(s.t, conn, gorilla.CloseGoingAway)
}

func echoSocket() http.Handler { return gorillaEcho(make(chan error, 1)) }

// wantEvents talks to [sendEvents]. Each event is sent only after the one before it has been read.
func (s service) wantEvents(target string, events chan<- string, left <-chan struct{}) {
	reply := s.open(http.MethodGet, target, nil)
	assert.Equal(s.t, "text/event-stream", reply.Header.Get("Content-Type"))
	lines := bufio.NewScanner(reply.Body)
	for _, event := range []string{"one", "two", "three"} {
		events <- event
		for _, want := range []string{"data: " + event, ""} {
			require.True(s.t, lines.Scan(), lines.Err())
			assert.Equal(s.t, want, lines.Text())
		}
	}
	reply.Body.Close()
	testbed.Receive(s.t, left)
}

func sendEvents(events <-chan string, left chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer close(left)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Connection", "keep-alive")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case event := <-events:
				fmt.Fprintf(w, "data: %s\n\n", event)
			case <-r.Context().Done():
				return
			}
		}
	}
}

// An accessLog is a formatter for chi's logger.
type accessLog chan string

func (l accessLog) NewLogEntry(*http.Request) middleware.LogEntry { return l }
func (l accessLog) Panic(any, []byte)                             {}
func (l accessLog) Write(status, size int, _ http.Header, _ time.Duration, _ any) {
	l <- fmt.Sprint(status, size)
}

func TestStdHTTPServesChi(t *testing.T) {
	eachService(t, func(t *testing.T, start func(http.Handler) service) {
		logged, page := make(accessLog, 16), strings.Repeat("<p>compressible", 10_000)
		events, left := make(chan string), make(chan struct{})
		router := chi.NewRouter()
		router.Use(middleware.RequestID, middleware.RequestLogger(logged), middleware.Recoverer, middleware.CleanPath,
			middleware.GetHead, middleware.RequestSize(100), middleware.Compress(5), middleware.Heartbeat("/ping"))
		router.Get("/users/{name}", func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, chi.URLParam(r, "name"), " ", middleware.GetReqID(r.Context()))
		})
		router.Get("/page", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, page)
		})
		router.Post("/upload", func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			}
		})
		router.Get("/panic", func(http.ResponseWriter, *http.Request) { panic("oops") })
		router.With(middleware.Timeout(time.Millisecond)).Get("/slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		router.Handle("/socket", echoSocket())
		router.Handle("/events", sendEvents(events, left))
		s := start(router)

		_, body := s.want(http.StatusOK, http.MethodGet, "//users/ann", nil, "X-Request-Id", "7")
		assert.Equal(t, "ann 7", body)
		assert.Equal(t, "200 5", testbed.Receive(t, logged))
		reply, body := s.want(http.StatusOK, http.MethodGet, "/page", nil)
		assert.True(t, reply.Uncompressed && body == page)
		assert.Equal(t, ".", s.get("/ping"))
		s.want(http.StatusOK, http.MethodHead, "/page", nil)
		s.want(http.StatusOK, http.MethodPost, "/upload", make([]byte, 100))
		s.want(http.StatusRequestEntityTooLarge, http.MethodPost, "/upload", make([]byte, 101))
		s.want(http.StatusMethodNotAllowed, http.MethodPut, "/upload", nil)
		s.want(http.StatusInternalServerError, http.MethodGet, "/panic", nil)
		s.want(http.StatusGatewayTimeout, http.MethodGet, "/slow", nil)
		s.wantSocketEcho("/socket")
		s.wantEvents("/events", events, left)
	})
}

func TestStdHTTPServesAReverseProxy(t *testing.T) {
	eachService(t, func(t *testing.T, start func(http.Handler) service) {
		events, left := make(chan string), make(chan struct{})
		mux := http.NewServeMux()
		mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Trailer", "Client")
			_, _ = w.Write(body)
			w.Header().Set("Client", r.Header.Get("X-Forwarded-For"))
		})
		mux.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 100_000))
			panic(http.ErrAbortHandler)
		})
		mux.Handle("/socket", echoSocket())
		mux.Handle("/events", sendEvents(events, left))
		backend := httptest.NewServer(mux)
		defer backend.Close()
		target, err := url.Parse(backend.URL)
		require.NoError(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport = backend.Client().Transport
		s := start(proxy)

		large := testbed.Noise(2 << 20)
		reply, body := s.want(http.StatusOK, http.MethodPost, "/echo", large, "Expect", "100-continue")
		assert.True(t, body == string(large), "the bytes differ")
		assert.Equal(t, "127.0.0.1", reply.Trailer.Get("Client"))
		if reply, err = s.client.Get(s.url + "/broken"); err == nil {
			defer reply.Body.Close()
			_, err = io.ReadAll(reply.Body)
		}
		assert.Error(t, err, "a backend's broken reply looks whole")
		s.wantSocketEcho("/socket")
		s.wantEvents("/events", events, left)
	})
}

func TestStdHTTPServesAFileServer(t *testing.T) {
	dir, large := t.TempDir(), testbed.Noise(3<<20)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "large"), large, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "small.css"), []byte("a{}"), 0o600))
	eachService(t, func(t *testing.T, start func(http.Handler) service) {
		s := start(http.FileServer(http.Dir(dir)))
		assert.Contains(t, s.get("/"), `<a href="small.css">`)
		assert.True(t, s.get("/large") == string(large), "the bytes differ")
		_, part := s.want(http.StatusPartialContent, http.MethodGet, "/large", nil, "Range", "bytes=1000-999999")
		assert.True(t, part == string(large[1000:1_000_000]), "the bytes differ")
		_, parts := s.want(http.StatusPartialContent, http.MethodGet, "/large", nil, "Range", "bytes=0-99,-100000")
		assert.True(t, strings.Contains(parts, string(large[:100])) && strings.Contains(parts, string(large[len(large)-100_000:])))
		head, _ := s.want(http.StatusOK, http.MethodHead, "/small.css", nil)
		assert.EqualValues(t, 3, head.ContentLength)
		s.want(http.StatusNotModified, http.MethodGet, "/small.css", nil, "If-Modified-Since", head.Header.Get("Last-Modified"))
		s.want(http.StatusNotFound, http.MethodGet, "/absent", nil)
	})
}

func TestStdHTTPServesEvents(t *testing.T) {
	eachService(t, func(_ *testing.T, start func(http.Handler) service) {
		events, left := make(chan string), make(chan struct{})
		start(sendEvents(events, left)).wantEvents("/", events, left)
	})
}

func TestStdHTTPServesGorilla(t *testing.T) {
	eachService(t, func(_ *testing.T, start func(http.Handler) service) { start(echoSocket()).wantSocketEcho("/") })
}

func TestStdHTTPServesPprof(t *testing.T) {
	eachService(t, func(t *testing.T, start func(http.Handler) service) {
		mux := http.NewServeMux()
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
		s := start(mux)
		assert.Contains(t, s.get("/debug/pprof/"), "heap")
		assert.Contains(t, s.get("/debug/pprof/goroutine?debug=1"), "net/http/pprof.Index")
		assert.True(t, strings.HasPrefix(s.get("/debug/pprof/heap"), "\x1f\x8b"), "a profile is gzipped")
		assert.Contains(t, s.get("/debug/pprof/trace?seconds=0.01")[:16], "trace")
	})
}

func TestStdHTTPExample(t *testing.T) {
	files := []string{"-cert", writeTemp(t, "cert", string(serviceCert.CertPEM)), "-key", writeTemp(t, "key", string(serviceCert.KeyPEM))}
	for name, args := range map[string][]string{"http": nil, "https": files} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, backend engine.Backend) {
				debugAddr := freeAddress(t)
				example := startExample(t, "stdhttp", backend, append(args, "-debug", debugAddr)...)
				s, debug := newService(t, example.Addr, args != nil), newService(t, debugAddr, false)

				reply, body := s.want(http.StatusOK, http.MethodDelete, "/", nil)
				assert.Equal(t, "Hello, World!", body)
				assert.Equal(t, "text/plain", reply.Header.Get("Content-Type"))
				large := testbed.Noise(4 << 20)
				_, body = s.want(http.StatusOK, http.MethodPost, "/echo", large)
				assert.True(t, body == string(large), "the bytes differ")
				_, body = s.want(http.StatusOK, http.MethodPost, "/json", []byte(`{"id":"a","items":[{"count":2,"cents":3}]}`))
				assert.JSONEq(t, `{"id":"a","cents":6}`, body)
				s.want(http.StatusBadRequest, http.MethodGet, "/sleep?ms=-1", nil)
				assert.Equal(t, "Hello, World!", s.get("/debug/pprof/"), "profiles are for the debug address only")
				assert.Regexp(t, `(?m)^whorl_\w+\{.*\} [1-9]`, debug.get("/metrics"))

				answered := make(chan error, 1)
				go func() {
					reply, err := s.client.Get(s.url + "/sleep?ms=300")
					if err == nil {
						err = reply.Body.Close()
					}
					answered <- err
				}()
				example.await(t, func() bool {
					return len(answered) > 0 || strings.Contains(debug.get("/debug/pprof/goroutine?debug=1"), "site.sleep")
				})
				assert.NoError(t, example.Stop())
				assert.NoError(t, testbed.Receive(t, answered), "the request that was under way at the signal")
			})
		})
	}
}
