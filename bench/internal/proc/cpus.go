package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// CPUs is a sorted list of CPU numbers. A pointer to it is a flag that takes lists such as "0,2-3".
type CPUs []int

const maxCPUs = 1024 // what a unix.CPUSet holds

// Allowed returns the CPUs that the calling thread may run on.
func Allowed() (CPUs, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus CPUs
	for cpu := range maxCPUs {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// Set replaces c with the CPUs of a list.
func (c *CPUs) Set(list string) error {
	var cpus CPUs
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || first > last || last >= maxCPUs {
			return fmt.Errorf("%q is not a CPU or a range of CPUs", part)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	*c = cpus.Union(nil)
	return nil
}

func (c CPUs) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(c)), "[]"), " ", ",")
}

// Union returns the CPUs that are in either list.
func (c CPUs) Union(other CPUs) CPUs {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(c, other))))
}

// OnePerCore leaves out every CPU that shares a core with an earlier one.
func (c CPUs) OnePerCore() CPUs {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(c), func(cpu int) bool {
		siblings, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		shared := err == nil && seen[string(siblings)]
		seen[string(siblings)] = true
		return shared
	})
}

// ConfineSelf moves every thread of this process to c. New threads and children inherit that.
func (c CPUs) ConfineSelf() error {
	// The second pass catches a thread that one not yet moved started during the first.
	for range 2 {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			tid, err := strconv.Atoi(thread.Name())
			if err == nil {
				err = c.confine(tid)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return nil
}

func (c CPUs) confine(tid int) error {
	var set unix.CPUSet
	for _, cpu := range c {
		set.Set(cpu)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(tid, &set))
}
