// Package testbed runs tests on real groups, over each backend and transport, and checks that they
// leave nothing behind. Tests that use it must not be parallel, since leaks are counted by process.
package testbed

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/ringtest"
)

// Patience bounds every wait. It only matters when a test is about to fail.
const Patience = 20 * time.Second

// A Bed is one test's backend and network.
type Bed struct {
	T       testing.TB
	Backend engine.Backend
	Network string
	// Log has what the bed's groups have logged.
	Log *Log
}

// Kernel runs test over TCP on io_uring and on epoll.
func Kernel(t *testing.T, test func(*testing.T, *Bed)) { run(t, test, "uring/tcp", "epoll/tcp") }

// Backends runs test over TCP on every backend.
func Backends(t *testing.T, test func(*testing.T, *Bed)) {
	run(t, test, "uring/tcp", "epoll/tcp", "blocking/tcp")
}

// Transports runs test on every stream transport. Its clients must be channels too: see [Bed.Connect].
func Transports(t *testing.T, test func(*testing.T, *Bed)) {
	run(t, test, "uring/tcp", "epoll/tcp", "blocking/tcp", "uring/unix", "epoll/unix", "blocking/unix", "epoll/local", "blocking/local")
}

func run(t *testing.T, test func(*testing.T, *Bed), cases ...string) {
	for _, name := range cases {
		backend, network, _ := strings.Cut(name, "/")
		t.Run(backend+"-"+network, func(t *testing.T) { test(t, New(t, engine.Backend(backend), network)) })
	}
}

// New returns a bed. When the test ends, descriptors, goroutines and, in a debug build, buffers must
// be back at their counts of now.
func New(t testing.TB, backend engine.Backend, network string) *Bed {
	if backend == engine.Uring {
		ringtest.Require(t)
	}
	if backend == engine.Epoll && runtime.GOOS != "linux" {
		t.Skip("epoll needs Linux")
	}
	startNetpoller()
	descriptors, buffers, goroutines := Descriptors(), len(bufpool.Leaks()), goleak.IgnoreCurrent()
	t.Cleanup(func() {
		assert.NoError(t, goleak.Find(goroutines))
		for start := time.Now(); Descriptors() > descriptors && time.Since(start) < Patience/10; {
			time.Sleep(time.Millisecond) // a file that was served stays open for a moment
		}
		assert.LessOrEqual(t, Descriptors(), descriptors, "descriptors")
		if leaks := bufpool.Leaks(); len(leaks) > buffers {
			t.Errorf("%d buffers leaked; one of those held was taken at\n%s", len(leaks)-buffers, leaks[0].Stack)
		}
	})
	return &Bed{T: t, Backend: backend, Network: network, Log: new(Log)}
}

// startNetpoller has the runtime open its own descriptors before they could count as a leak.
var startNetpoller = sync.OnceFunc(func() {
	if l, err := net.Listen("tcp", "127.0.0.1:0"); err == nil {
		_ = l.Close()
	}
})

// Descriptors counts the process's open descriptors, or returns 0 on a system without /proc.
func Descriptors() int {
	open, _ := os.ReadDir("/proc/self/fd")
	return len(open)
}

// Group starts a group on the bed's backend, with one loop unless config says otherwise. What is
// left of it at the end of the test is aborted.
func (b *Bed) Group(config engine.Config) *engine.Group {
	config.Backend, config.Loops = b.Backend, max(config.Loops, 1)
	config.Unpinned = config.CPUs == nil // test processes run side by side, and would all choose alike
	config.Logger = slog.New(slog.NewTextHandler(b.Log, nil))
	g, err := engine.NewGroup(config)
	require.NoError(b.T, err)
	b.T.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = g.Shutdown(now)
		Await(b.T, g.Stopped())
	})
	return g
}

// Address returns a fresh address to listen on.
func (b *Bed) Address() string {
	switch b.Network {
	case "local":
		return ""
	case "unix":
		dir, err := os.MkdirTemp("", "whorl") // short, since a socket's path is limited
		require.NoError(b.T, err)
		b.T.Cleanup(func() { _ = os.RemoveAll(dir) })
		return filepath.Join(dir, "s")
	}
	return "127.0.0.1:0"
}

// Listen serves a fresh address on g.
func (b *Bed) Listen(g *engine.Group, init engine.Init, config *engine.ListenConfig) *engine.Listener {
	listener, err := g.Listen(b.Network, b.Address(), init, config)
	require.NoError(b.T, err)
	return listener
}

// Serve is Listen on a new group with the default settings.
func (b *Bed) Serve(init engine.Init) *engine.Listener {
	return b.Listen(b.Group(engine.Config{}), init, nil)
}

// Dial connects with package net. The connection has a deadline, and is closed when the test ends.
func (b *Bed) Dial(to *engine.Listener) net.Conn {
	conn, err := net.Dial(to.Addr().Network(), to.Addr().String())
	require.NoError(b.T, err)
	require.NoError(b.T, conn.SetDeadline(time.Now().Add(Patience)))
	b.T.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Connect dials from g.
func (b *Bed) Connect(g *engine.Group, to *engine.Listener, init engine.Init) *engine.Channel {
	return Await(b.T, g.Dial(context.Background(), to.Addr().Network(), to.Addr().String(), init, nil))
}

// Handlers returns an Init that adds handlers with no state.
func Handlers(handlers ...engine.Handler) engine.Init {
	return func(p *engine.Pipeline) { p.AddLast(handlers...) }
}

// Echo writes back every message.
var Echo = engine.OnRead(func(c *engine.Context, msg any) error { return c.Write(msg) })

// Outcome waits for a future, which may fail.
func Outcome[T any](t testing.TB, f *engine.Future[T]) (T, error) {
	t.Helper()
	Receive(t, f.Done())
	return f.Wait(context.Background())
}

// Await waits for a future, which must succeed.
func Await[T any](t testing.TB, f *engine.Future[T]) T {
	t.Helper()
	value, err := Outcome(t, f)
	require.NoError(t, err)
	return value
}

// Receive waits for a value.
func Receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

// A Log collects log lines.
type Log struct {
	mu    sync.Mutex
	lines []string
}

func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

// Lines returns the lines so far.
func (l *Log) Lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

func (l *Log) String() string { return strings.Join(l.Lines(), "") }
