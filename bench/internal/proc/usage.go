package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and kernel time of all a process's threads, from the scheduler's nanosecond count.
// The count lags by up to a tick for a thread that is running on another CPU, so read it while the process sleeps.
func CPUTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // CPUCLOCK_SCHED; the id is the one that clock_getcpuclockid(3) makes
	var ts unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &ts); err != nil {
		return 0, fmt.Errorf("CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(ts.Nano()), nil
}

// Resident returns a process's resident bytes, counted from its page tables.
func Resident(pid int) (int64, error) {
	kib, err := sumFields(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Rss")
	return kib << 10, err
}

// Switches returns the context switches of a process's living threads, voluntary or not.
func Switches(pid int) (int64, error) {
	return sumFields(fmt.Sprintf("/proc/%d/task/*/status", pid), "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
}

// sumFields adds up the "name: number" lines of the files that match a pattern.
func sumFields(pattern string, names ...string) (int64, error) {
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return 0, err
	}
	sum, found := int64(0), false
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			continue // The thread has ended.
		}
		for _, name := range names {
			_, rest, _ := strings.Cut(string(text), "\n"+name+":")
			if fields := strings.Fields(rest); len(fields) > 0 {
				n, err := strconv.ParseInt(fields[0], 10, 64)
				if err != nil {
					return 0, fmt.Errorf("%s: %w", path, err)
				}
				sum, found = sum+n, true
			}
		}
	}
	if !found {
		return 0, fmt.Errorf("no %s in %s", names[0], pattern)
	}
	return sum, nil
}
