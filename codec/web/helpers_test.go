package web_test

import (
	"bufio"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func open(t *testing.T, h web.Handler) *enginetest.Channel {
	return enginetest.New(t, http1.Server(h, nil))
}

// request makes a head from a line such as "GET /" and fields.
func request(line string, fields ...string) string {
	return strings.Join(append([]string{line + " HTTP/1.1", "Host: h"}, fields...), "\r\n") + "\r\n\r\n"
}

func upload(length int) string { return request("PUT /", "Content-Length: "+strconv.Itoa(length)) }

var chunkedUpload = request("PUT /", "Transfer-Encoding: chunked")

// An answer is a response as package net/http reads it.
type answer struct {
	*http.Response
	body, log string
	err       error // of reading the body
}

// ask sends pieces of one request, and waits until its reply has ended.
func ask(t *testing.T, h web.Handler, pieces ...string) (a answer) {
	t.Helper()
	c := open(t, h)
	defer c.Finish()
	c.Feed(pieces...)
	c.EndInput()
	c.Await(c.Closed)
	method, _, _ := strings.Cut(pieces[0], " ")
	var err error
	a.Response, err = http.ReadResponse(bufio.NewReader(strings.NewReader(c.Written())), &http.Request{Method: method})
	require.NoError(t, err)
	body, err := io.ReadAll(a.Body)
	a.body, a.err, a.log = string(body), err, c.Log()
	return a
}

// bothWays runs test for handlers on the loop and for handlers off it, which must behave alike.
func bothWays(t *testing.T, test func(t *testing.T, place func(web.Handler) web.Handler)) {
	t.Run("loop", func(t *testing.T) { test(t, func(h web.Handler) web.Handler { return h }) })
	t.Run("goroutine", func(t *testing.T) { test(t, web.Offload) })
}

// replying makes a handler of a function that needs no request.
func replying(f func(w *web.Reply) error) web.Handler {
	return func(w *web.Reply, _ *web.Request) error { return f(w) }
}
