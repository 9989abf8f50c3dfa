//go:build linux

// Package serve is one more file for the examples' package of that name, which the soak adds when
// it builds them. On SIGUSR1 the process prints what it holds.
package serve

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
)

// UsagePrefix begins the line that has a [Usage] in JSON.
const UsagePrefix = "usage: "

// Usage is what a process holds. Memory is in KiB.
type Usage struct {
	Process             int
	Pipes, Descriptors  int // those of pipes, and all others
	Threads, Goroutines int

	Peak      int // the most that has been resident
	Resident  int // before the probe's collection
	Collected int // resident after it
	Heap      int // live objects
}

func init() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			line, _ := json.Marshal(measure())
			fmt.Printf("%s%s\n", UsagePrefix, line)
		}
	}()
}

func measure() Usage {
	// Descriptors come first, since a collection would close those of files that were forgotten.
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		panic(err)
	}
	u := Usage{Process: os.Getpid(), Goroutines: runtime.NumGoroutine()}
	for _, fd := range open {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasPrefix(target, "pipe:") {
			u.Pipes++
		} else if target != "" { // as it is for the descriptor that listed them
			u.Descriptors++
		}
	}
	u.Threads, u.Peak, u.Resident = status("Threads"), status("VmHWM"), status("RssAnon")
	runtime.GC() // it takes two collections to empty a sync.Pool
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u.Collected, u.Heap = status("RssAnon"), int(memory.HeapAlloc>>10)
	return u
}

func status(field string) (n int) {
	text, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, value, _ := strings.Cut(string(text), "\n"+field+":")
		_, err = fmt.Sscan(value, &n)
	}
	if err != nil {
		panic(err)
	}
	return n
}
