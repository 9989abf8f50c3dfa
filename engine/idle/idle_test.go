package idle_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/engine/idle"
)

const (
	limit = 8 * time.Second
	step  = limit / 8
)

var large = strings.Repeat("x", 1<<20)

func idleEvents(ch *enginetest.Channel) (events []idle.Event) {
	for _, event := range ch.Events() {
		if e, ok := event.(idle.Event); ok {
			events = append(events, e)
		}
	}
	return events
}

// wantEvent checks that the next event comes after exactly the limit.
func wantEvent(t *testing.T, ch *enginetest.Channel, want idle.Event) {
	t.Helper()
	ch.Advance(limit - 1)
	require.Empty(t, idleEvents(ch))
	ch.Advance(1)
	require.Equal(t, []idle.Event{want}, idleEvents(ch))
}

// wantTimeout checks that the channel times out no sooner than the limit, and at most late after it.
func wantTimeout(t *testing.T, ch *enginetest.Channel, late time.Duration) {
	t.Helper()
	ch.Advance(limit - 1)
	require.NoError(t, ch.Err())
	ch.Advance(late + 1)
	require.ErrorIs(t, ch.Err(), idle.ErrTimeout)
	require.ErrorIs(t, ch.Err(), os.ErrDeadlineExceeded)
}

func TestEventsRepeatAndCount(t *testing.T) {
	ch := enginetest.New(t, idle.Watch(idle.Read, limit))
	wantEvent(t, ch, idle.Event{Kind: idle.Read, Count: 1})
	wantEvent(t, ch, idle.Event{Kind: idle.Read, Count: 2})
	ch.Advance(limit / 3)
	ch.Feed("a")
	wantEvent(t, ch, idle.Event{Kind: idle.Read, Count: 1})
}

func TestEachKindCountsItsOwnActivity(t *testing.T) {
	for _, kind := range []idle.Kind{idle.Read, idle.Write, idle.Both} {
		for _, activity := range []idle.Kind{idle.Read, idle.Write} {
			ch := enginetest.New(t, idle.Watch(kind, limit))
			for range 5 {
				ch.Advance(limit - 1)
				if activity == idle.Read {
					ch.Feed("a")
				} else {
					require.NoError(t, ch.Write("a"))
				}
			}
			assert.Equal(t, kind&activity == 0, len(idleEvents(ch)) > 0, "%v, with activity %d", kind, activity)
		}
	}
}

func TestABurstIsNoticedAtMostAStepLate(t *testing.T) {
	for messages := 1; messages < 10; messages++ {
		ch := enginetest.New(t, idle.ReadTimeout(limit))
		for range messages {
			ch.Advance(step / 3)
			ch.Feed("a")
		}
		wantTimeout(t, ch, step)
	}
}

func TestOurOwnPauseIsNotIdleness(t *testing.T) {
	for _, timeout := range []func(time.Duration) engine.Handler{idle.Timeout, idle.ReadTimeout} {
		ch := enginetest.New(t, timeout(limit))
		ch.Channel().PauseRead()
		ch.Settle()
		ch.Advance(5*limit - 1)
		ch.Channel().ResumeRead()
		ch.Settle()
		wantTimeout(t, ch, step)
	}
}

func TestHeartbeatsGoOnDuringAPause(t *testing.T) {
	ch := enginetest.New(t, idle.Watch(idle.Write, limit))
	ch.Channel().PauseRead()
	ch.Settle()
	wantEvent(t, ch, idle.Event{Kind: idle.Write, Count: 1})
}

func TestAPeerThatHasFinishedSendingIsNotLate(t *testing.T) {
	ch := enginetest.New(t, idle.ReadTimeout(limit))
	ch.Do(func(c *engine.Context) { c.ReplyLater() })
	ch.EndInput()
	ch.Advance(5 * limit)
	assert.False(t, ch.Closed())
}

func TestOutputIsIdleOnlyOnceItStopsMoving(t *testing.T) {
	for _, timeout := range []func(time.Duration) engine.Handler{idle.Timeout, idle.ReadTimeout, idle.WriteTimeout} {
		ch := enginetest.New(t, timeout(limit))
		ch.Stall()
		require.NoError(t, ch.Write(large))
		for range 10 {
			ch.Advance(limit - 1)
			ch.StallAfter(1)
		}
		wantTimeout(t, ch, limit)
	}
}

func TestAddingToABacklogIsNotActivity(t *testing.T) {
	for size, handler := range map[int]engine.Handler{len(large): idle.Timeout(limit), 1: idle.WriteTimeout(limit)} {
		ch := enginetest.New(t, handler)
		ch.Stall()
		require.NoError(t, ch.Write(large[:size]))
		for range 3 {
			ch.Advance(limit / 4)
			require.NoError(t, ch.Write("more"))
		}
		ch.Advance(limit/4 + step)
		assert.ErrorIs(t, ch.Err(), idle.ErrTimeout)
	}
}

func TestWriteTimeoutStartsWithTheWrite(t *testing.T) {
	ch := enginetest.New(t, idle.WriteTimeout(limit))
	require.NoError(t, ch.Write("a"))
	ch.Advance(5 * limit)
	ch.Stall()
	require.NoError(t, ch.Write("b"))
	wantTimeout(t, ch, step)
}

func TestARemovedTimeoutIsOver(t *testing.T) {
	ch := enginetest.New(t, engine.Named("timeout", idle.Timeout(limit)))
	ch.Feed("a")
	ch.Do(func(c *engine.Context) { assert.NoError(t, c.Pipeline().Remove("timeout")) })
	ch.Advance(5 * limit)
	assert.False(t, ch.Closed())
}

func TestBadSettingsPanic(t *testing.T) {
	assert.PanicsWithValue(t, "idle: the limit must be positive, not 0s", func() { idle.Timeout(0) })
	assert.PanicsWithValue(t, "idle: the kind must be Read, Write or Both, not 0", func() { idle.Watch(0, limit) })
}

func TestAPeerThatTheBudgetHoldsBackIsNotIdle(t *testing.T) {
	ch := enginetest.NewWith(t, engine.Config{Budget: 128 << 10}, func(p *engine.Pipeline) { p.AddLast(idle.ReadTimeout(limit)) })
	var kept *bufpool.Held
	ch.Do(func(c *engine.Context) { kept = c.Alloc(1 << 20) })
	reading := func() (on bool) {
		ch.Do(func(c *engine.Context) { on = c.Reading() })
		return on
	}
	ch.Await(func() bool {
		ch.Feed("x")
		return ch.Unread() > 0
	})
	ch.Advance(3 * limit)
	assert.False(t, ch.Closed() || reading())
	kept.Release()
	ch.Await(func() bool { return ch.Unread() == 0 })
	wantTimeout(t, ch, step)
}

func TestATimeoutIsCountedAsOne(t *testing.T) {
	ch := enginetest.New(t, idle.Timeout(limit))
	ch.Advance(limit)
	assert.EqualValues(t, 1, ch.Channel().Loop().Group().Stats()[0].Closes[engine.ClosedByTimeout])
}
