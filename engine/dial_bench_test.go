package engine_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// dialTarget is a server of package net, the same for each client. Clients end each connection with a
// reset, so that no port is left waiting.
func dialTarget(b *testing.B) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = l.Close() })
	go func() {
		var recent [256]net.Conn
		for i := 0; ; i++ {
			conn, err := l.Accept()
			if err != nil {
				break
			}
			if old := recent[i%len(recent)]; old != nil {
				_ = old.Close()
			}
			recent[i%len(recent)] = conn
		}
		for _, conn := range recent {
			if conn != nil {
				_ = conn.Close()
			}
		}
	}()
	return l.Addr().String()
}

// shareCalls has the given number of goroutines make b.N calls between them.
func shareCalls(b *testing.B, goroutines int, call func() error) {
	var calls atomic.Int64
	var all sync.WaitGroup
	b.ResetTimer()
	for range goroutines {
		all.Go(func() {
			for calls.Add(1) <= int64(b.N) && !b.Failed() {
				assert.NoError(b, call())
			}
		})
	}
	all.Wait()
}

func dialWithNet(goroutines int) func(*testing.B) {
	return func(b *testing.B) {
		address := dialTarget(b)
		shareCalls(b, goroutines, func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			return errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close())
		})
	}
}

func benchmarkDialFromGoroutines(b *testing.B, goroutines int) {
	besidePeer(b, dialWithNet(goroutines), func(b *testing.B, bed *testbed.Bed) {
		address, g := dialTarget(b), bed.Group(engine.Config{})
		shareCalls(b, goroutines, func() error {
			ch, err := g.Dial(context.Background(), "tcp", address, nil, nil).Wait(context.Background())
			if err == nil {
				ch.Abort(nil)
			}
			return err
		})
		shutDownCleanly(b, g)
	})
}

func BenchmarkDialOneAtATime(b *testing.B) { benchmarkDialFromGoroutines(b, 1) }

func BenchmarkDialConcurrently(b *testing.B) { benchmarkDialFromGoroutines(b, 32) }

func BenchmarkDialFromAHandler(b *testing.B) {
	besidePeer(b, dialWithNet(1), func(b *testing.B, bed *testbed.Bed) {
		address, l, left, finished := dialTarget(b), oneLoop(bed), b.N, make(chan error, 1)
		var next func(*engine.Channel, error)
		next = func(last *engine.Channel, err error) {
			if last != nil {
				last.Abort(nil)
			}
			if left--; left < 0 || err != nil {
				finished <- err
				return
			}
			l.Dial(context.Background(), "tcp", address, nil, nil).OnDone(next)
		}
		b.ResetTimer()
		require.NoError(b, l.Execute(func() { next(nil, nil) }))
		require.NoError(b, <-finished)
		shutDownCleanly(b, l.Group())
	})
}
