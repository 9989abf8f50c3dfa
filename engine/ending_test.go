package engine_test

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestCloseOfAnIdleChannelDoesNotWaitForThePeer(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil)
		testbed.Await(t, c.Channel().Close())
		wantWireEOF(t, conn)
		assert.ErrorIs(t, context.Cause(c.Channel().Context()), net.ErrClosed)
	})
}

func TestCloseSendsTheQueueToAPeerThatKeepsTalking(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{}, miB) // input that was delivered would fail it
		c.Channel().Close()
		passTurns(t, c)
		putWire(t, conn, wireNoise()[:8*miB])
		wantWire(t, conn, wireNoise()[:miB])
		wantWireEOF(t, conn)
		require.NoError(t, conn.Close())
		assert.NoError(t, causeOfClose(t, c))
	})
}

func TestCloseWithUnreadInputEndsInEOF(t *testing.T) {
	for name, before := range map[string]func(*engine.Context){
		"just come": func(*engine.Context) {},
		"paused":    (*engine.Context).PauseRead,
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
				conn, c := b.Open(b.Group(engine.Config{}), nil)
				testbed.Do(t, c, func() { before(c) })
				passTurns(t, c)
				require.NoError(t, testbed.On(t, c, func() error {
					_, err := conn.Write([]byte("request"))
					return errors.Join(err, c.Close())
				}))
				wantWireEOF(t, conn)
			})
		})
	}
}

func TestGreetingAndCloseReachAClientThatSpokeFirst(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		spoken := make(chan struct{})
		conn := b.Dial(b.Serve(testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			<-spoken
			return errors.Join(c.Write("busy"), c.Close())
		}))))
		putWire(t, conn, []byte("request"))
		close(spoken)
		wantWire(t, conn, []byte("busy"))
		wantWireEOF(t, conn)
	})
}

func TestClosingChannelDoesNotReportTheEndOfInputItDiscarded(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		truncated := engine.OnEvent(func(*engine.Context, engine.InputClosed) error { return io.ErrUnexpectedEOF })
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{HighWater: 4 * miB}, 2*miB, truncated)
		require.NoError(t, testbed.On(t, c, c.Close))
		require.NoError(t, conn.CloseWrite())
		wantWire(t, conn, wireNoise()[:2*miB])
		assert.NoError(t, causeOfClose(t, c))
	})
}

func TestStalledCloseIsAbortedAndHoldsNobodyUp(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		const timeout = 60 * time.Millisecond
		g := b.Group(engine.Config{})
		neighbour, _ := b.Open(g, nil, testbed.Echo)
		conn, c := openStalled(b, g, engine.Limits{CloseTimeout: timeout}, 16*miB)
		start := time.Now()
		for closed := c.Channel().Close(); stillPending(closed); time.Sleep(time.Millisecond) {
			wantWireEcho(t, neighbour)
		}
		assert.GreaterOrEqual(t, time.Since(start), timeout)
		assert.ErrorIs(t, causeOfClose(t, c), engine.ErrCloseTimeout)
		wantWireReset(t, conn)
	})
}

func TestProgressRenewsTheCloseDeadline(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		const steps, step, timeout = 16, 256 * kiB, 300 * time.Millisecond
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{CloseTimeout: timeout}, steps*step)
		c.Channel().Close()
		for i := range steps {
			time.Sleep(timeout / 12)
			wantWire(t, conn, wireNoise()[i*step:][:step])
		}
		assert.NoError(t, causeOfClose(t, c))
	})
}

func TestCloseLingersForAcknowledgementUnlessSkipped(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		const size = 300 * kiB // more than the client's window, and less than the two buffers
		g := b.Group(engine.Config{})
		for _, skip := range []bool{false, true} {
			conn, c := b.Open(g, &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: 200 * kiB}})
			require.NoError(t, c.Channel().Write(wireNoise()[:size]))
			testbed.Await(t, c.Channel().Flush())
			if skip {
				testbed.Do(t, c, c.SkipLinger)
				testbed.Await(t, c.Channel().Close())
			} else {
				closed := c.Channel().Close()
				passTurns(t, c)
				assert.Less(t, testbed.On(t, c, c.Delivered), int64(size))
				assert.True(t, stillPending(closed))
			}
			wantWire(t, conn, wireNoise()[:size])
			wantWireEOF(t, conn)
			assert.NoError(t, causeOfClose(t, c))
		}
	})
}

func TestCloseWriteLeavesTheInputOpen(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		input := make(chan string, 1)
		conn, c := b.Open(b.Group(engine.Config{}), nil, engine.OnRead(func(_ *engine.Context, in *bufpool.Buf) error {
			input <- in.String()
			return nil
		}))
		require.NoError(t, c.Channel().Write("last"))
		c.Channel().CloseWrite()
		assert.ErrorIs(t, c.Channel().Write("late"), net.ErrClosed)
		assert.ErrorIs(t, testbed.On(t, c, func() error { return c.Write("late") }), net.ErrClosed)
		wantWire(t, conn, []byte("last"))
		wantWireEOF(t, conn)
		putWire(t, conn, []byte("more"))
		assert.Equal(t, "more", testbed.Receive(t, input))
		require.NoError(t, conn.CloseWrite())
		assert.NoError(t, causeOfClose(t, c))
	})
}

func TestTwoHalfClosesHaveTheDeadlineOfAClose(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{HighWater: 4 * miB, CloseTimeout: 20 * time.Millisecond}, miB, keepHalfOpen)
		c.Channel().CloseWrite()
		require.NoError(t, conn.CloseWrite())
		assert.ErrorIs(t, causeOfClose(t, c), engine.ErrCloseTimeout)
	})
}

func TestEndingsResolveInEveryOrderAgainstAStalledPeer(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		var results []*engine.Future[struct{}]
		for _, order := range []string{"whc", "wch", "hwc", "hcw", "cwh", "chw", "wcc", "whhc", "wca", "wac"} {
			_, c := b.Open(g, narrowWire(engine.Limits{CloseTimeout: 20 * time.Millisecond}))
			ch, written := c.Channel(), new(engine.Promise)
			for _, step := range order {
				map[rune]func(){
					'w': func() { _ = ch.WriteWith(t.Context(), wireNoise()[:miB], written) },
					'h': ch.CloseWrite,
					'c': func() { ch.Close() },
					'a': func() { ch.Abort(nil) },
				}[step]()
				passTurns(t, c)
			}
			results = append(results, &written.Future, ch.Closed())
		}
		for i := 0; i < len(results); i += 2 {
			_, err := testbed.Outcome(t, results[i])
			assert.ErrorIs(t, err, net.ErrClosed)
			testbed.Receive(t, results[i+1].Done())
		}
		assert.Zero(t, g.Used())
	})
}

// farewell writes a goodbye before each ending.
type farewell struct{}

func (farewell) OnEnd(c *engine.Context, how engine.Ending) error {
	if err := c.Write("bye"); err != nil {
		return err
	}
	return c.End(how)
}

func TestGoodbyeAfterCloseWriteDoesNotCostTheQueue(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{}, miB, farewell{})
		require.NoError(t, testbed.On(t, c, func() error { return errors.Join(c.CloseWrite(), c.Close()) }))
		wantWire(t, conn, wireNoise()[:miB])
		wantWire(t, conn, []byte("bye"))
		require.NoError(t, conn.Close())
		assert.NoError(t, causeOfClose(t, c))
	})
}

// lastWord holds a Close back, and refuses writes meanwhile.
type lastWord struct{ c *engine.Context }

func (*lastWord) OnWrite(*engine.Context, any) error { return net.ErrClosed }

func (w *lastWord) OnEnd(c *engine.Context, _ engine.Ending) error {
	w.c = c
	return nil
}

func TestWriteRefusedWhileACloseIsHeldBackIsNoFailure(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		holder := new(lastWord)
		conn, c := b.Open(b.Group(engine.Config{}), nil, holder)
		testbed.Do(t, c, func() {
			assert.NoError(t, c.Close())
			assert.ErrorIs(t, c.Write("late"), net.ErrClosed)
			assert.NoError(t, holder.c.Close())
		})
		wantWireEOF(t, conn)
		assert.Empty(t, b.Log.String())
	})
}

func TestAbortResetsQuietlyAndGivesItsCause(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		reason, causes := errors.New("reason"), make(chan error, 1)
		conn, c := b.Open(b.Group(engine.Config{}), nil, engine.OnClose(func(_ *engine.Context, cause error) { causes <- cause }))
		testbed.Do(t, c, func() {
			assert.NoError(t, c.Write("dropped"))
			c.Abort(reason)
		})
		assert.Empty(t, wantWireReset(t, conn))
		assert.ErrorIs(t, testbed.Receive(t, causes), reason)
		assert.ErrorIs(t, causeOfClose(t, c), reason)
		assert.ErrorIs(t, c.Channel().Write("x"), reason)
		assert.ErrorIs(t, context.Cause(c.Channel().Context()), reason)
		assert.Empty(t, b.Log.String())
	})
}

func TestTokensHoldTheCloseThatEOFBrings(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		ended := make(chan struct{})
		conn, c := b.Open(b.Group(engine.Config{}), nil, engine.OnEvent(func(c *engine.Context, e engine.InputClosed) error {
			c.FireEvent(e)
			close(ended)
			return nil
		}))
		first, second, work := testbed.On(t, c, c.ReplyLater), testbed.On(t, c, c.ReplyLater), c.Channel().Context()
		require.NoError(t, conn.CloseWrite())
		testbed.Receive(t, ended)
		first.Release()
		first.Release()
		passTurns(t, c)
		require.NoError(t, work.Err())
		require.NoError(t, c.Channel().Write("reply"))
		second.Release()
		wantWire(t, conn, []byte("reply"))
		wantWireEOF(t, conn)
		testbed.Receive(t, work.Done())
	})
}

func TestTokensHoldNeitherCloseNorReset(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		_, c := b.Open(g, nil)
		defer testbed.On(t, c, c.ReplyLater).Release()
		passTurns(t, c)
		testbed.Await(t, c.Channel().Close())

		conn, c := b.Open(g, nil)
		defer testbed.On(t, c, c.ReplyLater).Release()
		resetWire(t, conn)
		assert.ErrorIs(t, causeOfClose(t, c), syscall.ECONNRESET)
	})
}

// The channel has never seen its input, which would turn an early close into a reset.
func TestCloseOfAPausedChannelWaitsForItsInputToStop(t *testing.T) {
	const quietPeriod = 100 * time.Millisecond
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g, start := b.Group(engine.Config{}), time.Now()
		conn, c := b.Open(g, nil, engine.OnOpen(func(c *engine.Context) error {
			c.PauseRead()
			return nil
		}))
		putWire(t, conn, []byte("unread"))
		require.NoError(t, testbed.On(t, c, c.Close))
		wantWireEOF(t, conn)
		require.NoError(t, causeOfClose(t, c))
		assert.GreaterOrEqual(t, time.Since(start), quietPeriod)
	})
}
