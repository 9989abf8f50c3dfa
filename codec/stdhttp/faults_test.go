package stdhttp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/stdhttp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// A gate holds handlers until it is opened, which the end of the test does too.
type gate struct {
	reached chan struct{}
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}, 16), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass(http.ResponseWriter) {
	g.reached <- struct{}{}
	<-g.opened
}

func routes(byPath map[string]http.HandlerFunc) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/", does(text("ok")))
	for path, h := range byPath {
		mux.Handle(path, h)
	}
	return mux
}

func (w *wire) wantBody(want string) {
	w.t.Helper()
	_, body := w.reply(http.MethodGet)
	assert.Equal(w.t, want, body)
}

func TestAnUnreadBodyIsNotTheNextRequest(t *testing.T) {
	everywhere(t, version1, func(t *testing.T, bed *testbed.Bed, p protocol) {
		s := serve(t, bed, p, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))
		body := strings.Repeat(get("/smuggled"), 2000)
		client := s.dial(post(len(body), body) + get("/next"))
		client.wantBody("/")
		client.wantBody("/next")

		client.send(post(1<<30, body))
		reply, _ := client.reply(http.MethodPost)
		assert.True(t, reply.Close, "that is too much to skip")
		assert.Empty(t, readAll(t, client.in))
	})
}

func TestPipelinedRepliesKeepTheirOrder(t *testing.T) {
	everywhere(t, version1, func(t *testing.T, bed *testbed.Bed, p protocol) {
		slow := newGate(t)
		s := serve(t, bed, p, routes(map[string]http.HandlerFunc{
			"/slow": does(slow.pass, text("slow")),
			"/hint": does(status(103), text("no body for HEAD")),
		}))
		client := s.dial(get("/slow") + "HEAD /hint HTTP/1.1\r\nHost: a\r\n\r\n" + get("/"))
		testbed.Receive(t, slow.reached)
		assert.Equal(t, "ok", s.get("/"))
		slow.open()
		client.wantBody("slow")
		for _, want := range []int{103, 200} {
			reply, _ := client.reply(http.MethodHead)
			assert.Equal(t, want, reply.StatusCode)
		}
		client.wantBody("ok")
	})
}

func TestAClientThatPipelinesWithoutReadingIsHeldBack(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		var served atomic.Int64
		large := strings.Repeat("a", 1<<20)
		s := serve(t, bed, plain, routes(map[string]http.HandlerFunc{
			"/large": does(func(http.ResponseWriter) { served.Add(1) }, text(large)),
		}))
		client, requests := s.dial(""), bytes.Repeat([]byte(get("/large")), 1<<20)
		assert.Less(t, testbed.Flood(t, client.Conn, requests), len(requests), "reading did not pause")
		assert.Equal(t, "ok", s.get("/"))
		begun := int(served.Load())
		assert.Less(t, begun, 32, "more than the sockets can hold")
		for range begun + 5 {
			_, body := client.reply(http.MethodGet)
			require.True(t, body == large, "the bytes differ")
		}
	})
}

func TestAHandlerThatDoesNotReadHoldsTheUploadBack(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		late, body := newGate(t), make([]byte, 32<<20)
		s := serve(t, bed, plain, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			late.pass(w)
			n, err := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n, err)
		}))
		client := s.dial(post(len(body), ""))
		sent := testbed.Flood(t, client.Conn, body)
		assert.Less(t, sent, len(body))
		late.open()
		client.send(string(body[sent:]))
		client.wantBody("33554432 <nil>")
	})
}

func TestTenThousandBlockedHandlersDoNotDelayAQuickOne(t *testing.T) {
	blocked := 10_000
	if build.Race {
		blocked = 1000 // each goroutine costs the detector a megabyte or so
	}
	bed := testbed.New(t, engine.Epoll, "local") // no descriptors, of which a process may not have 20,000
	var waiting, answered atomic.Int64
	release, open := context.WithCancel(t.Context())
	defer open()
	handler := stdhttp.Handler(routes(map[string]http.HandlerFunc{"/block": does(func(http.ResponseWriter) {
		waiting.Add(1)
		<-release.Done()
	})}))
	g := bed.Group(engine.Config{})
	listener := bed.Listen(g, func(p *engine.Pipeline) { p.AddLast(http1.Server(handler, nil)) }, nil)
	count := testbed.Handlers(engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error {
		answered.Add(int64(bytes.Count(b.Bytes(), []byte("200 OK"))))
		return nil
	}))
	ask := func(target string) {
		require.NoError(t, bed.Connect(g, listener, count).Write(new(bufpool.View).OfBytes([]byte(get(target)))))
	}
	for range blocked {
		ask("/block")
	}
	testbed.Until(t, "all are blocked", func() bool { return waiting.Load() == int64(blocked) })
	ask("/")
	testbed.Until(t, "the quick one is answered", func() bool { return answered.Load() == 1 })
	open()
	testbed.Until(t, "all are answered", func() bool { return answered.Load() == int64(blocked)+1 })
}

func TestAnIdleConnectionHoldsNoGoroutine(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		const connections = 40
		for _, p := range version1 {
			s := serve(t, bed, p, routes(nil))
			before := pprof.Lookup("goroutine").Count()
			for range connections {
				s.dial(get("/")).wantBody("ok")
			}
			testbed.Until(t, "the goroutines have gone", func() bool { return pprof.Lookup("goroutine").Count() <= before+1 })
		}
	})
}

func TestAFaultyHandlerCostsOnlyItsOwnConnection(t *testing.T) {
	faults := []struct {
		handler http.HandlerFunc
		log     string
	}{
		{does(panics(http.ErrAbortHandler)), ""},
		{does(panics("at once")), "at once"},
		{does(text("a"), flush, panics("midway")), "midway"},
		{does(set("Content-Length", "5"), text("abc")), "wrote 3 bytes, but its Content-Length is 5"},
	}
	everywhere(t, version1, func(t *testing.T, bed *testbed.Bed, p protocol) {
		for _, fault := range faults {
			s := serve(t, bed, p, routes(map[string]http.HandlerFunc{"/fault": fault.handler}))
			bystander := s.dial("")
			// A reply to HTTP/1.0 may end with the connection, so only a reset shows that it is cut short.
			for _, request := range []string{get("/fault"), "GET /fault HTTP/1.0\r\n\r\n"} {
				reply, err := http.ReadResponse(s.dial(request).in, nil)
				if err == nil {
					_, err = io.ReadAll(reply.Body)
					reply.Body.Close()
				}
				assert.Error(t, err, "%q to %q", fault.log, request)
			}
			bystander.send(get("/"))
			bystander.wantBody("ok")
			if fault.log == "" {
				assert.Empty(t, bed.Log.Lines())
			}
			testbed.Until(t, "the log has "+fault.log, func() bool { return strings.Contains(bed.Log.String(), fault.log) })
		}
	})
}

func TestWhatAHandlerLeavesBehindCannotReachALaterRequest(t *testing.T) {
	everywhere(t, protocols, func(t *testing.T, bed *testbed.Bed, p protocol) {
		type leftover struct {
			w http.ResponseWriter
			r *http.Request
		}
		left := make(chan leftover, 1)
		s := serve(t, bed, p, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/first" {
				left <- leftover{w, r}
				return
			}
			old := <-left
			old.w.WriteHeader(http.StatusTeapot)
			_, err := io.WriteString(old.w, "late")
			assert.ErrorContains(t, err, "after its handler had returned")
			_, err = old.w.(io.ReaderFrom).ReadFrom(strings.NewReader("late"))
			assert.Error(t, err)
			assert.Error(t, http.NewResponseController(old.w).Flush())
			_, _, err = http.NewResponseController(old.w).Hijack()
			assert.Error(t, err)
			_, err = old.r.Body.Read(make([]byte, 1))
			assert.ErrorIs(t, err, http.ErrBodyReadAfterClose)
			old.r.Body.Close()
			_, _ = io.Copy(w, r.Body)
		}))
		for range 20 {
			assert.Empty(t, readAll(t, s.open(http.MethodPost, "/first", strings.NewReader("first")).Body))
			reply := s.open(http.MethodPost, "/second", strings.NewReader("second"))
			assert.Equal(t, http.StatusOK, reply.StatusCode)
			assert.Equal(t, "second", readAll(t, reply.Body))
		}
	})
}

func TestRequestsThatShareMemoryInTurnDoNotMix(t *testing.T) {
	everywhere(t, protocols, func(t *testing.T, bed *testbed.Bed, p protocol) {
		s := serve(t, bed, p, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Path", r.URL.Path)
			if r.Method == http.MethodPost { // a reader that the handler leaves behind
				go func() { _, _ = io.Copy(io.Discard, r.Body) }()
			}
			fmt.Fprint(w, r.URL.RawQuery)
		}))
		assert.Equal(t, "first", s.get("/?first"))
		var clients sync.WaitGroup
		for client := range 8 {
			clients.Go(func() {
				for i := range 25 {
					mark, method := fmt.Sprint(client, "-", i), []string{http.MethodPut, http.MethodPost}[i%2]
					reply := s.open(method, "/"+mark+"?"+mark, strings.NewReader(mark))
					assert.Equal(t, "/"+mark+mark, reply.Header.Get("Path")+readAll(t, reply.Body))
				}
			})
		}
		clients.Wait()
	})
}

func TestAHeaderValueStaysText(t *testing.T) {
	everywhere(t, protocols, func(t *testing.T, bed *testbed.Bed, p protocol) {
		s := serve(t, bed, p, does(set("A", " 1\r\nInjected: 2 "), set("B", "\x00"), text("ok")))
		header := s.open(http.MethodGet, "/", nil).Header
		assert.Equal(t, "1  Injected: 2", header.Get("A"))
		assert.NotContains(t, header, "Injected")
		assert.NotContains(t, header, "B")
	})
}
