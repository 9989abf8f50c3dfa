package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestReusePortOpensASocketForEachLoop(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		g, loops := b.Group(engine.Config{Loops: 2}), make(chan *engine.Loop, 2)
		ln := b.Listen(g, func(p *engine.Pipeline) { loops <- p.Channel().Loop() }, &engine.ListenConfig{
			ReusePort: true,
			Screen: testbed.Handlers(engine.OnRead(func(c *engine.Context, in *engine.Incoming) error {
				loops <- c.Channel().Loop()
				c.FireRead(in)
				return nil
			})),
		})
		require.Len(t, ln.Channels(), 2)
		used := map[*engine.Loop]bool{}
		for range 40 {
			b.Dial(ln)
			accepting := testbed.Receive(t, loops)
			assert.Same(t, accepting, testbed.Receive(t, loops))
			used[accepting] = true
		}
		assert.Len(t, used, 2)
		for _, l := range g.Loops() {
			runOn(t, l, func() {
				brief, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				_, err := ln.Closed().Wait(brief)
				assert.ErrorIs(t, err, engine.ErrDeadlock)
			})
		}
		testbed.Await(t, ln.Close())
	})
}

func TestSocketOptionsAndTheirHookReachBothEnds(t *testing.T) {
	report := func(j journal) engine.Init {
		return testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			return c.Control(func(fd uintptr) error {
				get := func(level, option int) int {
					value, err := unix.GetsockoptInt(int(fd), level, option)
					assert.NoError(t, err)
					return value
				}
				j.note("no delay %d, keep alive %d after %d", get(unix.IPPROTO_TCP, unix.TCP_NODELAY),
					get(unix.SOL_SOCKET, unix.SO_KEEPALIVE), get(unix.IPPROTO_TCP, unix.TCP_KEEPIDLE))
				if ttl := get(unix.IPPROTO_IP, unix.IP_TTL); ttl == 7 { // the kernel doubles the sizes
					j.note("buffers %d and %d", get(unix.SOL_SOCKET, unix.SO_SNDBUF)/2, get(unix.SOL_SOCKET, unix.SO_RCVBUF)/2)
				}
				return nil
			})
		}))
	}
	chosen := engine.SocketOptions{
		Nagle: true, KeepAlive: net.KeepAliveConfig{Enable: true, Idle: time.Minute}, SendBuffer: 10000, ReceiveBuffer: 20000,
		Control: func(fd uintptr) error { return unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TTL, 7) },
	}
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		check := func(options engine.SocketOptions, want ...string) {
			server, client := newJournal(), newJournal()
			ln := b.Listen(g, report(server), &engine.ListenConfig{Socket: options})
			testbed.Await(t, g.Dial(context.Background(), "tcp", ln.Addr().String(), report(client), &engine.DialConfig{Socket: options}))
			server.want(t, want...)
			client.want(t, want...)
		}
		check(engine.SocketOptions{}, "no delay 1, keep alive 1 after 15")
		check(chosen, "no delay 0, keep alive 1 after 60", "buffers 10000 and 20000")

		failing := engine.SocketOptions{Control: func(uintptr) error { return io.EOF }}
		_, err := g.Listen("tcp", b.Address(), testbed.Handlers(), &engine.ListenConfig{Socket: failing})
		assert.ErrorIs(t, err, io.EOF)
		to := b.Listen(g, testbed.Handlers(), nil).Addr().String()
		assert.ErrorIs(t, failureOf(t, g.Dial(context.Background(), "tcp", to, nil, &engine.DialConfig{Socket: failing})), io.EOF)
	})
}

func TestUnixAbstractNameAndPeerCredentials(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g, j := b.Group(engine.Config{}), newJournal()
		init := testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			peer, err := c.PeerCredentials()
			j.note("%v %v", peer, errors.Is(err, errors.ErrUnsupported))
			return nil
		}))
		name := fmt.Sprint("@whorl-test-", os.Getpid())
		ln, err := g.Listen("unix", name, init, nil)
		require.NoError(t, err)
		assert.Equal(t, name, ln.Addr().String())
		assert.NoFileExists(t, name)
		b.Connect(g, ln, init)
		self := fmt.Sprint(engine.Credentials{PID: os.Getpid(), UID: os.Getuid(), GID: os.Getgid()}, false)
		j.want(t, self, self)

		b.Dial(b.Listen(g, init, nil))
		j.want(t, "{0 0 0} true")
	})
}

func TestUnixSocketFileIsReplacedOnlyIfStale(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		b.Network = "unix"
		g, path, init := b.Group(engine.Config{}), b.Address(), testbed.Handlers(testbed.Echo)
		stale, err := net.Listen("unix", path)
		require.NoError(t, err)
		adopted, err := g.AdoptListener(stale, init, nil)
		require.NoError(t, err)
		testbed.Await(t, adopted.Close())
		require.FileExists(t, path)

		ln, err := g.Listen("unix", path, init, nil)
		require.NoError(t, err)
		wantEchoOf(t, b.Dial(ln), "x")
		testbed.Await(t, ln.Close())
		assert.NoFileExists(t, path)

		require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
		_, err = g.Listen("unix", path, init, nil)
		assert.ErrorIs(t, err, syscall.EADDRINUSE)
		assert.FileExists(t, path)

		packets, err := net.Listen("unixpacket", b.Address())
		require.NoError(t, err)
		_, err = g.AdoptListener(packets, init, nil)
		assert.ErrorIs(t, err, net.UnknownNetworkError("unixpacket"))
	})
}
