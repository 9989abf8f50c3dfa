package engine

import (
	"runtime"
	"slices"
	"time"
)

const (
	// A busy loop offers its processor to other goroutines at an interval between these two, such
	// that the offers take no more than one part in yieldShare of its time.
	shortestYieldInterval = 150 * time.Microsecond
	longestYieldInterval  = time.Millisecond
	yieldShare            = 50
	// sleepCredit is how much busy time a moment of sleep makes up for. The runtime takes the
	// processor from a loop that sleeps, so one that is a quarter idle never has to yield.
	sleepCredit = 3

	// A turn that runs streamTasks tasks has met a stream of them. For streamLinger the loop then
	// stays awake, which spares the producers a system call, and takes them only every streamGap,
	// which spares both sides a fight over the queue's cache lines.
	streamTasks  = 8
	streamLinger = 20 * time.Microsecond
	streamGap    = 3 * time.Microsecond
)

// yield lets other goroutines run, since nothing else in a busy loop enters the scheduler.
func (l *Loop) yield() {
	needed := l.owner.Load() < 0 || !l.processorToSpare()
	l.handedOff, l.nextYield = false, l.now+shortestYieldInterval
	if !needed {
		return
	}
	before := l.group.clock()
	runtime.Gosched()
	l.now = l.group.clock()
	// A goroutine that kept the processor for long waits as long for the next offer: an even share.
	took := l.now - before
	l.nextYield = l.now + max(shortestYieldInterval, min(took*yieldShare, longestYieldInterval), took)
}

// processorToSpare reports whether goroutines can run without a locked loop giving way. Its yield
// costs two thread switches, and may lose it the processor to a goroutine that computes.
func (l *Loop) processorToSpare() bool {
	if l.procs = runtime.GOMAXPROCS(0); int(lockedLoops.Load()) < l.procs {
		return true
	}
	// The processor of a loop that has just gone to sleep comes free too late for work in hand.
	return !l.handedOff && int(lockedLoops.Load()) == l.procs &&
		slices.ContainsFunc(l.group.loops, func(other *Loop) bool { return other.sleepUntil.Load() != awake })
}

func (l *Loop) creditSleep(slept time.Duration) {
	l.nextYield = min(l.nextYield+(1+sleepCredit)*slept, max(l.nextYield, l.now+shortestYieldInterval))
}

// paceTasks runs the tasks, unless they come in a stream and it has only just done so.
func (l *Loop) paceTasks() {
	if l.now < l.nextTasks {
		return
	}
	before := l.callback
	l.runTasks()
	ran := l.callback - before
	if l.procs < 2 || ran < streamTasks && l.now >= l.streamEnds {
		return // with one processor, no producer runs while the loop waits
	}
	now := l.group.clock()
	if ran >= streamTasks {
		l.streamEnds = now + streamLinger
	}
	if ran < tasksPerTurn {
		l.nextTasks = min(now+streamGap, l.streamEnds)
	}
}
