package tlscodec_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// An echoServer starts one, and returns its address.
type echoServer func(bed *testbed.Bed) string

// An echoClient returns a function that connects and makes round trips for as long as more says.
// It makes at least one.
type echoClient func(bed *testbed.Bed, address string) func(payload []byte, more func() bool)

func whorlServer(bed *testbed.Bed) string {
	return bed.Listen(bed.Group(engine.Config{Loops: runtime.GOMAXPROCS(0)}), secured(testbed.Echo), nil).Addr().String()
}

func netServer(bed *testbed.Bed) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", cert.Server())
	require.NoError(bed.T, err)
	var running sync.WaitGroup
	bed.T.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				defer conn.Close()
				first := make([]byte, 1<<10) // a large buffer only for those that fill a small one
				for n, err := conn.Read(first); err == nil; n, err = conn.Read(first) {
					if _, _ = conn.Write(first[:n]); n == len(first) {
						_, _ = io.Copy(conn, conn)
					}
				}
			})
		}
	})
	return listener.Addr().String()
}

func whorlClient(bed *testbed.Bed, address string) func([]byte, func() bool) {
	g, config := bed.Group(engine.Config{Loops: runtime.GOMAXPROCS(0)}), cert.Client()
	return func(payload []byte, more func() bool) {
		missing := len(payload)
		send := func(c *engine.Context) error { return c.WriteBytes(payload) }
		ch := testbed.Await(bed.T, g.Dial(context.Background(), "tcp", address, func(p *engine.Pipeline) {
			p.AddLast(tlscodec.Client(config, nil), engine.OnOpen(send), engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
				if missing -= b.Len(); missing > 0 {
					return nil
				}
				if missing = len(payload); more() {
					return send(c)
				}
				c.SkipLinger() // as net.Conn.Close does
				return c.Close()
			}))
		}, nil))
		testbed.Await(bed.T, ch.Closed())
	}
}

func netClient(bed *testbed.Bed, address string) func([]byte, func() bool) {
	config := cert.Client()
	return func(payload []byte, more func() bool) {
		conn, err := tls.Dial("tcp", address, config)
		if !assert.NoError(bed.T, err) {
			return
		}
		defer conn.Close()
		reply := make([]byte, len(payload))
		send := func() { _, _ = conn.Write(payload) } // a failure shows in the read
		for again := true; again && err == nil; again = more() {
			if len(payload) > 16<<10 {
				go send()
			} else {
				send()
			}
			_, err = io.ReadFull(conn, reply)
		}
		assert.NoError(bed.T, err)
	}
}

// eachPairing runs crypto/tls on package net against itself, and then with each end replaced. Both
// ends are in this process, so with -cpu 1 the times are the sum of their costs.
func eachPairing(b *testing.B, connections int, run func(connect func([]byte, func() bool), more func() bool)) {
	for _, pairing := range []struct {
		name   string
		server echoServer
		client echoClient
	}{{"net", netServer, netClient}, {"server", whorlServer, netClient}, {"client", netServer, whorlClient}} {
		b.Run(pairing.name, func(b *testing.B) {
			bed := testbed.New(b, engine.Auto, "tcp")
			connect := pairing.client(bed, pairing.server(bed))
			var done atomic.Int64
			var running sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range connections {
				running.Go(func() { run(connect, func() bool { return done.Add(1) < int64(b.N) }) })
			}
			running.Wait()
			b.StopTimer()
		})
	}
}

func BenchmarkHandshake(b *testing.B) {
	eachPairing(b, 16, func(connect func([]byte, func() bool), more func() bool) {
		for more() {
			connect([]byte("x"), func() bool { return false })
		}
	})
}

func BenchmarkEcho(b *testing.B) {
	for _, load := range []struct{ size, connections int }{{64, 128}, {1 << 20, 4}} {
		b.Run(fmt.Sprint(load.size), func(b *testing.B) {
			payload := make([]byte, load.size)
			eachPairing(b, load.connections, func(connect func([]byte, func() bool), more func() bool) { connect(payload, more) })
		})
	}
}

// BenchmarkIdle reports the heap and stack that a server keeps for a connection after one message.
func BenchmarkIdle(b *testing.B) {
	const connections = 500
	inUse := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc + m.StackInuse)
	}
	for _, size := range []int{64, 256 << 10} {
		for name, server := range map[string]echoServer{"net": netServer, "server": whorlServer} {
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) {
				address, config, text := server(testbed.New(b, engine.Auto, "tcp")), cert.Client(), noise(size)
				before := inUse()
				for range connections {
					socket := must(net.Dial("tcp", address)) // all that is kept of the client
					b.Cleanup(func() { _ = socket.Close() })
					exchange(b, tls.Client(socket, config), text)
				}
				b.ReportMetric((inUse()-before)/connections, "B/conn")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func TestRecordsAllocateOnlyWhatCryptoTLSDoes(t *testing.T) {
	if build.Checked {
		t.Skip("checks allocate")
	}
	const trips, runs = 1000, 3
	bed := testbed.New(t, engine.Auto, "tcp")
	connect, payload := whorlClient(bed, whorlServer(bed)), make([]byte, 64)
	allocations := func(n int) float64 {
		return testing.AllocsPerRun(runs, func() {
			left := n
			connect(payload, func() bool { left--; return left > 0 })
		})
	}
	assert.InDelta(t, 2, (allocations(1+trips)-allocations(1))/trips, 0.2, "one for each record that is read")
}
