package engine_test

import (
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestWritePromisesWaitForTheKernelInOrder(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(engine.Limits{}))
		var small, large, flushed engine.Promise
		require.NoError(t, testbed.On(t, c, func() error {
			return errors.Join(c.WriteWith(wireNoise()[:10], &small), c.WriteWith(wireNoise()[10:2*miB], &large), c.Flush(&flushed))
		}))
		testbed.Await(t, &small.Future)
		passTurns(t, c)
		assert.True(t, stillPending(&large.Future))
		assert.True(t, stillPending(&flushed.Future))
		wantWire(t, conn, wireNoise()[:2*miB])
		testbed.Await(t, &flushed.Future)
		assert.False(t, stillPending(&large.Future))
		testbed.Until(t, "all is acknowledged", func() bool { return testbed.On(t, c, c.Delivered) == 2*miB })
	})
}

func TestOnePromiseCanPaceAWholeStream(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil)
		var p engine.Promise
		var next func(struct{}, error)
		left := wireNoise()[:miB]
		next = func(_ struct{}, err error) {
			if assert.NoError(t, err); len(left) == 0 {
				assert.NoError(t, c.Close())
				return
			}
			p.Reset()
			p.OnDone(next)
			assert.NoError(t, c.WriteWith(left[:4*kiB], &p))
			left = left[4*kiB:]
		}
		require.NoError(t, c.Channel().Loop().Execute(func() { next(struct{}{}, nil) }))
		wantWire(t, conn, wireNoise()[:miB])
		wantWireEOF(t, conn)
	})
}

func TestFlushAfterAnEndingFollowsWhatIsStillQueued(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{}, miB)
		c.Channel().CloseWrite()
		afterHalf := c.Channel().Flush()
		c.Channel().Close()
		afterClose := c.Channel().Flush()
		wantWire(t, conn, wireNoise()[:miB])
		testbed.Await(t, afterHalf)
		testbed.Await(t, afterClose)
	})
}

func TestWritePromiseFailsWithTheChannelsCause(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		_, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{}, miB)
		flushed, reason := c.Channel().Flush(), errors.New("reason")
		c.Channel().Abort(reason)
		_, err := testbed.Outcome(t, flushed)
		assert.ErrorIs(t, err, reason)
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

func TestSpentPromiseIsRefused(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		_, c := b.Open(b.Group(engine.Config{}), nil)
		var p engine.Promise
		require.NoError(t, c.Channel().WriteWith(t.Context(), "x", &p))
		testbed.Await(t, &p.Future)
		assert.ErrorContains(t, c.Channel().WriteWith(t.Context(), "x", &p), "Reset")
		assert.ErrorContains(t, testbed.On(t, c, func() error { return c.WriteWith("x", &p) }), "Reset")
		assert.ErrorContains(t, causeOfClose(t, c), "Reset")
	})
}
