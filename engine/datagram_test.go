package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

const largestUDP4, largestUDP6 = 65507, 65527

// A udpBed is a bed with a group.
type udpBed struct {
	*testing.T
	group *engine.Group
	log   *testbed.Log
}

func newUDPBed(t *testing.T, b *testbed.Bed, config engine.Config) *udpBed {
	return &udpBed{t, b.Group(config), b.Log}
}

func onUDP(t *testing.T, test func(*udpBed)) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) { test(newUDPBed(t, b, engine.Config{})) })
}

// A udpEnd is a channel, and what reaches the end of its pipeline.
type udpEnd struct {
	*engine.Channel
	bed    *udpBed
	addr   netip.AddrPort
	got    chan udpArrival
	errors chan error
}

type udpArrival struct {
	engine.Datagram // without its Buf
	data            string
}

func (b *udpBed) newEnd(handlers []engine.Handler) (*udpEnd, engine.Init) {
	e := &udpEnd{bed: b, got: make(chan udpArrival, 4096), errors: make(chan error, 4096)}
	return e, testbed.Handlers(append(handlers,
		engine.OnRead(func(_ *engine.Context, d *engine.Datagram) error {
			arrival := udpArrival{*d, d.Buf.String()}
			arrival.Buf = nil
			e.got <- arrival
			return nil
		}),
		engine.OnError(func(_ *engine.Context, err error) error {
			e.errors <- err
			return err
		}))...)
}

func (b *udpBed) bindWith(network, address string, config *engine.ListenConfig, handlers ...engine.Handler) *udpEnd {
	e, init := b.newEnd(handlers)
	listener, err := b.group.Listen(network, address, init, config)
	require.NoError(b, err)
	e.Channel, e.addr = listener.Channels()[0], udpAddrPort(listener.Addr())
	return e
}

func (b *udpBed) bind(address string, handlers ...engine.Handler) *udpEnd {
	return b.bindWith("udp", address, nil, handlers...)
}

func (b *udpBed) connect(to netip.AddrPort, config *engine.DialConfig) *udpEnd {
	e, init := b.newEnd(nil)
	e.Channel = testbed.Await(b, b.group.Dial(context.Background(), "udp", to.String(), init, config))
	e.addr = udpAddrPort(e.LocalAddr())
	return e
}

// client is a socket of package net.
func (b *udpBed) client(to netip.AddrPort) *net.UDPConn {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	require.NoError(b, err)
	require.NoError(b, errors.Join(c.SetDeadline(time.Now().Add(testbed.Patience)), c.SetWriteBuffer(128<<10)))
	b.Cleanup(func() { _ = c.Close() })
	return c
}

func (b *udpBed) write(c *net.UDPConn, data string) {
	_, err := c.Write([]byte(data))
	require.NoError(b, err)
}

func (b *udpBed) read(c *net.UDPConn) string {
	room := make([]byte, 64<<10)
	n, err := c.Read(room)
	require.NoError(b, err)
	return string(room[:n])
}

func udpAddrPort(a net.Addr) netip.AddrPort {
	at := a.(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

func udpData(s string) *bufpool.Buf { return new(bufpool.View).OfBytes([]byte(s)) }

func udpNoise(size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(p)
	return string(p)
}

// at returns the end's port on another address.
func (e *udpEnd) at(ip string) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(ip), e.addr.Port())
}

func (e *udpEnd) send(data string, to netip.AddrPort) {
	require.NoError(e.bed, e.Write(&engine.Datagram{Buf: udpData(data), Peer: to}))
}

func (e *udpEnd) want(data string) udpArrival {
	e.bed.Helper()
	got := testbed.Receive(e.bed, e.got)
	require.True(e.bed, got.data == data, "got %d bytes (%.20q), not %d (%.20q)", len(got.data), got.data, len(data), data)
	return got
}

// inOneCallback runs f on the loop, so that all it writes is one batch.
func (e *udpEnd) inOneCallback(f func(c *engine.Context) error) error {
	result := make(chan error, 1)
	e.Loop().Schedule(0, func() {
		e.Pipeline().AddFirst(udpCall(func(c *engine.Context) { result <- f(c) }))
	})
	return testbed.Receive(e.bed, result)
}

type udpCall func(*engine.Context)

func (f udpCall) OnAdd(c *engine.Context) error {
	f(c)
	return nil
}

func (e *udpEnd) sendAtOnce(to netip.AddrPort, all ...string) {
	require.NoError(e.bed, e.inOneCallback(func(c *engine.Context) (err error) {
		for _, data := range all {
			err = errors.Join(err, c.Write(&engine.Datagram{Buf: udpData(data), Peer: to}))
		}
		return err
	}))
}

func skipWithoutUDP6(t testing.TB) {
	c, err := net.ListenPacket("udp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6 loopback:", err)
	}
	_ = c.Close()
}

func TestDatagramsArriveWhole(t *testing.T) {
	for address, largest := range map[string]int{"127.0.0.1:0": largestUDP4, "[::1]:0": largestUDP6} {
		onUDP(t, func(b *udpBed) {
			if largest == largestUDP6 {
				skipWithoutUDP6(b)
			}
			roomy := &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: 128 << 10}}
			c := b.client(b.bindWith("udp", address, roomy, testbed.Echo).addr)
			for _, size := range []int{0, 1, 2049, largest, 0, 1} {
				b.write(c, udpNoise(size))
				assert.True(b, udpNoise(size) == b.read(c), "%d bytes", size)
			}
		})
	}
}

// On loopback, what one of our sockets sends as segments the other receives joined.
func TestDatagramRunsKeepTheirBoundaries(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		server, client := b.bind("127.0.0.1:0", testbed.Echo), b.bind("127.0.0.1:0")
		random := rand.New(rand.NewPCG(1, 2))
		for range 20 {
			var batch []string
			for len(batch) < 60 {
				size := []int{0, 1, 7, 8, 9, 600}[random.IntN(6)]
				for range 1 + random.IntN(1<<random.IntN(7)) {
					batch = append(batch, udpNoise(size + len(batch))[:size])
				}
			}
			client.sendAtOnce(server.addr, batch...)
			for _, data := range batch {
				assert.Equal(b, server.addr, client.want(data).Peer)
			}
		}
	})
}

func TestDatagramWrittenBeforeCloseLeaves(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		server := b.bind("127.0.0.1:0", engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
			return errors.Join(c.Write(d), c.Flush(nil), c.Write(d), c.Close())
		}))
		c := b.client(server.addr)
		b.write(c, "goodbye")
		assert.Equal(b, []string{"goodbye", "goodbye"}, []string{b.read(c), b.read(c)})
		testbed.Await(b, server.Closed())
	})
}

func TestHeldDatagramsKeepTheirBytesAndPeers(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		const senders = 100
		held := make(chan *engine.HeldDatagram, senders)
		server := b.bind("127.0.0.1:0", engine.OnRead(func(_ *engine.Context, d *engine.Datagram) error {
			held <- d.Hold()
			return nil
		}))
		size := func(i int) int { return i + i%10/9*30_000 } // large ones share the memory that they were read into
		var clients []*net.UDPConn
		var requests []*engine.HeldDatagram
		for i := range senders {
			clients = append(clients, b.client(server.addr))
			require.NoError(b, clients[i].SetReadBuffer(128<<10))
			b.write(clients[i], udpNoise(size(i)))
			requests = append(requests, testbed.Receive(b, held))
		}
		for _, d := range requests {
			go func() {
				defer d.Release()
				assert.NoError(b, server.Write(&d.Datagram))
			}()
		}
		for i, c := range clients {
			assert.True(b, udpNoise(size(i)) == b.read(c), "sender %d", i)
		}
	})
}

func TestEachDatagramHasItsOwnResult(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		from, to, gone := b.bind("127.0.0.1:0"), b.bind("127.0.0.1:0"), b.bind("127.0.0.1:0")
		testbed.Await(b, gone.Close())
		batch := []struct {
			engine.Datagram
			fails string
		}{
			{Datagram: engine.Datagram{Buf: udpData("a"), Peer: to.addr}},
			{engine.Datagram{Buf: udpData(udpNoise(largestUDP4 + 1)), Peer: to.addr}, syscall.EMSGSIZE.Error()},
			{Datagram: engine.Datagram{Buf: udpData("b"), Peer: gone.addr}},
			{Datagram: engine.Datagram{Buf: udpData("c"), Peer: to.addr}},
			{engine.Datagram{Buf: udpData("d"), Peer: to.at("::1")}, "non-IPv4 address"},
			{engine.Datagram{Buf: udpData("e"), Peer: netip.MustParseAddrPort("127.0.0.1:0")}, "127.0.0.1:0"},
			{engine.Datagram{Buf: udpData("f"), Peer: netip.MustParseAddrPort("127.0.0.1:0")}, "127.0.0.1:0"},
			{engine.Datagram{Buf: udpData("g")}, "needs a Peer"},
			{engine.Datagram{Buf: udpData("h"), Peer: to.addr, Mark: 4}, "two bits"},
			{Datagram: engine.Datagram{Peer: to.addr}},
		}
		results := make([]engine.Promise, len(batch))
		require.NoError(b, from.inOneCallback(func(c *engine.Context) error {
			for i := range batch {
				_ = c.WriteWith(&batch[i].Datagram, &results[i])
			}
			return nil
		}))
		for i := range batch {
			if _, err := testbed.Outcome(b, &results[i].Future); batch[i].fails == "" {
				assert.NoError(b, err, i)
			} else {
				assert.ErrorContains(b, err, batch[i].fails, i)
			}
		}
		for _, data := range []string{"a", "c", ""} {
			to.want(data)
		}
		to.send("alive", from.addr)
		from.want("alive")
		assert.Equal(b, 6, from.Dropped())
	})
}

func TestRefusalIsNotBlamedOnADatagram(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		gone := b.bind("127.0.0.1:0")
		client := b.connect(gone.addr, nil)
		testbed.Await(b, gone.Close())
		client.PauseRead() // so that it is the sends that meet the errors
		for i := range 50 {
			var sent engine.Promise
			require.NoError(b, client.WriteWith(context.Background(), udpNoise(i), &sent))
			testbed.Await(b, &sent.Future)
		}
		assert.ErrorIs(b, testbed.Receive(b, client.errors), syscall.ECONNREFUSED)

		client.ResumeRead()
		b.bind(gone.addr.String(), testbed.Echo)
		client.send("back", gone.addr)
		client.want("back")
		assert.LessOrEqual(b, len(b.log.Lines()), 10)
	})
}

func TestConnectedDatagramChannelHasOnePeer(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		server, other := b.bind("127.0.0.1:0", testbed.Echo), b.bind("127.0.0.1:0")
		client := b.connect(server.addr, nil)
		assert.ErrorContains(b, client.inOneCallback(func(c *engine.Context) error {
			return c.Write(&engine.Datagram{Peer: other.addr})
		}), "connected to")
		for _, msg := range []any{"one", []byte("one"), udpData("one"), &engine.Datagram{Buf: udpData("one"), Peer: server.addr}} {
			require.NoError(b, client.Write(msg))
			assert.Equal(b, server.addr, client.want("one").Peer)
		}
	})
}

func TestBadDatagramCostsOnlyItself(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		server := b.bind("127.0.0.1:0", engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
			switch d.Buf.String() {
			case "panic":
				panic("as asked")
			case "error":
				return assert.AnError
			}
			return c.Write(d)
		}))
		c := b.client(server.addr)
		for range 30 {
			for _, data := range []string{"panic", "error", "fine"} {
				b.write(c, data)
			}
			require.Equal(b, "fine", b.read(c))
		}
		assert.Equal(b, 60, server.Dropped())
		assert.Contains(b, b.log.String(), "as asked")
		assert.LessOrEqual(b, len(b.log.Lines()), 20)
	})
}

func TestEndlessRetryOfADatagramLeavesTheLoopFree(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		hopeless := &engine.Datagram{Peer: netip.MustParseAddrPort("127.0.0.1:0")}
		server := b.bind("127.0.0.1:0", testbed.Echo, engine.OnError(func(c *engine.Context, _ error) error { return c.Write(hopeless) }))
		require.NoError(b, server.Write(hopeless))
		c := b.client(server.addr)
		b.write(c, "ping")
		assert.Equal(b, "ping", b.read(c))
	})
}

var shortUDPQueue = &engine.ListenConfig{Limits: engine.Limits{MaxBacklog: 2000}}

func TestDatagramQueueRefusesTheLoop(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		from, to := b.bindWith("udp", "127.0.0.1:0", shortUDPQueue), b.bind("127.0.0.1:0")
		const writes = 100
		taken := 0
		require.NoError(b, from.inOneCallback(func(c *engine.Context) error {
			for i := range writes {
				if err := c.Write(&engine.Datagram{Buf: udpData(fmt.Sprint(i)), Peer: to.addr}); err == nil {
					taken++
				} else if !errors.Is(err, engine.ErrBacklog) {
					return err
				}
			}
			return nil
		}))
		assert.Less(b, taken, writes/2)
		assert.Equal(b, writes-taken, from.Dropped())
		for i := range taken {
			to.want(fmt.Sprint(i))
		}
		from.send("later", to.addr)
		to.want("later")
	})
}

func TestDatagramQueueRefusesGoroutines(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		from, to := b.bindWith("udp", "127.0.0.1:0", shortUDPQueue), b.bind("127.0.0.1:0")
		stalled, resume := make(chan struct{}), make(chan struct{})
		from.Loop().Schedule(0, func() {
			close(stalled)
			<-resume
		})
		testbed.Receive(b, stalled)
		impatient, cancel := context.WithCancel(context.Background())
		cancel()
		var err error
		taken := -1
		for ; err == nil; taken++ {
			err = from.WriteWith(impatient, &engine.Datagram{Buf: udpData("x"), Peer: to.addr}, nil)
		}
		assert.ErrorIs(b, err, engine.ErrBacklog)
		assert.Equal(b, 1, from.Dropped())

		close(resume)
		from.send("patient", to.addr)
		for range taken {
			to.want("x")
		}
		to.want("patient")
	})
}

func TestFloodOfKeptDatagramsStaysBounded(t *testing.T) {
	const budget, flood = 128 << 10, 6000
	for name, size := range map[string]int{"empty": 0, "small": 200} {
		t.Run("held "+name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				b := newUDPBed(t, bed, engine.Config{Budget: budget})
				held := make(chan *engine.HeldDatagram, flood)
				server := b.bind("127.0.0.1:0", engine.OnRead(func(_ *engine.Context, d *engine.Datagram) error {
					held <- d.Hold()
					return nil
				}))
				b.flood(server, flood, size)
				testbed.Await(b, server.Close())
				assert.Less(b, len(held)*max(size, 64), 2*budget)
				for len(held) > 0 {
					(<-held).Release()
				}
			})
		})
	}
	t.Run("offloaded", func(t *testing.T) {
		onUDP(t, func(b *udpBed) {
			var taken atomic.Int64
			server := b.bind("127.0.0.1:0",
				engine.OnRead(func(c *engine.Context, msg any) error {
					taken.Add(1)
					c.FireRead(msg)
					return nil
				}),
				engine.Offload(nil, func(w *engine.Work, _ *engine.Datagram) error {
					<-w.Context().Done()
					return nil
				}))
			b.flood(server, 1000, 1000)
			testbed.Await(b, server.Close())
			assert.Less(b, taken.Load(), int64(300))
		})
	})
}

// flood lets the loop have a turn now and then, so that it is not only the kernel that drops.
func (b *udpBed) flood(to *udpEnd, count, size int) {
	c, data := b.client(to.addr), udpNoise(size)
	for i := range count {
		if b.write(c, data); i%20 == 0 {
			testbed.Await(b, to.Flush())
		}
	}
}

func TestPausedDatagramChannelLosesNothing(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		server := b.bind("127.0.0.1:0", engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
			c.PauseRead()
			c.Channel().Loop().Schedule(0, c.ResumeRead)
			return c.Write(d)
		}))
		client := b.bind("127.0.0.1:0")
		client.sendAtOnce(server.addr, "a", "b", "c", "dd", "ee")
		for _, data := range []string{"a", "b", "c", "dd", "ee"} {
			client.want(data)
		}
	})
}

func TestIdleDatagramChannelHoldsNoBuffer(t *testing.T) {
	if !build.Debug {
		t.Skip("only a debug build tracks buffers")
	}
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		b := newUDPBed(t, bed, engine.Config{})
		before := len(bufpool.Leaks())
		c := b.client(b.bind("127.0.0.1:0", testbed.Echo).addr)
		b.write(c, "ping")
		require.Equal(t, "ping", b.read(c))
		assert.Eventually(t, func() bool { return len(bufpool.Leaks()) == before }, testbed.Patience, time.Millisecond)
	})
}

func TestDatagramEchoAllocatesNothing(t *testing.T) {
	if build.Checked || runtime.GOOS != "linux" {
		t.Skip("only a plain build on Linux is free of allocations")
	}
	onUDP(t, func(b *udpBed) {
		everything := &engine.ListenConfig{Socket: engine.SocketOptions{ECN: true, Timestamps: true}}
		c := b.client(b.bindWith("udp", ":0", everything, testbed.Echo).at("127.0.0.1"))
		for _, size := range []int{64, 40_000} {
			request, reply := []byte(udpNoise(size)), make([]byte, size)
			assert.Zero(b, testing.AllocsPerRun(300, func() {
				_, _ = c.Write(request)
				_, _ = c.Write(request)
				_, _ = c.Read(reply)
				_, _ = c.Read(reply)
			}), "%d bytes", size)
			assert.True(b, bytes.Equal(request, reply))
		}
	})
}
