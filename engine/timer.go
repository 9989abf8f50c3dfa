package engine

import (
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/internal/timerheap"
)

// timersPerTurn bounds how long timers keep a loop from its sockets.
const timersPerTurn = 1024

// The values of Timer.due that are not a time.
const (
	notDue      = 0
	afterItsRun = forever // a fixed delay counts from the end of the run that is under way
)

// A Timer calls a function on a loop, never before its time.
//
// Resetting it to a later time, which is what a timeout mostly sees, only changes a number.
type Timer struct {
	loop    *Loop
	context *Context // set if the timer ends with a channel
	f       func()
	period  time.Duration // positive for a fixed rate, negative for a fixed delay

	// due is the truth. The loop's heap may still have the timer earlier, or have it though stopped.
	due    atomic.Int64
	posted atomic.Bool
	ran    atomic.Bool

	position   timerheap.Position
	prev, next *Timer // among the timers of the channel
}

// Schedule has the loop call f once, after delay.
func (l *Loop) Schedule(delay time.Duration, f func()) *Timer { return l.startTimer(delay, 0, f) }

// ScheduleAtFixedRate has the loop call f after delay, and then every period. Runs that a busy loop
// has missed are skipped, as by [time.Ticker]. It panics unless period is positive.
func (l *Loop) ScheduleAtFixedRate(delay, period time.Duration, f func()) *Timer {
	return l.startTimer(delay, mustBePositive(period), f)
}

// ScheduleWithFixedDelay has the loop call f after delay, and then again each time that pause has
// passed since f returned. It panics unless pause is positive.
func (l *Loop) ScheduleWithFixedDelay(delay, pause time.Duration, f func()) *Timer {
	return l.startTimer(delay, -mustBePositive(pause), f)
}

func mustBePositive(period time.Duration) time.Duration {
	if period <= 0 {
		panic("whorl: a timer's period must be positive, not " + period.String())
	}
	return period
}

func (l *Loop) startTimer(delay, period time.Duration, f func()) *Timer {
	t := &Timer{loop: l, f: f, period: period}
	t.Reset(delay)
	return t
}

// Schedule has the loop call f once, after delay, as a callback of this handler. The timer stops
// by itself when the channel closes, and does not fire once the handler has been removed.
func (c *Context) Schedule(delay time.Duration, f func()) *Timer {
	t := &Timer{loop: c.checkedLoop(), context: c, f: f}
	t.arm(delay)
	return t
}

// arm is Reset on the timer's own loop.
func (t *Timer) arm(delay time.Duration) {
	t.due.Store(later(t.loop.group.clock(), delay))
	t.place()
}

func later(now, delay time.Duration) int64 {
	return int64(now + min(max(delay, 0), afterItsRun-1-now))
}

// Reset makes the timer due after delay, even if it has run or been stopped. It reports whether
// the timer was pending.
func (t *Timer) Reset(delay time.Duration) bool {
	due := later(t.loop.group.clock(), delay)
	was := t.due.Swap(due)
	if was == notDue || due < was {
		t.tellLoop()
	}
	return was != notDue
}

// Stop cancels the timer, and reports whether it was pending. If so, its function will not be
// called again, though from another goroutine a periodic run that has come due may still go ahead.
func (t *Timer) Stop() bool {
	pending := t.due.Swap(notDue) != notDue
	if pending {
		t.tellLoop()
	}
	return pending
}

// Ran reports whether the timer's function has ever been started.
func (t *Timer) Ran() bool { return t.ran.Load() }

// tellLoop has the loop look at the timer. A loop that will wake before the timer is due is
// left to sleep, until enough has piled up to be worth its while.
func (t *Timer) tellLoop() {
	l := t.loop
	waiting := 0
	if !t.posted.Swap(true) {
		var ok bool
		if waiting, ok = l.tasks.Push(t); !ok {
			t.posted.Store(false)
			t.due.Store(notDue)
		}
	}
	due := t.due.Load()
	if due != notDue && due < l.sleepUntil.Load() || waiting >= manyTasks/2 || l.index == transient {
		l.wake()
	}
}

func (t *Timer) run(*Loop) {
	t.posted.Store(false)
	t.place()
}

// place brings the heap into line with t.due.
func (t *Timer) place() {
	due := t.due.Load()
	if t.context != nil && t.context.ch.is(gone) {
		t.cancel()
		return
	}
	if due == notDue {
		t.remove()
		return
	}
	if t.context != nil && !t.position.Queued() {
		first := &t.context.ch.extras().timers
		if t.next, *first = *first, t; t.next != nil {
			t.next.prev = t
		}
	}
	t.loop.timers.Set(&t.position, t, time.Duration(due))
}

// cancel is Stop on the timer's own loop.
func (t *Timer) cancel() {
	t.due.Store(notDue)
	t.remove()
}

func (t *Timer) remove() {
	if !t.position.Queued() {
		return
	}
	if t.loop.timers.Remove(&t.position); t.context == nil {
		return
	}
	if t.next != nil {
		t.next.prev = t.prev
	}
	if t.prev != nil {
		t.prev.next = t.next
	} else {
		t.context.ch.extra.timers = t.next
	}
	t.prev, t.next = nil, nil
}

func (l *Loop) runTimers() {
	for n := 0; n < timersPerTurn && l.timers.Len() > 0; n++ {
		t, first := l.timers.First()
		if first > l.now {
			return
		}
		l.worked = true
		due := t.due.Load()
		fires := due != notDue && due <= int64(l.now) && t.due.CompareAndSwap(due, t.dueAfter(due))
		if t.place(); fires {
			t.fire()
		}
	}
}

func (t *Timer) dueAfter(due int64) int64 {
	switch now := t.loop.now; {
	case t.period > 0:
		return later(now, t.period-(now-time.Duration(due))%t.period)
	case t.period < 0:
		return afterItsRun
	}
	return notDue
}

func (t *Timer) fire() {
	l := t.loop
	l.callback++
	if t.context != nil && t.context.Removed() {
		return
	}
	if t.ran.Store(true); t.context != nil {
		t.context.invoke(hookCall, t.f)
		return
	}
	taskFunc(t.f).run(l)
	if t.period < 0 && t.due.CompareAndSwap(afterItsRun, later(l.group.clock(), -t.period)) {
		t.place()
	}
}
