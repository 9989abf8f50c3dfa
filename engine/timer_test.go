package engine_test

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestTimersRunOnceInOrderAndNeverEarly(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l, j := oneLoop(b), newJournal()
		var timers []*engine.Timer
		runOn(t, l, func() {
			for _, delay := range []time.Duration{math.MaxInt64, -time.Second, 0, time.Millisecond, 10 * time.Millisecond} {
				start := time.Now()
				timers = append(timers, l.Schedule(delay, func() { j.note("%v %v", delay, l.InLoop() && time.Since(start) >= delay) }))
			}
		})
		j.want(t, "-1s true", "0s true", "1ms true", "10ms true")
		assert.True(t, timers[1].Ran())
		assert.False(t, timers[1].Stop())
		assert.False(t, timers[0].Ran())
		assert.True(t, timers[0].Stop())
		assert.False(t, timers[0].Stop())
		assert.Empty(t, j)
	})
}

func TestTimerResetsEarlierLaterAndAfterItsRun(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l, fired := oneLoop(b), make(chan time.Time, 1)
		timer := l.Schedule(time.Hour, func() { fired <- time.Now() })
		runOn(t, l, func() {})
		assert.True(t, timer.Reset(0))
		testbed.Receive(t, fired)

		start := time.Now()
		runOn(t, l, func() {
			assert.False(t, timer.Reset(time.Millisecond))
			_ = l.Execute(func() { timer.Reset(20 * time.Millisecond) })
		})
		assert.GreaterOrEqual(t, testbed.Receive(t, fired).Sub(start), 20*time.Millisecond)
	})
}

func TestTimerEitherStopsOrRuns(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		var runs, due atomic.Int64
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() {
				timer := l.Schedule(time.Hour, func() { runs.Add(1) })
				timer.Stop()
				for i := range 2000 {
					timer.Reset(time.Duration(i%3) * time.Microsecond)
					if runtime.Gosched(); !timer.Stop() {
						due.Add(1)
					}
				}
			})
		}
		racers.Wait()
		shutDownCleanly(t, l.Group())
		assert.Equal(t, due.Load(), runs.Load())
	})
}

func TestTimerWakesALoopThatIsFallingAsleep(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l, fired := oneLoop(b), make(chan struct{}, 1)
		timer := l.Schedule(time.Hour, func() { fired <- struct{}{} })
		for i := range 500 {
			timer.Reset(time.Duration(i%50) * time.Microsecond)
			testbed.Receive(t, fired)
			timer.Reset(time.Hour)
		}
	})
}

func TestPeriodicTimersKeepTheirRateOrTheirDelay(t *testing.T) {
	ch, j := enginetest.New(t, swallow), newJournal()
	l := ch.Channel().Loop()
	rate := l.ScheduleAtFixedRate(time.Second, 10*time.Second, func() { j.note("rate") })
	delay := l.ScheduleWithFixedDelay(2*time.Second, 7*time.Second, func() { j.note("delay") })
	ch.Advance(21 * time.Second)
	j.want(t, "rate", "delay", "delay", "rate", "delay", "rate") // at 1, 2, 9, 11, 16 and 21
	assert.True(t, rate.Stop())
	assert.True(t, delay.Stop())
	ch.Advance(time.Minute)
	assert.Empty(t, j)
	assert.Panics(t, func() { l.ScheduleAtFixedRate(0, 0, func() {}) })
	assert.Panics(t, func() { l.ScheduleWithFixedDelay(0, -1, func() {}) })
}

func TestFixedDelayCountsFromTheEndOfARun(t *testing.T) {
	const pause = 5 * time.Millisecond
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l, gaps := oneLoop(b), make(chan time.Duration, 8)
		var timer *engine.Timer
		var ended time.Time
		runs := 0
		runOn(t, l, func() {
			timer = l.ScheduleWithFixedDelay(0, pause, func() {
				if runs++; runs == 3 {
					assert.True(t, timer.Stop())
				}
				gaps <- time.Since(ended)
				time.Sleep(pause)
				ended = time.Now()
			})
		})
		for range 3 {
			assert.GreaterOrEqual(t, testbed.Receive(t, gaps), pause)
		}
		l.Schedule(4*pause, func() { gaps <- 0 })
		assert.Zero(t, testbed.Receive(t, gaps), "it has stopped itself")
	})
}

func TestFixedRateSkipsTheRunsThatItMissed(t *testing.T) {
	const period = 10 * time.Millisecond
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l, starts := oneLoop(b), make(chan time.Time, 64)
		var resumed time.Time
		runOn(t, l, func() {
			l.ScheduleAtFixedRate(0, period, func() { starts <- time.Now() })
			time.Sleep(5 * period)
			resumed = time.Now()
		})
		testbed.Receive(t, starts)
		testbed.Receive(t, starts)
		assert.GreaterOrEqual(t, testbed.Receive(t, starts).Sub(resumed), period)
	})
}

func TestTimerSetAfterALongCallbackIsNotEarly(t *testing.T) {
	const delay = 20 * time.Millisecond
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		waits := make(chan time.Duration, 2)
		newDuplex(b, testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			time.Sleep(2 * delay)
			start := time.Now()
			c.Schedule(delay, func() { waits <- time.Since(start) })
			c.Channel().Loop().Schedule(delay, func() { waits <- time.Since(start) })
			return nil
		})))
		assert.GreaterOrEqual(t, testbed.Receive(t, waits), delay)
		assert.GreaterOrEqual(t, testbed.Receive(t, waits), delay)
	})
}

func TestHandlersTimerEndsWithItsHandlerOrChannel(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d, j := newDuplex(b, testbed.Handlers(engine.Named("stays", swallow), engine.Named("goes", swallow))), newJournal()
		var late []*engine.Timer
		runOn(t, d.server.Loop(), func() {
			p := d.server.Pipeline()
			for range 3 {
				late = append(late, p.Get("stays").Schedule(time.Hour, func() {}))
			}
			p.Get("goes").Schedule(0, func() { j.note("removed") })
			p.Get("stays").Schedule(time.Millisecond, func() { panic("boom") })
			assert.NoError(t, p.Remove("goes"))
			assert.True(t, late[1].Stop())
		})
		assert.ErrorContains(t, failureOf(t, d.server.Closed()), "boom")
		assert.False(t, late[0].Stop())
		assert.False(t, late[2].Stop())
		late[0].Reset(0)
		d.server.Loop().Schedule(time.Millisecond, func() { j.note("loop") })
		j.want(t, "loop")
		assert.False(t, late[0].Ran())
	})
}

func TestStoppedTimersAreLetGo(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		var timers []weak.Pointer[engine.Timer]
		for range 10_000 {
			timer := l.Schedule(time.Hour, func() {})
			timer.Reset(2 * time.Hour)
			timer.Stop()
			timers = append(timers, weak.Make(timer))
		}
		runOn(t, l, func() {})
		runtime.GC()
		assert.Empty(t, slices.DeleteFunc(timers, func(p weak.Pointer[engine.Timer]) bool { return p.Value() == nil }))
	})
}

func TestTimerResetAndStopAllocateNothing(t *testing.T) {
	if build.Checked {
		t.Skip("the checks allocate")
	}
	timer := oneLoop(testbed.New(t, engine.Blocking, "local")).Schedule(time.Hour, func() {})
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		timer.Reset(time.Hour)
		timer.Stop()
	}))
}
