package engine_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

var lowCap = engine.Limits{MaxBacklog: 256 * kiB}

func TestClientThatNeverReadsCostsLittleMemory(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		conn, _ := b.Open(g, nil, testbed.Echo)
		sent := testbed.Flood(t, conn, wireNoise())
		assert.Less(t, g.Used(), 3*miB)
		wantWire(t, conn, wireNoise()[:sent])
		testbed.Until(t, "the idle channel holds nothing", func() bool { return g.Used() == 0 })
	})
}

func TestWritabilityFollowsTheMarks(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		changes := make(chan bool, 8)
		_, c := b.Open(b.Group(engine.Config{}), nil, engine.OnEvent(func(_ *engine.Context, w engine.Writability) error {
			changes <- w.Writable
			return nil
		}))
		for _, step := range []struct {
			add      int
			writable bool
		}{{64 * kiB, true}, {1, false}, {-32 * kiB, false}, {-1, true}, {-32 * kiB, true}} {
			assert.Equal(t, step.writable, testbed.On(t, c, func() bool { c.AddBacklog(step.add); return c.Writable() }))
			assert.Equal(t, step.writable, c.Channel().Writable())
			assert.Equal(t, !step.writable, testbed.On(t, c, c.Paused))
		}
		testbed.Do(t, c, func() { // a crossing that is over by the end of the turn is told too
			c.AddBacklog(miB)
			c.AddBacklog(-miB)
		})
		for _, want := range []bool{false, true, false, true} {
			assert.Equal(t, want, testbed.Receive(t, changes))
		}
	})
}

func TestProducerThatFollowsWritabilityFinishes(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		left := wireNoise()[:4*miB]
		produce := func(c *engine.Context) (err error) {
			for ; err == nil && c.Writable() && len(left) > 0; left = left[kiB:] {
				err = c.WriteBytes(left[:kiB])
			}
			assert.Less(t, c.Channel().Backlog(), 100*kiB)
			return err
		}
		conn, _ := b.Open(b.Group(engine.Config{}), narrowWire(engine.Limits{}), engine.OnOpen(produce),
			engine.OnEvent(func(c *engine.Context, _ engine.Writability) error { return produce(c) }))
		wantWire(t, conn, wireNoise()[:4*miB])
	})
}

func TestOnlyAnAcceptedChannelPausesForItsBacklogByDefault(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		var received atomic.Int64
		dialled := b.Connect(g, b.Listen(g, testbed.Handlers(testbed.Echo), nil), testbed.Handlers(
			engine.OnRead(func(_ *engine.Context, in *bufpool.Buf) error {
				received.Add(int64(in.Len()))
				return nil
			})))
		require.NoError(t, dialled.Write(wireNoise()[:24*miB])) // a deadlock if both ends paused
		testbed.Until(t, "the echo is complete", func() bool { return received.Load() == 24*miB })

		conn, c := openStalled(b, g, engine.Limits{}, miB, dropInput)
		assert.False(t, testbed.On(t, c, func() bool { c.SuspendPauseOnBacklog(true); return c.Paused() }))
		assert.True(t, testbed.On(t, c, func() bool { c.SuspendPauseOnBacklog(false); return c.Paused() }))
		assert.False(t, testbed.On(t, c, func() bool { c.SetPauseOnBacklog(false); return c.Paused() }))
		putWire(t, conn, wireNoise()[:8*miB])
	})
}

func TestOneCallbackMayWriteFarPastTheCap(t *testing.T) {
	for name, writer := range map[string]func(*engine.Context) func(any) error{
		"Context": func(c *engine.Context) func(any) error { return c.Write },
		"Channel": func(c *engine.Context) func(any) error { return c.Channel().Write },
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
				conn, c := b.Open(b.Group(engine.Config{}), narrowWire(lowCap))
				data, write := wireNoise()[:4*miB], writer(c)
				respond := func() error {
					return errors.Join(write(data[:10]), write(data[10:3*miB]), write(data[3*miB:]))
				}
				require.NoError(t, testbed.On(t, c, respond))
				wantWire(t, conn, data)
				testbed.Await(t, c.Channel().Flush())

				require.NoError(t, testbed.On(t, c, respond))
				assert.ErrorIs(t, testbed.On(t, c, func() error { return write("the next callback") }), engine.ErrBacklog)
				assert.ErrorIs(t, causeOfClose(t, c), engine.ErrBacklog)
				wantWireReset(t, conn)
				assert.Len(t, b.Log.Lines(), 1)
			})
		})
	}
}

func TestWhatAnEncoderMakesOfAWriteIsAdmitted(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(lowCap), engine.OnWrite(func(c *engine.Context, size int) error {
			return errors.Join(c.Write(wireNoise()[:size-1]), c.Write(wireNoise()[size-1:size]))
		}))
		require.NoError(t, c.Channel().Write(2*miB))
		wantWire(t, conn, wireNoise()[:2*miB])
	})
}

func TestHandlerCanPassOnWhatItHeldBackPastTheCap(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(lowCap))
		testbed.Do(t, c, func() { c.AddBacklog(4 * miB) })
		pass := func(p []byte) error {
			return testbed.On(t, c, func() error {
				defer c.AddBacklog(-len(p))
				return c.Write(p)
			})
		}
		require.NoError(t, pass(wireNoise()[:kiB]))
		wantWire(t, conn, wireNoise()[:kiB])
		require.NoError(t, pass(wireNoise()[:miB]))
		assert.ErrorIs(t, pass(wireNoise()[:3*miB-kiB]), engine.ErrBacklog, "the socket's own queue still has its cap")
	})
}

func TestGoroutineWaitsAtTheCap(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(lowCap))
		ch, busy := c.Channel(), make(chan struct{})
		require.NoError(t, ch.Loop().Execute(func() { <-busy }))
		written := inBackground(func() (err error) {
			for at := 0; at < 4*miB && err == nil; at += kiB {
				err = ch.Write(wireNoise()[at:][:kiB])
			}
			return err
		})
		testbed.Until(t, "the writer waits", ch.HasWaitingWriters)
		assert.InDelta(t, lowCap.MaxBacklog, ch.Backlog(), 2*kiB, "bytes count before the loop has seen them")
		assert.False(t, ch.Writable())
		err := ch.WriteWith(endedContext(), "refused", nil)
		assert.ErrorIs(t, err, engine.ErrBacklog)
		assert.ErrorIs(t, err, context.Canceled)
		close(busy)
		wantWire(t, conn, wireNoise()[:4*miB])
		assert.NoError(t, testbed.Receive(t, written))
	})
}

func TestWaitingWriterIsReleasedByEveryEnd(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		for name, end := range map[string]func(*net.TCPConn, *engine.Context){
			"reset":      func(conn *net.TCPConn, _ *engine.Context) { resetWire(t, conn) },
			"Close":      func(_ *net.TCPConn, c *engine.Context) { c.Channel().Close() },
			"CloseWrite": func(_ *net.TCPConn, c *engine.Context) { assert.NoError(t, testbed.On(t, c, c.CloseWrite)) },
		} {
			conn, c := openStalled(b, g, lowCap, miB)
			written := inBackground(func() error { return c.Channel().Write("x") })
			testbed.Until(t, "the writer waits", c.Channel().HasWaitingWriters)
			end(conn, c)
			assert.ErrorIs(t, testbed.Receive(t, written), net.ErrClosed, name)
		}
	})
}

func TestWaitingGoroutineDoesNotCostAHandlerItsWrite(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(lowCap))
		require.NoError(t, c.Channel().Write(wireNoise()[:miB]))
		require.NoError(t, testbed.On(t, c, func() error { return c.Write(wireNoise()[miB:][:10]) }))
		wantWire(t, conn, wireNoise()[:miB+10])
	})
}

func TestUnreadWriteOfAWorkerDoesNotCostAHandlerItsWrite(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		working, write, written := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(lowCap), engine.Offload(nil, func(w *engine.Work, _ *bufpool.Buf) error {
			close(working)
			<-write
			written <- w.Write(wireNoise()[10:miB])
			return nil
		}))
		putWire(t, conn, []byte("x"))
		testbed.Receive(t, working)
		require.NoError(t, testbed.On(t, c, func() error {
			close(write)
			return errors.Join(<-written, c.Write(wireNoise()[:10]))
		}))
		assert.Equal(t, lowCap.MaxBacklog, c.Channel().Limits().MaxBacklog)
		wantWire(t, conn, wireNoise()[:miB])
	})
}

func TestAnotherLoopNeverWaitsForRoom(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := openStalled(b, b.Group(engine.Config{}), lowCap, miB)
		other := b.Group(engine.Config{}).Next()
		testbed.Await(t, engine.Submit(other, func() (struct{}, error) {
			assert.Same(t, other, engine.CurrentLoop())
			assert.ErrorIs(t, c.Channel().Write("refused"), engine.ErrBacklog)
			assert.ErrorIs(t, c.Channel().Write("after the hole"), net.ErrClosed)
			return struct{}{}, nil
		}))
		assert.Nil(t, engine.CurrentLoop())
		assert.ErrorIs(t, causeOfClose(t, c), engine.ErrBacklog)
		wantWireReset(t, conn)
	})
}
