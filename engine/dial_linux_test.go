package engine_test

import (
	"bytes"
	"context"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// blackHole returns an address on which connecting hangs, because its listener's queue is full.
func blackHole(t *testing.T, at string) string {
	l, err := net.Listen("tcp", at)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	raw, err := l.(*net.TCPListener).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) { require.NoError(t, unix.Listen(int(fd), 0)) }))
	filler, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = filler.Close() })
	return l.Addr().String()
}

// resolveTo has every name resolve to the given addresses, once gate is closed, until the test ends.
func resolveTo(t *testing.T, gate <-chan struct{}, addresses ...[4]byte) {
	answer := func(conn net.Conn) {
		defer conn.Close()
		query := make([]byte, 512)
		if _, err := conn.Read(query); err != nil {
			return
		}
		const header = 2 + 12 // with the length that a stream has in front
		end := header + bytes.IndexByte(query[header:], 0) + 5
		reply := append(query[:4:4], 0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0)
		reply = append(reply, query[header:end]...)
		for _, ip := range addresses {
			if wantsIPv4 := query[end-3] == 1; wantsIPv4 {
				reply[9]++
				reply = append(append(reply, 0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4), ip[:]...)
			}
		}
		reply[0], reply[1] = 0, byte(len(reply)-2)
		<-gate
		_, _ = conn.Write(reply)
	}
	before := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = before })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answer(server)
		return client, nil
	}}
}

func portOf(ln *engine.Listener) string { return strconv.Itoa(ln.Addr().(*net.TCPAddr).Port) }

func TestDialIsStoppedByTimeoutContextCancelOrShutdown(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		address := blackHole(t, "127.0.0.1:0")
		for _, from := range []net.Addr{nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}} { // the engine's own way, and net's
			g := b.Group(engine.Config{})
			dial := func(ctx context.Context, timeout time.Duration) *engine.Future[*engine.Channel] {
				return g.Dial(ctx, "tcp", address, nil, &engine.DialConfig{LocalAddr: from, Timeout: timeout})
			}
			ctx, cancel := context.WithCancel(context.Background())
			brief, release := context.WithTimeout(context.Background(), 10*time.Millisecond)
			byContext, byDeadline := dial(ctx, 0), dial(brief, 0)
			byCancel, byShutdown := dial(context.Background(), 0), dial(context.Background(), time.Hour)
			err := failureOf(t, dial(context.Background(), 10*time.Millisecond))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.True(t, os.IsTimeout(err))
			assert.ErrorIs(t, failureOf(t, byDeadline), context.DeadlineExceeded)
			release()
			cancel()
			assert.ErrorIs(t, failureOf(t, byContext), context.Canceled)
			assert.True(t, byCancel.Cancel())
			assert.ErrorIs(t, failureOf(t, byCancel), context.Canceled)
			justBegun := dial(context.Background(), 0)
			shutDownCleanly(t, g)
			assert.ErrorIs(t, failureOf(t, byShutdown), engine.ErrShutdown)
			assert.ErrorIs(t, failureOf(t, justBegun), engine.ErrShutdown)
		}
	})
}

func TestDialFromALocalAddress(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g, j := b.Group(engine.Config{}), newJournal()
		ln := b.Listen(g, func(p *engine.Pipeline) { j.note("%v", p.Channel().RemoteAddr()) }, nil)
		from := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}
		ch := testbed.Await(t, g.Dial(context.Background(), "tcp", ln.Addr().String(), nil, &engine.DialConfig{LocalAddr: from}))
		assert.Contains(t, ch.LocalAddr().String(), "127.0.0.9:")
		j.want(t, ch.LocalAddr().String())
	})
}

func TestDialResolvesOffTheLoopAndTriesEachAddress(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g, gate := b.Group(engine.Config{}), make(chan struct{})
		ln, err := g.Listen("tcp", "127.0.0.3:0", testbed.Handlers(testbed.Echo), nil)
		require.NoError(t, err)
		resolveTo(t, gate, [4]byte{127, 0, 0, 2}, [4]byte{127, 0, 0, 3})
		l := g.Next()
		var f *engine.Future[*engine.Channel]
		runOn(t, l, func() { f = l.Dial(context.Background(), "tcp", "several.test.:"+portOf(ln), nil, nil) })
		wantEchoOf(t, b.Dial(ln), "the loop is free")
		close(gate)
		assert.Equal(t, ln.Addr().String(), testbed.Await(t, f).RemoteAddr().String())
	})
}

// This takes the two seconds that package net gives an address at the least.
func TestDialDividesItsTimeoutAmongAddresses(t *testing.T) {
	g, gate := testbed.New(t, engine.Epoll, "tcp").Group(engine.Config{}), make(chan struct{})
	close(gate)
	ln, err := g.Listen("tcp", "127.0.0.3:0", testbed.Handlers(), nil)
	require.NoError(t, err)
	blackHole(t, "127.0.0.2:"+portOf(ln))
	resolveTo(t, gate, [4]byte{127, 0, 0, 2}, [4]byte{127, 0, 0, 3})
	f := g.Dial(context.Background(), "tcp", "several.test.:"+portOf(ln), nil, &engine.DialConfig{Timeout: 4 * time.Second})
	assert.Equal(t, ln.Addr().String(), testbed.Await(t, f).RemoteAddr().String())
}
