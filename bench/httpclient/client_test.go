// Package httpclient compares HTTP clients by the CPU time that they spend on a request to examples/web.
//
//	go -C bench test -bench . -cpu 1 ./httpclient
package httpclient

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/whorl-engine/whorl/bench/internal/proc"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

const connections = 64

func BenchmarkClient(b *testing.B) {
	addr := startServer(b)
	run := func(name string, client func(b *testing.B, left *atomic.Int64)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var left atomic.Int64
			left.Store(int64(b.N))
			before, err := proc.CPUTime(os.Getpid())
			require.NoError(b, err)
			client(b, &left)
			after, err := proc.CPUTime(os.Getpid())
			require.NoError(b, err)
			b.ReportMetric(float64(after-before)/float64(b.N), "cpu-ns/req")
		})
	}

	run("whorl", func(b *testing.B, left *atomic.Int64) {
		request := new(http1.Request)
		next := func(c *engine.Context) error {
			if left.Add(-1) < 0 {
				return c.Close()
			}
			return c.Write(request)
		}
		onEnd := engine.OnRead(func(c *engine.Context, msg any) error {
			if _, ok := msg.(*http1.End); ok {
				return next(c)
			}
			return nil
		})
		for _, ch := range dial(b, addr, engine.OnOpen(next), onEnd) {
			_, err := ch.Closed().Wait(b.Context())
			require.NoError(b, err)
		}
	})
	run("whorl-Do", func(b *testing.B, left *atomic.Int64) {
		channels := dial(b, addr)
		inParallel(b, left, func(i int) error {
			_, err := http1.Do(channels[i], new(http1.Request), 1<<10).Wait(b.Context())
			return err
		})
	})
	run("fasthttp", func(b *testing.B, left *atomic.Int64) {
		client, url := &fasthttp.HostClient{Addr: addr}, "http://"+addr+"/"
		defer client.CloseIdleConnections()
		inParallel(b, left, func(int) error {
			request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
			defer fasthttp.ReleaseRequest(request)
			defer fasthttp.ReleaseResponse(response)
			request.SetRequestURI(url)
			return client.Do(request, response)
		})
	})
	run("net/http", func(b *testing.B, left *atomic.Int64) {
		client, url := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}, "http://"+addr+"/"
		defer client.CloseIdleConnections()
		inParallel(b, left, func(int) error {
			response, err := client.Get(url)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			return err
		})
	})
}

// startServer runs the server on one CPU, and moves this process to another if there is one.
func startServer(b *testing.B) (addr string) {
	exe := filepath.Join(b.TempDir(), "web")
	out, err := exec.Command("go", "-C", "../..", "build", "-o", exe, "./examples/web").CombinedOutput()
	require.NoError(b, err, "%s", out)
	cpus, err := proc.Allowed()
	require.NoError(b, err)
	server, err := proc.Start(cpus[:1], nil, exe, "-addr", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(server.Kill)
	require.NoError(b, cpus[len(cpus)-1:].ConfineSelf())
	ready := regexp.MustCompile(`listening on (\S+) `)
	require.Eventually(b, func() bool { return ready.MatchString(server.Output()) }, testbed.Patience, time.Millisecond)
	return ready.FindStringSubmatch(server.Output())[1]
}

func dial(b *testing.B, addr string, handlers ...engine.Handler) (channels []*engine.Channel) {
	g, err := engine.NewGroup(engine.Config{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, g.Shutdown(context.Background())) })
	for range connections {
		channels = append(channels, testbed.Await(b, g.Dial(b.Context(), "tcp", addr, func(p *engine.Pipeline) {
			p.AddLast(http1.Client(nil))
			p.AddLast(handlers...)
		}, nil)))
	}
	return channels
}

func inParallel(b *testing.B, left *atomic.Int64, request func(connection int) error) {
	var all errgroup.Group
	for i := range connections {
		all.Go(func() (err error) {
			for err == nil && left.Add(-1) >= 0 {
				err = request(i)
			}
			return err
		})
	}
	require.NoError(b, all.Wait())
}
