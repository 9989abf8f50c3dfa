package engine_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestListenRefusesBadInput(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g, init := b.Group(engine.Config{}), testbed.Handlers()
		listen := func(network, address string, init engine.Init, config engine.ListenConfig) error {
			_, err := g.Listen(network, address, init, &config)
			return err
		}
		taken := b.Listen(g, init, nil).Addr().String()
		assert.ErrorIs(t, listen(b.Network, taken, init, engine.ListenConfig{}), syscall.EADDRINUSE)
		assert.ErrorIs(t, listen("smoke", "", init, engine.ListenConfig{}), net.UnknownNetworkError("smoke"))
		assert.ErrorContains(t, listen(b.Network, b.Address(), nil, engine.ListenConfig{}), "needs a function")
		assert.ErrorContains(t, listen(b.Network, b.Address(), init, engine.ListenConfig{MaxConnections: -1}), "negative")
		assert.ErrorContains(t, listen("local", "", init, engine.ListenConfig{ReusePort: true}), "ReusePort")
		assert.ErrorContains(t, listen("udp", "127.0.0.1:0", init, engine.ListenConfig{MaxConnections: 1}), "need connections")
		shutDownCleanly(t, g)
		assert.ErrorIs(t, listen(b.Network, b.Address(), init, engine.ListenConfig{}), engine.ErrShutdown)
	})
}

func TestListenerCloseFreesTheAddressAndLeavesConnections(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, testbed.Handlers(testbed.Echo))
		testbed.Await(t, d.listener.Close())
		testbed.Await(t, d.listener.Close())
		_, err := d.group.Listen(b.Network, d.listener.Addr().String(), testbed.Handlers(), nil)
		require.NoError(t, err)
		d.send(t, "x")
		d.replies.wantText(t, "x")
	})
}

func TestConnectionsGoRoundTheLoops(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		loops := make(chan *engine.Loop, 1)
		ln := b.Listen(b.Group(engine.Config{Loops: 3}), func(p *engine.Pipeline) { loops <- p.Channel().Loop() }, nil)
		served := map[string]int{}
		for range 6 {
			b.Dial(ln)
			served[testbed.Receive(t, loops).String()]++
		}
		assert.Equal(t, map[string]int{"whorl-loop-0": 2, "whorl-loop-1": 2, "whorl-loop-2": 2}, served)
	})
}

func TestAcceptorGroupHandsConnectionsOver(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		acceptor, workers, clients := b.Group(engine.Config{}), b.Group(engine.Config{}), b.Group(engine.Config{})
		groups := make(chan *engine.Group, 2)
		where := func(c *engine.Context) { groups <- c.Channel().Loop().Group() }
		ln := b.Listen(workers, testbed.Handlers(engine.OnOpen(func(c *engine.Context) error { where(c); return nil })), &engine.ListenConfig{
			Acceptor: acceptor,
			Screen:   testbed.Handlers(engine.OnRead(func(c *engine.Context, in *engine.Incoming) error { where(c); c.FireRead(in); return nil })),
		})
		b.Connect(clients, ln, nil)
		assert.Same(t, acceptor, testbed.Receive(t, groups))
		assert.Same(t, workers, testbed.Receive(t, groups))
		shutDownCleanly(t, workers)
		testbed.Await(t, ln.Closed())

		ln = b.Listen(clients, testbed.Handlers(), &engine.ListenConfig{Acceptor: acceptor})
		shutDownCleanly(t, acceptor)
		testbed.Await(t, ln.Closed())
	})
}

// greeted dials, and reports whether the server greets the client rather than turn it away.
func greeted(b *testbed.Bed, g *engine.Group, ln *engine.Listener) bool {
	outcome := make(chan bool, 3)
	g.Dial(context.Background(), b.Network, ln.Addr().String(), testbed.Handlers(
		engine.OnRead(func(c *engine.Context, _ any) error { outcome <- true; return c.Close() }),
		engine.OnClose(func(*engine.Context, error) { outcome <- false })), nil).
		OnDone(func(_ *engine.Channel, err error) {
			if err != nil {
				outcome <- false
			}
		})
	return testbed.Receive(b.T, outcome)
}

var greeter = engine.OnOpen(func(c *engine.Context) error { return c.Write("!") })

func TestScreenSeesEachConnectionAndMayRefuseIt(t *testing.T) {
	verdicts := []struct {
		served bool
		give   func(c *engine.Context, in *engine.Incoming) error
	}{
		{false, func(*engine.Context, *engine.Incoming) error { return nil }},
		{false, func(*engine.Context, *engine.Incoming) error { return io.EOF }},
		{false, func(*engine.Context, *engine.Incoming) error { panic("boom") }},
		{true, func(c *engine.Context, in *engine.Incoming) error { c.FireRead(in); return nil }},
		{true, func(c *engine.Context, in *engine.Incoming) error {
			held := engine.Hold(in)
			c.Schedule(0, func() { c.FireRead(held.Msg); held.Release() })
			return nil
		}},
	}
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g, seen := b.Group(engine.Config{}), 0
		ln := b.Listen(g, testbed.Handlers(greeter), &engine.ListenConfig{
			MaxConnections: 1, // those that were refused do not count
			Screen: testbed.Handlers(engine.OnRead(func(c *engine.Context, in *engine.Incoming) error {
				assert.Equal(t, c.Channel().LocalAddr().String(), in.LocalAddr().String())
				seen++
				return verdicts[seen-1].give(c, in)
			})),
		})
		for i, verdict := range verdicts {
			assert.Equal(t, verdict.served, greeted(b, g, ln), "connection %d", i)
		}
		assert.Equal(t, 2, ln.Channels()[0].Dropped())
	})
}

func TestScreenMayBlockAndChooseTheLoop(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g, other := b.Group(engine.Config{Loops: 2}), b.Group(engine.Config{})
		choices, loops := make(chan *engine.Loop, 1), make(chan *engine.Loop, 1)
		ln := b.Listen(g, func(p *engine.Pipeline) { loops <- p.Channel().Loop(); p.AddLast(greeter) }, &engine.ListenConfig{
			Screen: testbed.Handlers(engine.Offload(nil, func(w *engine.Work, in *engine.Incoming) error {
				in.Loop = <-choices
				return w.FireRead(in)
			})),
		})
		for range 3 {
			choices <- g.Loops()[1]
			assert.True(t, greeted(b, other, ln))
			assert.Same(t, g.Loops()[1], testbed.Receive(t, loops))
		}
		choices <- other.Next()
		assert.False(t, greeted(b, other, ln))
		assert.Contains(t, b.Log.String(), "not a loop of the serving group")
	})
}

func TestMaxConnectionsMakesFurtherClientsWait(t *testing.T) {
	const limit, clients = 2, 12
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g, accepted := b.Group(engine.Config{Loops: 2}), make(chan *engine.Channel, clients)
		var open atomic.Int32
		ln := b.Listen(g, func(p *engine.Pipeline) {
			assert.LessOrEqual(t, open.Add(1), int32(limit))
			p.AddLast(engine.OnClose(func(*engine.Context, error) { open.Add(-1) }))
			accepted <- p.Channel()
		}, &engine.ListenConfig{MaxConnections: limit})
		for range clients {
			b.Connect(g, ln, nil)
		}
		testbed.Receive(t, accepted) // this one stays
		for range clients - 3 {
			testbed.Receive(t, accepted).Close()
		}
		shutDownCleanly(t, g) // with a client still waiting
	})
}

// The bed counts the descriptors.
func TestListenerClosedDuringConnectsLeaksNothing(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		servers, clients := b.Group(engine.Config{Loops: 2}), b.Group(engine.Config{})
		var open atomic.Int32
		for round := range 10 {
			ln := b.Listen(servers, func(p *engine.Pipeline) {
				open.Add(1)
				p.AddLast(engine.OnClose(func(*engine.Context, error) { open.Add(-1) }))
			}, &engine.ListenConfig{MaxConnections: round % 2 * 3})
			for i := range 10 {
				if clients.Dial(context.Background(), b.Network, ln.Addr().String(), nil, nil); i == round {
					ln.Close()
				}
			}
			testbed.Await(t, ln.Closed())
		}
		shutDownCleanly(t, servers)
		shutDownCleanly(t, clients)
		assert.Zero(t, open.Load())
	})
}

func TestAdoptListenerServesClientsThatWereWaiting(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		l, err := net.Listen("tcp", b.Address())
		require.NoError(t, err)
		early, err := net.Dial("tcp", l.Addr().String())
		require.NoError(t, err)
		defer early.Close()
		ln, err := g.AdoptListener(l, testbed.Handlers(testbed.Echo), nil)
		require.NoError(t, err)
		wantEchoOf(t, early, "early")
		wantEchoOf(t, b.Dial(ln), "late")

		l, err = net.Listen("tcp", b.Address())
		require.NoError(t, err)
		_, err = g.AdoptListener(l, nil, nil)
		assert.Error(t, err)
		assert.ErrorIs(t, l.Close(), net.ErrClosed, "it was closed all the same")
	})
}

func TestLocalTransportHasBackPressureAndNoDescriptor(t *testing.T) {
	b := testbed.New(t, engine.Blocking, "local")
	descriptors, total := testbed.Descriptors(), make(chan int, 1)
	received := 0
	d := newDuplex(b, func(p *engine.Pipeline) {
		p.AddLast(engine.Named("sink", engine.OnRead(func(_ *engine.Context, in *bufpool.Buf) error { received += in.Len(); return nil })),
			engine.OnClose(func(*engine.Context, error) { total <- received }))
		assert.ErrorIs(t, p.Get("sink").Control(func(uintptr) error { return nil }), errors.ErrUnsupported)
		p.Get("sink").PauseRead()
	})
	assert.LessOrEqual(t, testbed.Descriptors(), descriptors)
	const size = 4 << 20
	require.NoError(t, d.client.Write(make([]byte, size)))
	brief, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	_, err := d.client.Flush().Wait(brief)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.False(t, d.client.Writable())

	runOn(t, d.server.Loop(), func() { d.server.Pipeline().Get("sink").ResumeRead() })
	d.client.Close()
	assert.Equal(t, size, testbed.Receive(t, total))
}
