package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/load"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

// wrk drives a row with the program of that name. The row's size is that of the body, if there is one, and
// otherwise that of the request, which a cookie fills up.
type wrk struct {
	fields           string // header lines
	depth            int    // requests in each write; 0 means 1
	secure           bool
	upload, download bool
	call             *call // in place of the usual request
}

// A call is a request's method and target, its body, and the body of its reply.
type call struct{ line, body, reply string }

// wrkScript sends the bytes in a file, and reports in a form that is exact.
const wrkScript = `
function init(args) local f = assert(io.open(args[1], "rb")); bytes = f:read("*a"); f:close() end
function request() return bytes end
function done(s, latency)
	local e = s.errors
	io.write(string.format("result %d %d %d %d\n", s.requests, e.connect + e.read + e.write + e.status + e.timeout,
		latency:percentile(50), latency:percentile(99)))
end
`

// Each run of wrk opens its own connections, so it has to be long enough for them not to count.
const (
	shortestRun       = 200 * time.Millisecond
	shortestSecureRun = 1500 * time.Millisecond
)

func (w wrk) drive(ctx context.Context, t *turn) error {
	program, err := findClient("wrk", "wrk")
	if err != nil {
		return err
	}
	request, want := w.exchange(t.server.addr, t.match.load.Size)
	if err := w.check(ctx, t.server.addr, request, want); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "wrk")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	script, requests := filepath.Join(dir, "script.lua"), filepath.Join(dir, "requests")
	if err := errors.Join(os.WriteFile(script, []byte(wrkScript), 0o600),
		os.WriteFile(requests, bytes.Repeat(request, max(w.depth, 1)), 0o600)); err != nil {
		return err
	}
	url, shortest := w.origin(t.server.addr)
	var busy float64
	spec, warm := t.match.load, false
	err = t.measure(ctx, func(d time.Duration) (n int64, err error) {
		if !warm {
			if warm = true; d < shortest/2 {
				return 0, nil // the connections would not be open in time
			}
		}
		d = max(d, shortest)
		// wrk counts in whole seconds, but stops and reports when it is interrupted.
		run, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		cmd := exec.CommandContext(run, program, "-t", strconv.Itoa(spec.Threads), "-c", strconv.Itoa(spec.Conns),
			"-d", strconv.Itoa(int(d.Seconds())+2), "--timeout", "10", "-s", script, url, "--", requests)
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		began := time.Now()
		out, err := cmd.CombinedOutput()
		_, report, _ := strings.Cut(string(out), "result ")
		var failures, p50, p99 int64
		if _, bad := fmt.Sscan(report, &n, &failures, &p50, &p99); bad != nil || failures > 0 || n == 0 {
			return 0, errors.Join(fmt.Errorf("wrk failed:\n%s", out), err)
		}
		if w.depth <= 1 { // it times only the last of a batch
			t.figures[result.P50], t.figures[result.P99] = 1e3*float64(p50), 1e3*float64(p99)
		}
		busy = cpusUsed(cmd, time.Since(began))
		return n, nil
	})
	t.figures[result.ClientBusy] = busy / float64(spec.Threads)
	return err
}

// origin returns the server's URL, and the shortest run that is worth timing there.
func (w wrk) origin(addr string) (url string, shortest time.Duration) {
	if w.secure {
		return "https://" + addr, shortestSecureRun
	}
	return "http://" + addr, shortestRun
}

// exchange returns a request and the body of its reply.
func (w wrk) exchange(host string, size int) (request, want []byte) {
	rest := " HTTP/1.1\r\nHost: " + host + "\r\n" + w.fields
	switch {
	case w.call != nil:
		return fmt.Appendf(nil, "%s%sContent-Length: %d\r\n\r\n%s", w.call.line, rest, len(w.call.body), w.call.body), []byte(w.call.reply)
	case w.download:
		return []byte("GET " + servedFile + rest + "\r\n"), filler(size)
	case w.upload:
		return fmt.Appendf(nil, "POST /echo%sContent-Length: %d\r\n\r\n%s", rest, size, filler(size)), filler(size)
	}
	head := "GET /" + rest
	if missing := size - len(head) - len("Cookie: a=\r\n\r\n"); missing >= 0 {
		head += "Cookie: a=" + string(filler(missing)) + "\r\n"
	}
	return []byte(head + "\r\n"), []byte(greeting)
}

// check makes the request once, because wrk looks at no more of a reply than its framing and its status.
func (w wrk) check(ctx context.Context, addr string, request, want []byte) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	stream := conn
	if w.secure {
		stream = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13})
	}
	go func() { _, _ = stream.Write(request) }() // a failure shows in the reply
	reply, err := http.ReadResponse(bufio.NewReader(stream), nil)
	if err != nil {
		return err
	}
	return checkReply(reply, want)
}

func checkReply(reply *http.Response, want []byte) error {
	body, err := io.ReadAll(reply.Body)
	if err == nil && (reply.StatusCode != http.StatusOK || !bytes.Equal(body, want) || reply.Header.Get("Date") == "") {
		err = fmt.Errorf("%w: status %d, header %v, %d bytes of body", load.ErrWrongBytes, reply.StatusCode, reply.Header, len(body))
	}
	return err
}
