package http1_test

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func hello(w *web.Reply, _ *web.Request) error {
	w.SetHeader("Content-Type", "text/plain")
	return w.Text(200, "Hello, World!")
}

const helloReply = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!"

func echo(w *web.Reply, r *web.Request) error {
	w.SetLength(r.ContentLength)
	return r.OnBody(w.WriteBuf, nil)
}

// describe answers with all that the server made of a request.
func describe(w *web.Reply, r *web.Request) error {
	var body []byte
	return r.OnBody(func(b *bufpool.Buf) error {
		body = append(body, b.Bytes()...)
		return nil
	}, func(err error) error {
		if err != nil {
			return err
		}
		return w.Send(200, "", fmt.Appendf(nil, "%s %s %s %s %v %s %q %s", r.Method, r.Host, r.Path, r.RawQuery, r.Version, r.Header, body, r.Trailer))
	})
}

func head(method, target, fields string) string {
	return method + " " + target + " HTTP/1.1\r\nHost: h\r\n" + fields + "\r\n"
}

func get(target string) string { return head("GET", target, "") }

func postHead(target string, length int) string {
	return head("POST", target, "Content-Length: "+strconv.Itoa(length)+"\r\n")
}

func post(target, body string) string { return postHead(target, len(body)) + body }

var chunkedHead = head("POST", "/", "Transfer-Encoding: chunked\r\n")

func reply(body string) string {
	return "HTTP/1.1 200 OK\r\nContent-Length: " + strconv.Itoa(len(body)) + "\r\n\r\n" + body
}

var (
	dateField  = regexp.MustCompile(`Date: \w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT\r\n`)
	statusLine = regexp.MustCompile(`HTTP/1\.1 (\d{3}) [A-Za-z -]*\r\n`)
)

// A conn is a server on a test channel.
type conn struct{ *enginetest.Channel }

func serve(t testing.TB, h web.Handler, limits *web.Limits) conn {
	return conn{enginetest.New(t, http1.Server(h, limits))}
}

// output returns what the server has sent since the last call, without the dates.
func (c conn) output() string { return dateField.ReplaceAllString(c.Written(), "") }

func (c conn) ask(pieces ...string) string {
	c.Feed(pieces...)
	return c.output()
}

func statuses(output string) (all []int) {
	for _, line := range statusLine.FindAllStringSubmatch(output, -1) {
		status, _ := strconv.Atoi(line[1])
		all = append(all, status)
	}
	return all
}
