package engine_test

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestStaleChannelCannotReachItsDescriptorsNewOwner(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		conn, stale := b.Open(g, nil)
		require.NoError(t, conn.Close())
		require.NoError(t, causeOfClose(t, stale))
		successor, _ := b.Open(g, nil, testbed.Echo)

		ch := stale.Channel()
		assert.ErrorIs(t, ch.Write("stale"), net.ErrClosed)
		assert.False(t, ch.Writable())
		_, err := testbed.Outcome(t, ch.Flush())
		assert.ErrorIs(t, err, net.ErrClosed)
		ch.PauseRead()
		ch.CloseWrite()
		ch.Abort(nil)
		testbed.Await(t, ch.Close())
		testbed.Do(t, stale, func() {
			assert.ErrorIs(t, stale.Write("stale"), net.ErrClosed)
			assert.ErrorIs(t, stale.Control(func(uintptr) error { return nil }), net.ErrClosed)
			stale.PauseRead()
			stale.Abort(nil)
			assert.NoError(t, stale.Close())
		})
		passTurns(t, stale)
		wantWireEcho(t, successor)
	})
}

func TestResetUnderQueuedWritesClosesOnce(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		var closes atomic.Int32
		g := b.Group(engine.Config{})
		conn, c := openStalled(b, g, engine.Limits{}, miB, engine.OnClose(func(*engine.Context, error) { closes.Add(1) }))
		for i := range 10_000 {
			if i == 9000 {
				resetWire(t, conn)
			}
			if err := c.Channel().Write("queued"); err != nil {
				require.ErrorIs(t, err, net.ErrClosed)
			}
		}
		other, _ := b.Open(g, nil, testbed.Echo)
		require.Error(t, causeOfClose(t, c))
		wantWireEcho(t, other)
		passTurns(t, c)
		assert.EqualValues(t, 1, closes.Load())
		assert.Zero(t, c.Channel().Backlog())
		assert.Empty(t, b.Log.String())
	})
}

func TestWritesThatRaceAnEndEachResolveOnce(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		for round := range 30 {
			g := b.Group(engine.Config{})
			conn, c := b.Open(g, nil)
			promises, started := make([]engine.Promise, 200), make(chan struct{})
			var resolved atomic.Int32
			written := inBackground(func() error {
				for i := range promises {
					if i == 5*round {
						close(started)
					}
					promises[i].OnDone(func(struct{}, error) { resolved.Add(1) })
					_ = c.Channel().WriteWith(t.Context(), wireNoise()[:100], &promises[i])
				}
				return nil
			})
			<-started
			switch round % 3 {
			case 0:
				c.Channel().Close()
			case 1:
				c.Channel().Abort(nil)
			default:
				_ = g.Shutdown(endedContext())
			}
			require.NoError(t, testbed.Receive(t, written))
			succeeded := 0
			for i := range promises {
				if _, err := testbed.Outcome(t, &promises[i].Future); err == nil {
					require.Equal(t, succeeded, i, "a write succeeded after one had failed")
					succeeded++
				}
			}
			if round%3 == 0 {
				wantWire(t, conn, bytes.Repeat(wireNoise()[:100], succeeded))
			}
			testbed.Until(t, "every listener has been called", func() bool { return int(resolved.Load()) == len(promises) })
			_ = g.Shutdown(endedContext())
		}
	})
}
