package engine_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// besidePeer runs a benchmark on each kernel backend, after the same for the standard library.
func besidePeer(b *testing.B, peer func(*testing.B), ours func(*testing.B, *testbed.Bed)) {
	b.Run("std", func(b *testing.B) {
		b.ReportAllocs()
		peer(b)
	})
	for _, backend := range []engine.Backend{engine.Uring, engine.Epoll} {
		b.Run(string(backend), func(b *testing.B) {
			b.ReportAllocs()
			ours(b, testbed.New(b, backend, "tcp"))
			b.StopTimer()
		})
	}
}

// A stoppable is a timer of either kind.
type stoppable interface {
	Reset(time.Duration) bool
	Stop() bool
}

// benchmarkTimers times b.N calls of a step, from another goroutine and from the loop. There they
// come in tasks of a hundred, as from a turn's callbacks. The time includes all that the loop does for them.
func benchmarkTimers(b *testing.B, prepare func(schedule func(time.Duration, func()) stoppable) (step func(i int), finish func())) {
	inGoroutine := func(b *testing.B, step func(int)) {
		for i := range b.N {
			step(i)
		}
	}
	onLoop := func(b *testing.B, l *engine.Loop, step func(int)) {
		finished, i := make(chan struct{}), 0
		var turn func()
		turn = func() {
			for end := min(i+100, b.N); i < end; i++ {
				step(i)
			}
			if i == b.N {
				close(finished)
			} else {
				_ = l.Execute(turn)
			}
		}
		_ = l.Execute(turn)
		<-finished
	}
	for _, from := range []string{"goroutine", "loop"} {
		b.Run(from, func(b *testing.B) {
			besidePeer(b, func(b *testing.B) {
				step, finish := prepare(func(d time.Duration, f func()) stoppable { return time.AfterFunc(d, f) })
				b.ResetTimer()
				inGoroutine(b, step)
				finish()
			}, func(b *testing.B, bed *testbed.Bed) {
				l := oneLoop(bed)
				step, finish := prepare(func(d time.Duration, f func()) stoppable { return l.Schedule(d, f) })
				runOn(b, l, func() {})
				if b.ResetTimer(); from == "loop" {
					onLoop(b, l, step)
				} else {
					inGoroutine(b, step)
				}
				finish()
				runOn(b, l, func() {})
			})
		})
	}
}

func BenchmarkTimerScheduleAndStop(b *testing.B) {
	benchmarkTimers(b, func(schedule func(time.Duration, func()) stoppable) (func(int), func()) {
		return func(int) { schedule(time.Minute, func() {}).Stop() }, func() {}
	})
}

func BenchmarkTimerReset(b *testing.B) {
	benchmarkTimers(b, func(schedule func(time.Duration, func()) stoppable) (func(int), func()) {
		timer := schedule(time.Minute, func() {})
		return func(int) { timer.Reset(time.Minute) }, func() { timer.Stop() }
	})
}

func BenchmarkTimerFiring(b *testing.B) {
	benchmarkTimers(b, func(schedule func(time.Duration, func()) stoppable) (func(int), func()) {
		var pending sync.WaitGroup
		fired := pending.Done
		return func(int) {
			pending.Add(1)
			schedule(100*time.Microsecond, fired)
		}, pending.Wait
	})
}

// Each operation takes one of a million timers. It resets seven in eight, and replaces the other.
func BenchmarkTimerMillion(b *testing.B) {
	timers := make([]stoppable, 1<<20)
	benchmarkTimers(b, func(schedule func(time.Duration, func()) stoppable) (func(int), func()) {
		for i, old := range timers {
			if old != nil {
				old.Stop()
			}
			timers[i] = schedule(time.Hour, func() {})
		}
		runtime.GC()
		return func(i int) {
			timer := &timers[i*7919%len(timers)]
			if i%8 != 0 {
				(*timer).Reset(time.Hour)
				return
			}
			(*timer).Stop()
			*timer = schedule(time.Hour, func() {})
		}, func() {}
	})
}
