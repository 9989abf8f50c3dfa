package hook

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// background makes a hook of a function that works on a goroutine of its own until it is told to stop.
func background(work func(stop *atomic.Bool) string) func(string) func() string {
	return func(string) func() string {
		var stop atomic.Bool
		result := make(chan string)
		go func() { result <- work(&stop) }()
		return func() string {
			stop.Store(true)
			return <-result
		}
	}
}

// neighbour returns how many nanoseconds late it was for each tick of a 1 ms ticker. A ticker drops the ticks that
// its reader misses; those count too, each from when it was due.
func neighbour(stop *atomic.Bool) string {
	const period = time.Millisecond
	lateness := make([]int64, 0, 4096)
	due := time.Now().Add(period)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for !stop.Load() {
		<-ticker.C
		for now := time.Now(); !due.After(now); due = due.Add(period) {
			lateness = append(lateness, int64(now.Sub(due)))
		}
	}
	return strings.Trim(fmt.Sprint(lateness), "[]")
}

// crowd computes without ever yielding.
func crowd(stop *atomic.Bool) string {
	for !stop.Load() {
		continue
	}
	return ""
}

// collect keeps a heap of 1 GiB, like a cache of a million entries, and collects garbage over and over.
func collect(string) func() string {
	type entry struct{ value []byte }
	cache := make([]*entry, 1<<20)
	usual := debug.SetGCPercent(-1) // which only makes the filling quick
	for i := range cache {
		cache[i] = &entry{make([]byte, 1024)}
	}
	debug.SetGCPercent(usual)
	runtime.GC() // or the heap is far past its goal, and whoever allocates first pays for that
	return background(func(stop *atomic.Bool) string {
		for !stop.Load() {
			runtime.GC()
		}
		runtime.KeepAlive(cache)
		return ""
	})("")
}

// slow wastes 15% as much CPU time as the rest of the process uses, for the harness's self-check.
func slow(stop *atomic.Bool) string {
	runtime.LockOSThread() // for the thread's clock
	defer runtime.UnlockOSThread()
	process, thread := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID), cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	for last := false; !last; {
		time.Sleep(20 * time.Millisecond)
		last = stop.Load()
		for {
			wasted := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - thread
			if useful := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID) - process - wasted; wasted >= useful*15/100 {
				break
			}
		}
	}
	return ""
}

func cpuTime(clock int32) int64 {
	var ts unix.Timespec
	check(unix.ClockGettime(clock, &ts))
	return ts.Nano()
}
