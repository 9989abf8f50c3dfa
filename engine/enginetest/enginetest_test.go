package enginetest_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var echo = engine.OnRead(func(c *engine.Context, msg any) error { return c.Write(msg) })

func TestEachPieceIsOneRead(t *testing.T) {
	ch := enginetest.New(t)
	ch.Feed("a", "", "bc")
	ch.FeedBytes([]byte("def"))
	assert.Equal(t, []string{"a", "bc", "def"}, ch.Strings())
	assert.Empty(t, ch.Messages())
}

func TestSplits(t *testing.T) {
	assert.Equal(t, [][]string{{"abc"}, {"a", "bc"}, {"ab", "c"}, {"a", "b", "c"}}, slices.Collect(enginetest.Splits("abc")))
}

type batchEnds struct{}

func (batchEnds) OnReadDone(c *engine.Context) error { return c.Write("|") }

func TestMessagesTakeTheWayOfInput(t *testing.T) {
	ch := enginetest.New(t, batchEnds{})
	ch.Channel().PauseRead()
	ch.Settle()
	ch.Feed("first")
	ch.FeedMessage(2, 3.5)
	assert.Empty(t, ch.Messages())
	assert.Positive(t, ch.Unread())

	ch.Channel().ResumeRead()
	ch.Settle()
	assert.Equal(t, []string{"first", "2", "3.5"}, ch.Strings())
	assert.Equal(t, "|||", ch.Written())
	assert.Zero(t, ch.Unread())
}

func TestHandlersAddedLaterComeBeforeTheEnd(t *testing.T) {
	ch := enginetest.New(t, engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		c.Pipeline().AddLast(engine.OnRead(func(c *engine.Context, n int) error { c.FireRead(n + 1); return nil }))
		c.FireRead(b.Len())
		return nil
	}))
	ch.Feed("x", "x")
	assert.Equal(t, []any{2, 3}, ch.Messages())
}

func TestWhatALateHandlersTimerFiresIsRecorded(t *testing.T) {
	ch := enginetest.New(t)
	ch.Do(func(c *engine.Context) {
		c.Pipeline().AddLast(engine.OnOpen(func(c *engine.Context) error {
			c.Schedule(time.Second, func() { c.FireRead("message"); c.FireEvent("event") })
			return nil
		}))
	})
	ch.Advance(time.Second)
	assert.Equal(t, []any{"message"}, ch.Messages())
	assert.Equal(t, []any{"event"}, ch.Events())
}

func TestWritePassesEveryHandler(t *testing.T) {
	ch := enginetest.New(t, engine.OnWrite(func(c *engine.Context, n int) error { return c.Write(fmt.Sprint(n, ";")) }))
	require.NoError(t, ch.Write(1, 2))
	assert.Equal(t, "1;2;", ch.Written())
	require.ErrorContains(t, ch.Write(true), "bool")
	assert.ErrorIs(t, ch.Write(3), net.ErrClosed)
}

func TestEndings(t *testing.T) {
	broken := errors.New("broken")
	for name, test := range map[string]struct {
		act   func(*enginetest.Channel)
		cause error
	}{
		"end of input": {act: (*enginetest.Channel).EndInput},
		"close":        {act: (*enginetest.Channel).Close},
		"shutdown":     {act: (*enginetest.Channel).Shutdown},
		"reset":        {(*enginetest.Channel).Reset, syscall.ECONNRESET},
		"error":        {func(ch *enginetest.Channel) { ch.Do(func(c *engine.Context) { c.FireError(broken) }) }, broken},
	} {
		t.Run(name, func(t *testing.T) {
			ch := enginetest.New(t, echo)
			ch.Feed("x")
			require.False(t, ch.Closed())
			test.act(ch)
			assert.True(t, ch.Closed())
			assert.ErrorIs(t, ch.Err(), test.cause)
			assert.Equal(t, test.cause == nil, ch.OutputEnded())
			assert.Equal(t, name == "error", strings.Contains(ch.Log(), "error=broken"))
		})
	}
}

func TestDrainingCanBeTakenOver(t *testing.T) {
	ch := enginetest.New(t, echo, engine.OnEvent(func(c *engine.Context, _ engine.Draining) error { return c.Write("bye") }))
	ch.Shutdown()
	ch.Feed("!")
	assert.Equal(t, "bye!", ch.Written())
	ch.EndInput()
	assert.Equal(t, []any{engine.InputClosed{}}, ch.Events())
	assert.True(t, ch.Closed())
}

func TestTimersFireAtTheirOwnTimes(t *testing.T) {
	ch := enginetest.New(t)
	var fired []time.Duration
	ch.Do(func(c *engine.Context) {
		start := c.Now()
		note := func() { fired = append(fired, c.Now().Sub(start)) }
		c.Schedule(5*time.Second, note)
		c.Schedule(time.Second, func() { note(); c.Schedule(time.Second, note) })
		c.Schedule(5*time.Second+1, note)
	})
	ch.Advance(5 * time.Second)
	assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, 5 * time.Second}, fired)
}

func TestABurstOfTasksRunsWithTheClockStopped(t *testing.T) {
	ch := enginetest.New(t)
	ran := 0
	for range 2 {
		ch.Do(func(c *engine.Context) {
			for range 100 {
				assert.NoError(t, c.Channel().Loop().Execute(func() { ran++ }))
			}
		})
	}
	assert.Equal(t, 200, ran)
}

func TestAStalledPeerPushesBack(t *testing.T) {
	ch := enginetest.NewWith(t, engine.Config{Limits: engine.Limits{HighWater: 4096}}, func(p *engine.Pipeline) { p.AddLast(echo) })
	bulk := strings.Repeat("x", 8000)
	ch.Stall()
	ch.Feed(bulk, "tail")
	assert.Equal(t, 4, ch.Unread())
	ch.StallAfter(3)
	assert.Equal(t, "xxx", ch.Written())
	ch.Resume()
	assert.Equal(t, bulk[3:]+"tail", ch.Written())
	assert.Equal(t, []any{engine.Writability{}, engine.Writability{Writable: true}}, ch.Events())

	ch.Stall()
	ch.Feed("never read")
	ch.Close()
	ch.Advance(time.Minute)
	assert.ErrorIs(t, ch.Err(), engine.ErrCloseTimeout)
}

func TestAwaitWaitsForOffloadedWork(t *testing.T) {
	ch := enginetest.New(t, engine.Offload(nil, func(w *engine.Work, b *bufpool.Buf) error { return w.Write(b) }))
	ch.Feed("a", "b")
	ch.EndInput()
	ch.Await(ch.Closed)
	assert.Equal(t, "ab", ch.Written())
}

func TestAKeptSliceIsSpoiled(t *testing.T) {
	var kept []byte
	ch := enginetest.New(t, engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error { kept = b.Bytes(); return nil }))
	ch.Feed("abc")
	assert.Equal(t, "\xdb\xdb\xdb", string(kept))
}

func TestAFailedInitClosesTheChannel(t *testing.T) {
	ch := enginetest.New(t, 42)
	assert.ErrorContains(t, ch.Err(), "int is not a handler")
}

type failures struct {
	*testing.T
	all []string
}

func (f *failures) Errorf(format string, args ...any) {
	f.all = append(f.all, fmt.Sprintf(format, args...))
}

func TestEachLeakFailsWithItsStack(t *testing.T) {
	got := &failures{T: t}
	ch := enginetest.New(got, engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		b.Hold()
		c.Alloc(1)
		c.FireRead(b)
		return nil
	}))
	ch.Feed("x")
	ch.Finish()
	require.Len(t, got.all, 2)
	for _, failure := range got.all {
		assert.Contains(t, failure, "TestEachLeakFailsWithItsStack")
	}
}

func TestAPanicInDoFailsTheTest(t *testing.T) {
	got := &failures{T: t}
	enginetest.New(got).Do(func(*engine.Context) { panic("oops") })
	assert.Equal(t, []string{"enginetest: panic: oops"}, got.all)
}

func BenchmarkLifeOfAChannel(b *testing.B) {
	for b.Loop() {
		ch := enginetest.New(nil, echo)
		ch.Feed("hello")
		ch.Finish()
	}
}
