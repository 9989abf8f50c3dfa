package engine_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestBudgetHoldsBackAnUploadToAHandlerThatKeepsItsBuffers(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Budget: miB}.WithBudgetGrace(time.Hour))
		kept := make(chan *bufpool.Held, 1<<16)
		conn, _ := b.Open(g, narrowWire(engine.Limits{}), engine.OnRead(func(_ *engine.Context, in *bufpool.Buf) error {
			kept <- in.Hold()
			return nil
		}))
		require.NoError(t, conn.SetWriteBuffer(128*kiB))
		sent := testbed.Flood(t, conn, wireNoise())
		testbed.Until(t, "the budget is spent", func() bool {
			sent += testbed.Flood(t, conn, wireNoise()[sent:])
			return g.PastBudget()
		})
		assert.Less(t, g.Used(), 4*miB)
		for seen := 0; seen < sent; {
			piece := testbed.Receive(t, kept)
			require.True(t, bytes.HasPrefix(wireNoise()[seen:], piece.Bytes()))
			seen += piece.Len()
			piece.Release()
		}
		assert.Zero(t, g.Used())
	})
}

func TestBudgetAbortsOnlyTheLargestStalledChannels(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		const grace = 80 * time.Millisecond
		g := b.Group(engine.Config{Budget: 11 * miB / 2, Loops: 2}.WithBudgetGrace(grace))
		_, large := openStalled(b, g, engine.Limits{}, 5*miB)
		start := time.Now()
		small, _ := openStalled(b, g, engine.Limits{}, 2*miB)
		assert.ErrorIs(t, causeOfClose(t, large), engine.ErrBudget)
		assert.GreaterOrEqual(t, time.Since(start), grace)
		assert.Contains(t, b.Log.String(), "budget")
		testbed.Until(t, "the group is within its budget", func() bool { return !g.PastBudget() })
		wantWire(t, small, wireNoise()[:2*miB])
	})
}

func TestBudgetSparesAChannelThatMakesProgress(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		const steps, step, grace = 20, 256 * kiB, 300 * time.Millisecond
		g := b.Group(engine.Config{Budget: 256 * kiB}.WithBudgetGrace(grace))
		conn, c := b.Open(g, narrowWire(engine.Limits{}))
		whole := bufpool.Wrap(wireNoise()[:steps*step], nil) // one block, so no memory is freed until the end
		require.NoError(t, testbed.On(t, c, func() error { return c.Write(&whole.Buf) }))
		whole.Release()
		testbed.Until(t, "the budget is spent", g.PastBudget)
		for i := range steps {
			time.Sleep(grace / 12)
			wantWire(t, conn, wireNoise()[i*step:][:step])
		}
	})
}

func TestChannelsThatHoldNothingAreServedPastTheBudget(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Budget: miB}.WithBudgetGrace(time.Hour))
		openStalled(b, g, engine.Limits{}, 4*miB)
		testbed.Until(t, "the budget is spent", g.PastBudget)
		conn, _ := b.Open(g, nil, testbed.Echo)
		for range 20 {
			wantWireEcho(t, conn)
			putWire(t, conn, wireNoise()[:40*kiB])
			wantWire(t, conn, wireNoise()[:40*kiB])
		}
		assert.True(t, g.PastBudget())
	})
}

func TestGoroutinesWaitAtTheWriteMarkPastTheBudget(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Budget: 3 * miB}.WithBudgetGrace(time.Hour))
		_, c := openStalled(b, g, engine.Limits{}, miB)
		hog := testbed.On(t, c, func() *bufpool.Held { return c.Alloc(4 * miB) })
		testbed.Until(t, "the budget is spent", g.PastBudget)
		written := inBackground(func() error { return c.Channel().Write("x") })
		testbed.Until(t, "the writer waits", c.Channel().HasWaitingWriters)
		hog.Release()
		assert.NoError(t, testbed.Receive(t, written))
	})
}
