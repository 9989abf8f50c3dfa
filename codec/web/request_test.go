package web_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestACloneOutlivesItsRequest(t *testing.T) {
	var r *web.Request
	ask(t, web.Gather(9, func(_ *web.Reply, borrowed *web.Request) error {
		r = borrowed.Clone()
		return nil
	}), request("PUT /a%2Fb?x=%zz&x=a+%26&empty&k%31=v", "A: 1, B ", "a:", "Content-Length: 2")+"ab")

	assert.Equal(t, "PUT h /a/b ab", fmt.Sprintf("%s %s %s %s", r.Method, r.Host, r.Path, r.Body))
	assert.Equal(t, [][]byte{[]byte("a &"), {}, []byte("v"), nil}, [][]byte{r.Query("x"), r.Query("empty"), r.Query("k1"), r.Query("none")})
	assert.Equal(t, [][]byte{[]byte("1, B"), {}}, slices.Collect(r.Header.Values("A")))
	assert.True(t, r.Header.HasToken("a", "b"))
	assert.False(t, r.Header.HasToken("a", "c"))
	assert.Nil(t, r.Header.Get("B"))
}

func TestGather(t *testing.T) {
	sum := web.Gather(7, func(w *web.Reply, r *web.Request) error {
		var terms []int
		if err := r.JSON(&terms); err != nil {
			return err
		}
		return w.Text(200, fmt.Sprintf("%v %s %s", terms, r.Header.Get("Host"), r.Trailer))
	})
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		for _, test := range []struct {
			pieces []string
			status int
			body   string
		}{
			{[]string{upload(7) + "[1,2,3]"}, 200, "[1 2 3] h []"},
			{[]string{upload(7), "[1,", "2,3]"}, 200, "[1 2 3] h []"},
			{[]string{chunkedUpload + "3\r\n[1,\r\n", "4\r\n2,3]\r\n0\r\nT: v\r\n\r\n"}, 200, "[1 2 3] h [{T v}]"},
			{[]string{upload(0)}, 400, "invalid JSON"},
			{[]string{upload(8) + "[1,2,34]"}, 413, "larger than 7"},
			{[]string{chunkedUpload + "3\r\n[1,\r\n", "5\r\n2,34]\r\n0\r\n\r\n"}, 413, "larger than 7"},
			{[]string{upload(7) + "[1]"}, 400, "incomplete"},
		} {
			a := ask(t, place(sum), test.pieces...)
			assert.Equal(t, test.status, a.StatusCode, test.pieces)
			assert.Contains(t, a.body, test.body)
			assert.Empty(t, a.log)
		}
	})
}

func TestWaitingForTheBodyOnTheLoopIsRefused(t *testing.T) {
	for _, h := range []web.Handler{
		func(_ *web.Reply, r *web.Request) error { _, err := io.ReadAll(r); return err },
		func(_ *web.Reply, r *web.Request) error { return r.JSON(new(int)) },
	} {
		assert.Contains(t, ask(t, h, upload(1)+"1").log, "Gather")
	}
}

func TestOnBodyAlwaysCallsEnd(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		for input, want := range map[string]string{
			upload(0): "<nil>", upload(1) + "a": "<nil>", upload(2) + "a": "incomplete", upload(1) + "!": "no shouting",
			chunkedUpload + "x\r\n": "malformed chunk",
		} {
			ends := make(chan error, 2)
			ask(t, place(func(_ *web.Reply, r *web.Request) error {
				return r.OnBody(func(b *bufpool.Buf) error {
					if b.String() == "!" {
						return web.Error(400, "no shouting")
					}
					return nil
				}, func(err error) error { ends <- err; return err })
			}), input)
			assert.Contains(t, fmt.Sprint(testbed.Receive(t, ends)), want)
			assert.Empty(t, ends)
		}
	})
}

func TestASlowReaderHoldsTheClientBack(t *testing.T) {
	const pieces, size = 64, 32 << 10
	start, got := make(chan struct{}), ""
	c := open(t, web.Offload(func(w *web.Reply, r *web.Request) error {
		<-start
		n, err := io.Copy(io.Discard, r)
		return w.Text(200, fmt.Sprint(n, err))
	}))
	c.Feed(upload(pieces * size))
	c.Feed(slices.Repeat([]string{strings.Repeat("x", size)}, pieces)...)
	assert.Greater(t, c.Unread(), pieces*size*3/4)
	c.Advance(time.Hour)
	close(start)
	c.Await(func() bool { got += c.Written(); return got != "" })
	assert.Contains(t, got, fmt.Sprint(pieces*size, nil))
}

func TestRoutes(t *testing.T) {
	routes := web.Routes{}
	for _, pattern := range []string{"/", "GET /u/{id}", "PUT /u/{id}", "GET /u/me", "/u/{id}/{rest...}", "/any", "POST /any", "GET /a b"} {
		routes[pattern] = func(w *web.Reply, r *web.Request) error {
			w.SetHeader("Route", fmt.Sprintf("%s|%s|%s", pattern, r.Param("id"), r.Param("rest")))
			return nil
		}
	}
	h := web.Route(routes)
	for line, want := range map[string]string{
		"DELETE /?q": "/||", "GET /u/7": "GET /u/{id}|7|", "HEAD /u/a%2Fb": "GET /u/{id}|a/b|", "GET /u/m%65": "GET /u/me||",
		"PUT /u/me": "PUT /u/{id}|me|", "GET /u/7/": "/u/{id}/{rest...}|7|", "GET /u/7/a/b%20": "/u/{id}/{rest...}|7|a/b",
		"POST /any": "POST /any||", "GET /any": "/any||", "GET /a%20b": "GET /a b||",
	} {
		assert.Equal(t, want, ask(t, h, request(line)).Header.Get("Route"), line)
	}
	for _, line := range []string{"GET /u", "GET /u/", "GET /any/", "GET //", "OPTIONS *"} {
		assert.Equal(t, 404, ask(t, h, request(line)).StatusCode, line)
	}
	a := ask(t, h, request("POST /u/me"))
	assert.Equal(t, "405 Method Not Allowed: GET, HEAD, PUT", a.Status+": "+a.Header.Get("Allow"))

	for _, pattern := range []string{"", "u", "GET", "/{}", "/{a...}/b", "/a{b}", "GET /u/{other}"} {
		assert.Panics(t, func() { web.Route(web.Routes{pattern: h, "GET /u/{id}": h}) }, pattern)
	}
}
