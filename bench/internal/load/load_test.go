package load_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bench/internal/load"
)

// A reply turns what a server has read into what it writes. n counts the server's reads, from 1.
type reply func(n int64, data []byte) []byte

func faithful(_ int64, data []byte) []byte { return data }

// atFifthRead is faithful except at one read, which comes after those that Dial causes.
func atFifthRead(change func([]byte) []byte) reply {
	return func(n int64, data []byte) []byte {
		if n == 5 {
			return change(data)
		}
		return data
	}
}

// serve returns the address of an echo server, and its count of bytes read. On TCP a nil reply closes the connection.
func serve(t *testing.T, udp bool, answer reply) (string, *atomic.Int64) {
	var reads, bytes atomic.Int64
	echo := func(read func([]byte) (int, error), write func([]byte) (int, error)) {
		for buf := make([]byte, 64<<10); ; {
			n, err := read(buf)
			if err != nil {
				return
			}
			bytes.Add(int64(n))
			if out := answer(reads.Add(1), buf[:n]); out == nil && !udp {
				return
			} else if out != nil {
				_, _ = write(out) // The next read fails too.
			}
		}
	}
	var socket io.Closer
	var addr net.Addr
	var running sync.WaitGroup
	if udp {
		conn, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		socket, addr = conn, conn.LocalAddr()
		var from net.Addr
		read := func(b []byte) (n int, err error) { n, from, err = conn.ReadFrom(b); return n, err }
		running.Go(func() { echo(read, func(b []byte) (int, error) { return conn.WriteTo(b, from) }) })
	} else {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		socket, addr = ln, ln.Addr()
		running.Go(func() {
			for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
				running.Go(func() { defer conn.Close(); echo(conn.Read, conn.Write) })
			}
		})
	}
	t.Cleanup(func() { socket.Close(); running.Wait() })
	return addr.String(), &bytes
}

func dial(t *testing.T, spec load.Spec, answer reply) (*load.Generator, *atomic.Int64) {
	addr, bytes := serve(t, spec.UDP, answer)
	g, err := load.Dial(t.Context(), addr, spec)
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return g, bytes
}

func onEachTransport(t *testing.T, test func(*testing.T, load.Spec)) {
	for name, spec := range map[string]load.Spec{"default": {}, "epoll": {Epoll: true}, "udp": {UDP: true}} {
		spec.Conns, spec.Size = 1, 64
		t.Run(name, func(t *testing.T) { test(t, spec) })
	}
}

func TestCountsWhatTheServerSaw(t *testing.T) {
	for _, spec := range []load.Spec{
		{Conns: 1, Size: 1},
		{Conns: 600, Size: 64},
		{Conns: 600, Size: 64, Epoll: true},
		{Conns: 7, Size: 4 << 10, Threads: 3},
		{Conns: 2, Size: load.MaxSize},
		{Conns: 3, Size: 64, Rate: 5000, Spin: true},
		{Conns: 4, Size: 1, Depth: 16, UDP: true},
		{Conns: 1, Size: load.MaxDatagram, UDP: true},
	} {
		t.Run(fmt.Sprintf("%+v", spec), func(t *testing.T) {
			g, bytes := dial(t, spec, faithful)
			assert.EqualValues(t, spec.Conns*max(spec.Depth, 1)*spec.Size, bytes.Load())
			for range 2 {
				bytes.Store(0)
				stats, err := g.Run(t.Context(), 10*time.Millisecond)
				require.NoError(t, err)
				assert.GreaterOrEqual(t, stats.Latency.TotalCount(), int64(spec.Conns))
				assert.Equal(t, bytes.Load(), stats.Latency.TotalCount()*int64(spec.Size))
			}
		})
	}
}

func TestFaultyRepliesFailTheRun(t *testing.T) {
	var previous []byte
	stale := func(n int64, data []byte) []byte {
		if n < 5 {
			previous = append(previous[:0], data...)
		}
		return previous
	}
	for name, c := range map[string]struct {
		answer   reply
		tcp, udp error
	}{
		"flipped bit": {atFifthRead(func(b []byte) []byte { b[63] ^= 1; return b }), load.ErrWrongBytes, load.ErrWrongBytes},
		"extra byte":  {atFifthRead(func(b []byte) []byte { return append(b, 0) }), load.ErrWrongBytes, load.ErrWrongBytes},
		"lost byte":   {atFifthRead(func(b []byte) []byte { return b[:63] }), load.ErrMissingBytes, load.ErrWrongBytes},
		"no reply":    {atFifthRead(func([]byte) []byte { return nil }), load.ErrMissingBytes, load.ErrMissingBytes},
		"stale reply": {stale, load.ErrWrongBytes, load.ErrWrongBytes},
	} {
		t.Run(name, func(t *testing.T) {
			onEachTransport(t, func(t *testing.T, spec load.Spec) {
				want := c.tcp
				if spec.UDP {
					want = c.udp
				}
				if errors.Is(want, load.ErrMissingBytes) {
					spec.Timeout = 500 * time.Millisecond
				}
				g, _ := dial(t, spec, c.answer)
				_, err := g.Run(t.Context(), time.Minute)
				assert.ErrorIs(t, err, want)
			})
		})
	}
}

// While the server stalls for 200 ms, a closed loop has one request waiting. On a timetable of one a millisecond,
// 200 fall due, and at least half of those wait for more than 100 ms. A slow host only adds to that.
func TestFixedRateChargesAStallToEveryRequestDue(t *testing.T) {
	const stall = 200 * time.Millisecond
	onEachTransport(t, func(t *testing.T, spec load.Spec) {
		spec.Rate = 1000
		g, _ := dial(t, spec, atFifthRead(func(b []byte) []byte { time.Sleep(stall); return b }))
		stats, err := g.Run(t.Context(), 250*time.Millisecond)
		require.NoError(t, err)
		assert.EqualValues(t, 250, stats.Latency.TotalCount())
		assert.Greater(t, time.Duration(stats.Latency.ValueAtPercentile(70)), stall/2)
	})
}

func TestUnreachableRateEnds(t *testing.T) {
	g, _ := dial(t, load.Spec{Conns: 1, Size: 1, Rate: 1e9, Timeout: 500 * time.Millisecond}, faithful)
	_, err := g.Run(t.Context(), time.Minute)
	assert.ErrorIs(t, err, load.ErrOverloaded)
}

func TestCancelEndsARun(t *testing.T) {
	onEachTransport(t, func(t *testing.T, spec load.Spec) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		g, _ := dial(t, spec, atFifthRead(func(b []byte) []byte { cancel(); return b }))
		_, err := g.Run(ctx, time.Hour)
		assert.ErrorIs(t, err, context.Canceled)
	})
}
