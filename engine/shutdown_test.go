package engine_test

import (
	"context"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func beginShutdown(t *testing.T, g *engine.Group) <-chan error {
	return inBackground(func() error { return g.Shutdown(t.Context()) })
}

func TestShutdownFinishesWhatIsUnderWayAndClosesTheRest(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Loops: 2})
		silent, _ := b.Open(g, nil)
		slow, _ := openStalled(b, g, engine.Limits{}, miB)
		waiting, busy := b.Open(g, nil)
		token := testbed.On(t, busy, busy.ReplyLater)
		told, takenOver := b.Open(g, nil, testbed.Echo, engine.OnEvent(func(c *engine.Context, _ engine.Draining) error {
			return c.Write("draining")
		}))

		done := beginShutdown(t, g)
		wantWireEOF(t, silent)
		wantWire(t, slow, wireNoise()[:miB])
		wantWireEOF(t, slow)
		require.NoError(t, slow.Close())
		wantWire(t, told, []byte("draining"))
		wantWireEcho(t, told)
		require.NoError(t, busy.Channel().Write("reply"))
		token.Release()
		wantWire(t, waiting, []byte("reply"))
		wantWireEOF(t, waiting)
		require.NoError(t, waiting.Close())
		assert.True(t, stillPending(g.Stopped()))
		takenOver.Channel().Close()
		assert.NoError(t, testbed.Receive(t, done))
		assert.Zero(t, g.Used())
		assert.Empty(t, b.Log.String())
	})
}

func TestShutdownAbortsWhatRemainsWhenItsContextEnds(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		conn, c := openStalled(b, g, lowCap, miB)
		patient := beginShutdown(t, g)
		assert.ErrorIs(t, g.Shutdown(endedContext()), context.Canceled)
		assert.NoError(t, testbed.Receive(t, patient), "its own context has not ended")
		assert.ErrorIs(t, causeOfClose(t, c), engine.ErrShutdown)
		wantWireReset(t, conn)

		assert.NoError(t, g.Shutdown(t.Context()))
		assert.ErrorIs(t, c.Channel().Write("x"), engine.ErrShutdown)
		_, err := testbed.Outcome(t, c.Channel().Flush())
		assert.ErrorIs(t, err, net.ErrClosed)
		_, err = g.Listen("tcp", b.Address(), testbed.Handlers(testbed.Echo), nil)
		assert.ErrorIs(t, err, engine.ErrShutdown)
		assert.ErrorIs(t, g.Next().Execute(func() {}), engine.ErrShutdown)
	})
}

func TestShutdownOnItsOwnLoopBeginsButDoesNotWait(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		conn, c := b.Open(g, nil)
		assert.ErrorIs(t, testbed.On(t, c, func() error { return g.Shutdown(context.Background()) }), engine.ErrDeadlock)
		wantWireEOF(t, conn)
		testbed.Await(t, g.Stopped())
	})
}

func TestGroupsThatStopAtOnceLeaveNothing(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		for range 100 {
			require.NoError(t, testbed.Receive(t, beginShutdown(t, b.Group(engine.Config{Loops: 2}))))
		}
	})
}

func TestPortIsFreeAsSoonAsShutdownReturns(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		address := b.Address()
		for range 10 {
			g := b.Group(engine.Config{})
			listener, err := g.Listen("tcp", address, testbed.Handlers(testbed.Echo), nil)
			require.NoError(t, err)
			address = listener.Addr().String()
			wantWireEcho(t, b.Dial(listener))
			_ = g.Shutdown(endedContext())
		}
	})
}

func TestShutdownWhileClientsConnectLeavesNoneOpen(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		for round := range 5 {
			g := b.Group(engine.Config{Loops: 2})
			listener := b.Listen(g, testbed.Handlers(testbed.Echo), nil)
			var conns []net.Conn
			for range 4 * round {
				conns = append(conns, b.Dial(listener))
			}
			done := beginShutdown(t, g)
			for _, conn := range conns {
				_, err := conn.Read(make([]byte, 1)) // EOF, or a reset if it was never accepted
				require.Error(t, err)
				require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
				require.NoError(t, conn.Close())
			}
			require.NoError(t, testbed.Receive(t, done))
		}
	})
}
