package web_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestHeaders(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		inner := place(replying(func(w *web.Reply) error {
			w.AddHeader("Ab", "1")
			w.AddHeader("A", "2")
			w.AddHeader("a", "3")
			w.SetHeader("A", " 4 ")
			w.AddHeader("A", "5")
			w.SetHeader("Transfer-Encoding", "gzip")
			w.SetHeader("date", "then")
			return w.JSON(201, []int{1})
		}))
		a := ask(t, func(w *web.Reply, r *web.Request) error {
			w.SetHeader("Outer", "0")
			return inner(w, r)
		}, request("GET /"))
		assert.Equal(t, http.Header{
			"Outer": {"0"}, "Ab": {"1"}, "A": {"4", "5"}, "Date": {"then"}, "Content-Type": {"application/json"}, "Content-Length": {"3"},
		}, a.Header)
		assert.Equal(t, "201 [1]", fmt.Sprint(a.StatusCode, " ", a.body))
	})
}

func TestFraming(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		for _, test := range []struct {
			status, size  int
			promise, want int64
		}{
			{200, 0, -1, 0}, {200, 4096, -1, 4096}, {200, 4097, -1, -1}, {299, 600_000, 600_000, 600_000}, {200, 600_000, -1, -1},
		} {
			body := testbed.Noise(test.size)
			a := ask(t, place(replying(func(w *web.Reply) error {
				w.SetStatus(test.status)
				w.SetLength(test.promise)
				_, _ = w.Write(body[:len(body)/100])
				_, err := w.WriteString(string(body[len(body)/100:]))
				return err
			})), request("GET /"))
			assert.Equal(t, test.want, a.ContentLength, test)
			assert.True(t, a.err == nil && a.body == string(body) && a.StatusCode == test.status, test)
		}
		a := ask(t, place(replying(func(w *web.Reply) error {
			w.AddTrailer("Sum", "1")
			return w.Text(200, "a")
		})), request("GET /"))
		assert.Equal(t, http.Header{"Sum": {"1"}}, a.Trailer)
	})
}

func TestOnlyTheFinalHeadFramesAReply(t *testing.T) {
	c := open(t, replying(func(w *web.Reply) error {
		var hints web.Header
		for _, name := range []string{"content-length", "transfer-encoding", "Kept"} {
			hints.Add(name, "1")
			w.AddTrailer(name, "1")
		}
		return w.Interim(103, hints)
	}))
	c.Feed(request("GET /"))
	assert.Regexp(t, `(?s)^HTTP/1.1 103 Early Hints\r\nKept: 1\r\n\r\n.*\r\n0\r\nKept: 1\r\n\r\n$`, c.Written())
}

func TestHEADOfAStreamClaimsNoLength(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		a := ask(t, place(replying(func(w *web.Reply) error {
			return w.Stream(func() (bool, error) {
				_, err := w.WriteString("part")
				return true, err
			})
		})), request("HEAD /"))
		assert.Equal(t, 200, a.StatusCode)
		assert.EqualValues(t, -1, a.ContentLength)
	})
}

func TestRepliesWithoutContent(t *testing.T) {
	for status, hasLength := range map[int]bool{204: false, 304: true} {
		c := open(t, replying(func(w *web.Reply) error { return w.Text(status, "dropped") }))
		c.Feed(request("GET /"))
		output := c.Written()
		assert.True(t, strings.HasSuffix(output, "\r\n\r\n"), output)
		assert.Equal(t, hasLength, strings.Contains(output, "Content-Length"), output)
	}
}

func TestMistakesGet500AndAreLoggedOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		for want, f := range map[string]func(w *web.Reply) error{
			"control character":   func(w *web.Reply) error { w.SetHeader("A", "b\r\nSecret: c"); return w.Text(200, "Secret") },
			"valid header name":   func(w *web.Reply) error { w.SetHeader("Secret: a\nB", "c"); return nil },
			"header T has":        func(w *web.Reply) error { w.AddTrailer("T", "\nSecret: c"); return nil },
			"header I has":        func(w *web.Reply) error { return w.Interim(103, web.Header{{Name: []byte("I"), Value: []byte("\n")}}) },
			"not a final status":  func(w *web.Reply) error { return w.Text(100, "Secret") },
			"not an interim":      func(w *web.Reply) error { return w.Interim(200, nil) },
			"valid Content-Len":   func(w *web.Reply) error { w.SetHeader("Content-Length", "-1"); return nil },
			"longer than its":     func(w *web.Reply) error { w.SetLength(1); return w.Text(200, "Secret") },
			"has 6 bytes":         func(w *web.Reply) error { w.SetLength(9); return w.Text(200, "Secret") },
			"after part of a":     func(w *web.Reply) error { _, _ = w.WriteString("Secret"); return w.Text(200, "") },
			"unsupported type":    func(w *web.Reply) error { return w.JSON(200, make(chan int)) },
			"database":            func(w *web.Reply) error { w.SetHeader("Secret", "a"); return fmt.Errorf("database Secret") },
			"panic: Secret":       func(*web.Reply) error { panic("Secret") },
			"is not a final stat": func(*web.Reply) error { return web.Error(0, "Secret") },
		} {
			a := ask(t, place(replying(f)), request("GET /path"))
			assert.Equal(t, 500, a.StatusCode, want)
			assert.NotContains(t, fmt.Sprint(a.Header, a.body), "Secret", want)
			assert.Equal(t, 1, strings.Count(a.log, "path=/path"), a.log)
			assert.Contains(t, a.log, want)
		}
	})
}

func TestGoexitGets500(t *testing.T) {
	a := ask(t, web.Offload(replying(func(*web.Reply) error { runtime.Goexit(); return nil })), request("GET /"))
	assert.Equal(t, 500, a.StatusCode)
}

func TestASecondReplyIsLogged(t *testing.T) {
	a := ask(t, replying(func(w *web.Reply) error {
		_ = w.Text(200, "first")
		return w.Text(500, "second")
	}), request("GET /"))
	assert.Equal(t, "first", a.body)
	assert.Contains(t, a.log, web.ErrEnded.Error())
}

func TestAStatusErrorKeepsTheHeaders(t *testing.T) {
	a := ask(t, replying(func(w *web.Reply) error {
		w.SetHeader("WWW-Authenticate", "Basic")
		w.SetHeader("Content-Encoding", "gzip")
		_, _ = w.WriteString("dropped")
		return fmt.Errorf("checking: %w", web.Error(401, "who?"))
	}), request("GET /"))
	assert.Equal(t, []string{"401 Unauthorized", "who?\n", "Basic", "", ""},
		[]string{a.Status, a.body, a.Header.Get("WWW-Authenticate"), a.Header.Get("Content-Encoding"), a.log})
}

func TestAFailureAfterTheHeadCutsTheReplyShort(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		for _, test := range []struct {
			length int64
			err    error
			logged bool
		}{{-1, assert.AnError, true}, {9, nil, true}, {-1, http.ErrAbortHandler, false}} {
			a := ask(t, place(replying(func(w *web.Reply) error {
				w.SetLength(test.length)
				_, _ = w.WriteString("part")
				_ = w.Flush()
				return test.err
			})), request("GET /"))
			assert.ErrorIs(t, a.err, io.ErrUnexpectedEOF)
			assert.Equal(t, test.logged, a.log != "", a.log)
		}
	})
}

func TestStreamKeepsPaceWithTheClient(t *testing.T) {
	const parts, size = 2000, 1000
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		var made atomic.Int64
		h := place(func(w *web.Reply, r *web.Request) error {
			w.SetLength(parts * size)
			return w.Stream(func() (bool, error) {
				_, err := w.WriteString(strings.Repeat(string(r.Path[1:]), size))
				return made.Add(1) < parts, err
			})
		})
		c, got := open(t, h), ""
		c.Stall()
		c.Feed(request("GET /x", "Connection: close"))
		c.Await(func() bool { return !c.Channel().Writable() })
		testbed.Resting(t)
		assert.Less(t, made.Load(), int64(parts/4))
		c.Resume()
		c.Await(func() bool { got += c.Written(); return c.Closed() })
		assert.True(t, strings.HasSuffix(got+c.Written(), "\r\n\r\n"+strings.Repeat("x", parts*size)))

		made.Store(0)
		assert.EqualValues(t, parts*size, ask(t, h, request("HEAD /x")).ContentLength)
		assert.EqualValues(t, 1, made.Load())
	})
}

func TestABlockedWriterLearnsThatTheClientLeft(t *testing.T) {
	failed := make(chan error)
	c := open(t, web.Offload(replying(func(w *web.Reply) error {
		_, err := w.Write(make([]byte, 4<<20))
		failed <- err
		return err
	})))
	c.Stall()
	c.Feed(request("GET /"))
	c.Await(func() bool { return !c.Channel().Writable() })
	c.Reset()
	assert.ErrorIs(t, testbed.Receive(t, failed), web.ErrClientLeft)
}

func TestDetachOutlivesTheHandler(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		a := ask(t, web.Gather(9, place(func(w *web.Reply, _ *web.Request) error {
			_, _ = w.WriteString("before ")
			w, r := w.Detach()
			r.Channel().Loop().Schedule(0, func() {
				_, _ = fmt.Fprintf(w, "%s %s %s", r.Path, r.Header.Get("content-length"), r.Body)
				assert.NoError(t, w.End())
			})
			return nil
		})), upload(2)+"ab")
		assert.Equal(t, "before / 2 ab", a.body)
	})
}

func TestTheContextEndsWithTheReply(t *testing.T) {
	bothWays(t, func(t *testing.T, place func(web.Handler) web.Handler) {
		done := make(chan (<-chan struct{}), 2)
		c := open(t, place(func(_ *web.Reply, r *web.Request) error {
			assert.NoError(t, r.Context().Err())
			done <- r.Context().Done()
			return nil
		}))
		for range 2 {
			c.Feed(request("GET /"))
			testbed.Receive(t, testbed.Receive(t, done))
		}
		require.False(t, c.Closed())
	})
}
