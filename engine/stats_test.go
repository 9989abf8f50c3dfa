package engine_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// awaitStats polls, since a snapshot trails the loop by a turn and has no event of its own.
func awaitStats(t *testing.T, g *engine.Group, holds func(engine.Stats) bool) engine.Stats {
	t.Helper()
	require.Eventually(t, func() bool { return holds(g.Stats()[0]) }, testbed.Patience, time.Millisecond)
	return g.Stats()[0]
}

func TestStatsCountTrafficAndClosesByCause(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		listener := bed.Listen(g, testbed.Handlers(engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
			if b.String() == "bad" {
				return errors.New("bad")
			}
			return c.Write("pong!")
		})), nil)
		ping := func(text string) net.Conn {
			conn := bed.Dial(listener)
			_, err := io.WriteString(conn, text)
			require.NoError(t, err)
			_, _ = io.ReadFull(conn, make([]byte, 5)) // the bad one is reset
			return conn
		}
		clean, reset := ping("ping"), ping("ping")
		ping("bad")
		ping("ping")
		// A reset may be reported in place of the send before it, which is then not counted.
		awaitStats(t, g, func(s engine.Stats) bool { return s.BytesWritten == 15 })
		require.NoError(t, clean.Close())
		require.NoError(t, reset.(*net.TCPConn).SetLinger(0))
		require.NoError(t, reset.Close())

		s := awaitStats(t, g, func(s engine.Stats) bool {
			return s.Channels == 2 && s.BytesRead == 15 && s.BytesWritten == 15 && s.Busy > 0
		})
		assert.Equal(t, map[engine.CloseCause]int64{
			engine.ClosedCleanly: 1, engine.ClosedByNetwork: 1, engine.ClosedByError: 1,
			engine.ClosedByBacklog: 0, engine.ClosedByBudget: 0, engine.ClosedByTimeout: 0, engine.ClosedByShutdown: 0,
		}, s.Closes)
		assert.Equal(t, "whorl-loop-0", s.Loop)
		assert.Positive(t, s.Tasks)
	})
}

func TestStatsShowWhatAStalledPeerHolds(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		var kept *bufpool.Held
		conn := bed.Dial(bed.Listen(g, testbed.Handlers(
			engine.OnOpen(func(c *engine.Context) error {
				kept = c.Alloc(4096)
				return c.WriteBytes(make([]byte, 32<<20))
			}),
			engine.OnClose(func(*engine.Context, error) { kept.Release() }),
		), nil))
		awaitStats(t, g, func(s engine.Stats) bool { return s.Paused == 1 && s.QueuedBytes > 1<<20 && s.HeldBytes == 4096 })
		require.NoError(t, conn.Close())
		awaitStats(t, g, func(s engine.Stats) bool { return s.Paused == 0 && s.QueuedBytes == 0 && s.HeldBytes == 0 })
	})
}

func TestStatsSortTurnsByLength(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		const long = 5 * time.Millisecond
		g := bed.Group(engine.Config{})
		require.NoError(t, g.Next().Execute(func() { time.Sleep(long) }))
		s := awaitStats(t, g, func(s engine.Stats) bool { return s.Busy >= long })
		var longTurns int64
		for _, bucket := range s.Turns {
			if bucket.Below == 0 || bucket.Below > long {
				longTurns += bucket.Count
			}
		}
		assert.Positive(t, longTurns)
		assert.Equal(t, 4*time.Microsecond, s.Turns[0].Below)
		assert.Zero(t, s.Turns[len(s.Turns)-1].Below)
	})
}
