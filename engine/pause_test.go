package engine_test

import (
	"bytes"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestPauseStopsAStreamingClientAndLosesNothing(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		var seen, reads atomic.Int64
		g := b.Group(engine.Config{})
		var pauser *engine.Context
		conn, c := b.Open(g, nil, engine.OnRead(func(c *engine.Context, in *bufpool.Buf) error {
			assert.True(t, bytes.HasPrefix(wireNoise()[seen.Load():], in.Bytes()))
			if seen.Add(int64(in.Len())); reads.Add(1) == 1 {
				pauser = c
				c.PauseRead()
			}
			return nil
		}))
		sent := testbed.Flood(t, conn, wireNoise())
		require.NoError(t, conn.CloseWrite())
		testbed.Until(t, "the handler has paused", func() bool { return testbed.On(t, c, c.Paused) })
		assert.EqualValues(t, 1, reads.Load())
		assert.Less(t, g.Used(), 3*miB)
		testbed.Do(t, c, pauser.ResumeRead)
		require.NoError(t, causeOfClose(t, c))
		assert.EqualValues(t, sent, seen.Load())
	})
}

func TestInputGoesOnOnlyWhenEveryPauseHasCleared(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil, testbed.Echo, engine.Named("other", dropInput))
		reasons := []struct{ pause, resume func() }{
			{c.Channel().PauseRead, c.Channel().ResumeRead},
			{func() { c.PauseRead(); c.PauseRead() }, c.ResumeRead},
			{func() { c.AddBacklog(miB) }, func() { c.AddBacklog(-miB) }},
			{func() { c.Pipeline().Get("other").PauseRead() }, func() {
				assert.NoError(t, c.Pipeline().Replace("other", engine.Named("other", dropInput)))
			}},
		}
		for first := range reasons {
			for _, reason := range reasons {
				testbed.Do(t, c, reason.pause)
			}
			putWire(t, conn, []byte("x"))
			for i := range reasons {
				passTurns(t, c)
				require.True(t, testbed.On(t, c, c.Paused))
				require.LessOrEqual(t, testbed.On(t, c, c.Delivered), int64(first))
				testbed.Do(t, c, reasons[(first+i)%len(reasons)].resume)
			}
			wantWire(t, conn, []byte("x"))
		}
	})
}

// stutter is a decoder that is paused and resumed in each read, and so has a rest for OnResume.
type stutter struct{ rest *bufpool.Held }

func (s *stutter) OnRead(c *engine.Context, msg any) error {
	if s.rest != nil {
		return c.Write("input overtook OnResume")
	}
	s.rest = msg.(*bufpool.Buf).Hold()
	c.PauseRead()
	c.ResumeRead()
	return nil
}

func (s *stutter) OnResume(c *engine.Context) error {
	if s.rest == nil {
		return nil
	}
	defer s.OnRemove(c)
	return c.Write(s.rest)
}

func (s *stutter) OnRemove(*engine.Context) {
	if s.rest != nil {
		s.rest.Release()
		s.rest = nil
	}
}

func TestResumeComesBeforeNewInputAndEOF(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil, new(stutter))
		passTurns(t, c)
		require.NoError(t, testbed.On(t, c, func() error { // so that one turn finds it all
			putWire(t, conn, wireNoise()[:40*kiB])
			return conn.CloseWrite()
		}))
		wantWire(t, conn, wireNoise()[:40*kiB])
		wantWireEOF(t, conn)
	})
}

func TestPausedChannelNoticesAReset(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil)
		c.Channel().PauseRead()
		passTurns(t, c)
		putWire(t, conn, []byte("unread"))
		resetWire(t, conn)
		assert.ErrorIs(t, causeOfClose(t, c), syscall.ECONNRESET)
	})
}
