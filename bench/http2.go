package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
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

const greeting = "Hello, World!"

var (
	multiplexed = load.Spec{Conns: 32, Size: len(greeting)}
	bulkStreams = load.Spec{Conns: 4, Size: 1 << 20}

	nginxH2   = nginx("http2")
	netHTTPH2 = netHTTP.with([]string{"-h2"})
)

// The size of these rows is that of a body.
var http2Rows = []row{
	{name: "h2", about: "by h2load, 32 streams on each", load: multiplexed, drive: h2load{streams: 32}.drive, target: 6,
		ours: example("web"), peers: of(nginxH2), others: of(netHTTPH2)},
	{name: "h2-tls", about: "by h2load, TLS 1.3", load: multiplexed, files: writeCertificate, sideshow: true,
		drive: h2load{32, wrk{secure: true}}.drive,
		ours:  example("web", tlsFlags...), peers: of(nginx("ssl http2"))},
	{name: "h2-single", about: "by h2load, one stream at a time", load: load.Spec{Conns: 256, Size: len(greeting)}, sideshow: true,
		drive: h2load{streams: 1}.drive,
		ours:  example("web"), peers: of(nginxH2)},
	{name: "h2-browser", about: "by h2load, with a browser's header", load: multiplexed, sideshow: true,
		drive: h2load{32, wrk{fields: browserFields}}.drive,
		ours:  example("web"), peers: of(nginxH2)},
	{name: "h2-file", about: "a file, by h2load", load: bulkStreams, files: writeServedFile, sideshow: true,
		drive: h2load{4, wrk{download: true}}.drive,
		ours:  example("web", fileFlags...), peers: of(nginxH2)},
	{name: "h2-upload", about: "echoed, by h2load", load: bulkStreams, sideshow: true,
		drive: h2load{4, wrk{upload: true}}.drive,
		ours:  example("web"), peers: of(netHTTPH2)},
	{name: "h2-stdhttp", about: "an http.Handler, by h2load", load: multiplexed, sideshow: true,
		drive: h2load{streams: 32}.drive, target: 2,
		ours: example("stdhttp"), peers: of(netHTTPH2)},
}

// h2load drives a row with the program of that name, which asks for the same things as wrk.
type h2load struct {
	streams int // on each connection
	asks    wrk
}

func (h h2load) drive(ctx context.Context, t *turn) error {
	program, err := findClient("h2load", "h2load")
	if err != nil {
		return err
	}
	spec := t.match.load
	args := []string{"-t", strconv.Itoa(spec.Threads), "-c", strconv.Itoa(spec.Conns), "-m", strconv.Itoa(h.streams)}
	for line := range strings.Lines(h.asks.fields) {
		if !strings.HasPrefix(line, "Connection:") {
			args = append(args, "-H", strings.TrimSpace(line))
		}
	}
	url, shortest := h.asks.origin(t.server.addr)
	path, body, want := "/", []byte(nil), []byte(greeting)
	switch {
	case h.asks.download:
		path, want = servedFile, filler(spec.Size)
	case h.asks.upload:
		dir, err := os.MkdirTemp("", "h2load")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		path, body, want = "/echo", filler(spec.Size), filler(spec.Size)
		args = append(args, "-d", filepath.Join(dir, "body"))
		if err := os.WriteFile(args[len(args)-1], body, 0o600); err != nil {
			return err
		}
	}
	if err := checkHTTP2(ctx, url+path, body, want); err != nil {
		return err
	}
	// A run that is bounded by time would leave a full set of streams served but not counted.
	var busy, rate float64
	least := time.Duration(0) // the warm-up is as short as it likes
	err = t.measure(ctx, func(d time.Duration) (total int64, err error) {
		d, least = max(d, least), shortest
		for left := d; left > d/4 || total == 0; {
			n := max(int64(rate*left.Seconds()), int64(2*spec.Conns*h.streams))
			cmd := exec.CommandContext(ctx, program, append(args, "-n", fmt.Sprint(n), url+path)...)
			began := time.Now()
			out, err := cmd.CombinedOutput()
			if err != nil || !bytes.Contains(out, fmt.Appendf(nil, "%d succeeded, 0 failed, 0 errored, 0 timeout\nstatus codes: %[1]d 2xx", n)) {
				return 0, errors.Join(fmt.Errorf("h2load failed:\n%s", out), err)
			}
			took := time.Since(began)
			busy = cpusUsed(cmd, took)
			total, left, rate = total+n, left-took, float64(n)/took.Seconds()
		}
		return total, nil
	})
	t.figures[result.ClientBusy] = busy / float64(spec.Threads)
	return err
}

// checkHTTP2 makes the request once, because h2load does not look at a reply's body.
func checkHTTP2(ctx context.Context, url string, body, want []byte) error {
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13}}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	return checkReply(reply, want)
}
