package affinity

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Allowed returns the IDs of the CPUs that the process may use now, in ascending order. The answer
// is the same on a thread that is pinned.
func Allowed() (ids []int, err error) {
	// The kernel keeps a mask for each thread and none for the process. A new goroutine never runs
	// on a locked thread, and the runtime never clones one, so it sees a mask that no pin narrowed.
	done := make(chan struct{})
	go func() {
		defer close(done)
		ids, err = threadCPUs()
	}()
	<-done
	return ids, err
}

// threadCPUs returns the CPUs that the calling thread may run on.
func threadCPUs() ([]int, error) {
	set := unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(0, set); err != nil {
		return nil, fmt.Errorf("affinity: sched_getaffinity: %w", err)
	}
	ids := make([]int, 0, set.Count())
	for id := 0; len(ids) < cap(ids); id++ {
		if set.IsSet(id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Go runs f in a new goroutine that is locked to a thread, which exits when f returns.
//
// That thread is never the main one, as it can be after a plain [runtime.LockOSThread]. The main
// thread cannot exit, and ps, top and taskset show its name and its CPUs as those of the process.
func Go(f func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			f()
			return
		}
		// Occupy the main thread until another has been taken.
		defer runtime.UnlockOSThread()
		taken := make(chan struct{})
		Go(func() {
			close(taken)
			f()
		})
		<-taken
	}()
}

// Pin confines the calling thread to one CPU. It also locks the goroutine to that thread for good,
// so that no other goroutine inherits the pin; a child process started from it does.
func Pin(cpu int) error {
	if cpu < 0 || cpu >= maxCPUs {
		return fmt.Errorf("affinity: there is no CPU %d", cpu)
	}
	set := unix.NewCPUSet(cpu + 1)
	set.Set(cpu)
	runtime.LockOSThread()
	if err := unix.SchedSetaffinityDynamic(0, set); err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("affinity: pin to CPU %d: %w", cpu, err)
	}
	return nil
}

// NameThread sets the name that top, perf and /proc show for the calling thread, which the caller
// has locked. The kernel keeps the first 15 bytes.
func NameThread(name string) error {
	text, err := unix.BytePtrFromString(name)
	if err != nil {
		return fmt.Errorf("affinity: thread name %q has a NUL byte: %w", name, err)
	}
	// unix.Prctl takes an integer, which would neither keep text alive nor follow a moving stack.
	if _, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(text)), 0); errno != 0 {
		return fmt.Errorf("affinity: name thread %q: %w", name, errno)
	}
	return nil
}
