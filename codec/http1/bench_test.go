package http1_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/build"
)

var browserRequest = "GET /?utm=1 HTTP/1.1\r\nHost: example.com\r\nConnection: keep-alive\r\n" +
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0\r\n" +
	strings.Repeat("Sec-Fetch-Site: same-origin\r\nAccept-Language: en-US,en;q=0.9\r\n", 6) +
	"Cookie: session=" + strings.Repeat("x", 240) + "\r\n\r\n"

// direct calls run on the loop, with a function that feeds the handler under test. Its output is
// counted and dropped, and so are the messages that it passes on.
func direct(t testing.TB, h engine.Handler, run func(c *engine.Context, feed func([]byte))) (written int) {
	sink := engine.OnWrite(func(_ *engine.Context, b *bufpool.Buf) error {
		written += b.Len()
		return nil
	})
	drop := engine.OnRead(func(*engine.Context, any) error { return nil })
	var view bufpool.View
	enginetest.New(t, engine.Named("sink", sink), h, drop).Do(func(c *engine.Context) {
		first := c.Pipeline().Get("sink")
		run(c, func(input []byte) { first.FireRead(view.OfBytes(input)) })
	})
	return written
}

func BenchmarkServer(b *testing.B) {
	const depth = 16
	for name, request := range map[string]string{"bare": "GET / HTTP/1.1\r\nHost: 127.0.0.1:9000\r\n\r\n", "browser": browserRequest} {
		b.Run(name, func(b *testing.B) {
			input := []byte(strings.Repeat(request, depth))
			direct(b, http1.Server(web.Route(web.Routes{"/": hello, "/echo": echo}), nil), func(_ *engine.Context, feed func([]byte)) {
				b.ResetTimer()
				for range b.N / depth {
					feed(input)
				}
			})
		})
	}
}

func TestServerAllocations(t *testing.T) {
	if build.Checked {
		t.Skip("checked builds allocate")
	}
	routes := web.Route(web.Routes{
		"/": hello,
		"GET /users/{id}": func(w *web.Reply, r *web.Request) error {
			w.SetHeader("Cache-Control", "no-store")
			_, _ = w.Write(r.Param("id"))
			_, err := w.Write(r.Query("q"))
			return err
		},
		"POST /gather": web.Gather(100, func(w *web.Reply, r *web.Request) error { return w.Send(200, "a/b", r.Body) }),
	})
	for name, request := range map[string]string{
		"bare":      get("/"),
		"browser":   browserRequest,
		"pipelined": strings.Repeat(get("/"), 16),
		"routed":    get("/users/7?q=1"),
		"gathered":  post("/gather", "hello"),
	} {
		input := []byte(request)
		written := direct(t, http1.Server(routes, nil), func(_ *engine.Context, feed func([]byte)) {
			assert.Zero(t, testing.AllocsPerRun(100, func() { feed(input) }), name)
		})
		assert.Greater(t, written, 100*len("HTTP/1.1 200 OK"), name)
	}
}

func TestClientAllocations(t *testing.T) {
	if build.Checked {
		t.Skip("checked builds allocate")
	}
	request, response := &http1.Request{Target: "/a"}, []byte("HTTP/1.1 200 OK\r\nContent-ContentLength: 2\r\n\r\nhi")
	request.Header.Add("Accept", "*/*")
	direct(t, http1.Client(nil), func(c *engine.Context, feed func([]byte)) {
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			assert.NoError(t, c.Write(request))
			feed(response)
		}))
	})
}
