package engine

import (
	"context"
	"math"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/mpsc"
	"github.com/whorl-engine/whorl/internal/timerheap"
)

// yieldInterval is how long a loop may keep its processor from the program's other goroutines.
const yieldInterval = 500 * time.Microsecond

// pushWait is how long a loop sleeps on a half-pushed task, which hides those behind it. Its
// producer may be a timer, which wakes nobody.
const pushWait = 100 * time.Microsecond

// The values of Loop.sleepUntil that are not a time.
const (
	awake   = 0
	parked  = -1 // a transient loop with no goroutine
	forever = math.MaxInt64
)

// transient is the index of a loop that exists for one channel of the blocking backend. It gives
// its goroutine up whenever it has no channel and no timer.
const transient = -1

// A Loop serves its channels, tasks and timers, one callback at a time.
type Loop struct {
	group *Group
	index int
	meter *meter
	tasks *mpsc.Queue[task]
	owner atomic.Int64

	// sleepUntil is set before the loop's last look at its queue, and read after each push, so one
	// side always sees the other.
	sleepUntil atomic.Int64
	_          cpu.CacheLinePad

	// The rest is the loop's own.
	kernel, local port
	channels      int
	timers        timerheap.Heap[*Timer]
	unsettled     []*Channel
	settled       int // how many of those the flush under way has taken
	postponed     []postponedCall
	views         []*bufpool.View
	outboxes      []*outbox
	locals        []any
	scratch       scratch

	now       time.Duration // as of the start of the turn
	lastWork  time.Duration
	lastYield time.Duration
	worked    bool   // in the last turn
	handedOff bool   // a goroutine may be waiting for this loop's processor
	callback  uint32 // counts callbacks, to tell the writes of one from those of the next
}

func newLoop(g *Group, index int, m *meter, queueSize int) *Loop {
	l := &Loop{group: g, index: index, meter: m, tasks: mpsc.New[task](queueSize)}
	l.kernel.loop, l.local.loop = l, l
	return l
}

// Group returns the group that l belongs to.
func (l *Loop) Group() *Group { return l.group }

// String returns the name of the loop's thread, such as whorl-loop-0.
func (l *Loop) String() string { return "whorl-loop-" + strconv.Itoa(l.index) }

func (l *Loop) startGoroutine() {
	l.group.loopStarting(l)
	go func() {
		defer func() {
			if l.index != transient {
				l.group.loopEnded(l)
			}
		}()
		l.serve(goroutineOwner())
	}()
}

func (l *Loop) serve(owner int64) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("whorl.loop", strconv.Itoa(l.index))))
	l.claim(owner)
	l.run()
}

func (l *Loop) run() {
	returned := false
	defer func() {
		if returned {
			return
		}
		// Every callback recovers its own panics, so this is either a bug in the engine or a
		// callback's runtime.Goexit. That cannot be stopped, but it lets deferred calls run.
		if bug := recover(); bug != nil {
			panic(bug)
		}
		l.run()
	}()
	for !l.group.stopping.Load() {
		if !l.worked && l.park() {
			returned = true
			return
		}
		l.turn()
	}
	l.terminate()
	returned = true
}

// turn does one round of everything. Each part is bounded, so that none starves the others.
func (l *Loop) turn() {
	l.poll()
	l.worked = false
	l.kernel.dispatch()
	l.runTimers()
	l.runTasks()
	l.flush()
	l.checkBudget()
	if l.worked {
		l.lastWork = l.now
	}
	// Nothing in a busy loop enters the scheduler, so without this other goroutines could starve.
	if l.handedOff || l.now-l.lastYield >= yieldInterval {
		runtime.Gosched()
		l.handedOff, l.lastYield = false, l.group.clock()
	}
}

// poll sleeps only after a turn that found nothing, so that a busy loop makes no blocking calls.
func (l *Loop) poll() {
	var timeout time.Duration
	if !l.worked && len(l.unsettled) == 0 && l.now-l.lastWork >= l.group.config.BusyPoll {
		timeout = l.prepareToSleep()
	}
	if err := l.kernel.driver.Poll(timeout); err != nil {
		panic("whorl: " + l.String() + " cannot poll: " + err.Error()) // its descriptor was closed under it
	}
	before := l.now
	if l.now = l.group.clock(); timeout != 0 {
		l.sleepUntil.Store(awake)
		if l.now-before >= yieldInterval {
			l.lastYield = l.now
		}
	}
}

func (l *Loop) prepareToSleep() (timeout time.Duration) {
	until, timeout := time.Duration(forever), driver.Forever
	if l.timers.Len() > 0 {
		_, until = l.timers.First()
		timeout = max(until-l.group.clock(), 0)
	}
	if l.tasks.Oversized() && (timeout < 0 || timeout > shrinkDelay) {
		if timeout = shrinkDelay; l.now-l.lastWork >= shrinkDelay {
			l.tasks.Shrink()
		}
	}
	if timeout == 0 {
		return 0
	}
	l.sleepUntil.Store(int64(until))
	if l.tasks.Ready() || l.group.stopping.Load() && l.channels == 0 {
		l.sleepUntil.Store(awake)
		return 0
	}
	if !l.tasks.Empty() && (timeout < 0 || timeout > pushWait) {
		return pushWait
	}
	return timeout
}

// wake costs a system call only if the loop is asleep, and only for the first of its callers.
func (l *Loop) wake() {
	if l.sleepUntil.Load() == awake {
		return
	}
	switch l.sleepUntil.Swap(awake) {
	case awake:
	case parked:
		l.startGoroutine()
	default:
		l.kernel.driver.Wake()
	}
}

// park reports whether a transient loop has given up its goroutine, which must not touch it again.
func (l *Loop) park() bool {
	if l.index != transient || l.channels > 0 || l.timers.Len() > 0 {
		return false
	}
	owner := l.owner.Load()
	l.disclaim()
	l.group.loopEnded(l)
	// The queue is the next goroutine's from the moment of the swap, so it cannot be looked at after.
	// Instead the loop first passes for asleep, and a producer that finds it so calls the swap off.
	l.sleepUntil.Store(forever)
	if !l.tasks.Ready() && l.sleepUntil.CompareAndSwap(forever, parked) {
		return true
	}
	l.sleepUntil.Store(awake)
	l.group.loopStarting(l)
	l.claim(owner)
	return false
}

// flush settles the channels that have changed. What that changes again waits for the next turn.
func (l *Loop) flush() {
	if len(l.unsettled) == 0 {
		return
	}
	l.worked = true
	for end := len(l.unsettled); l.settled < end; {
		ch := l.unsettled[l.settled]
		l.settled++
		ch.settle()
	}
	left := copy(l.unsettled, l.unsettled[l.settled:])
	clear(l.unsettled[left:])
	l.unsettled, l.settled = l.unsettled[:left], 0
	l.kernel.dispatch()
}

func (l *Loop) terminate() {
	l.eachChannel(func(ch *Channel) { ch.abort(ErrShutdown) })
	for l.channels > 0 {
		l.turn()
	}
	for l.tasks.Seal(); !l.tasks.Drained(); runtime.Gosched() {
		l.runTasks()
	}
	for l.timers.Len() > 0 {
		t, _ := l.timers.First()
		t.cancel()
	}
	l.kernel.driver.Shutdown()
	if l.local.driver != nil {
		l.local.driver.Shutdown()
	}
	if l.disclaim(); l.index == transient {
		l.group.loopEnded(l)
	}
}

func (l *Loop) eachChannel(f func(*Channel)) {
	for _, p := range []*port{&l.kernel, &l.local} {
		for _, ch := range p.channels {
			if ch != nil {
				l.callback++
				f(ch)
			}
		}
	}
}

// borrowView returns a view to hand back with returnView. Writes nest, so one would not do.
func (l *Loop) borrowView() *bufpool.View { return takeOrNew(&l.views) }

func (l *Loop) returnView(v *bufpool.View) {
	v.Clear()
	l.views = append(l.views, v)
}

func takeOrNew[T any](spare *[]*T) *T {
	last := len(*spare) - 1
	if last < 0 {
		return new(T)
	}
	v := (*spare)[last]
	*spare = (*spare)[:last]
	return v
}
