package ring

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// deferredPerEnter is how many deferred completions one enter posts, since Linux 6.13, unless it
// is told to wait for more. Earlier kernels post them all.
const deferredPerEnter = 20

// Submit hands the queued entries to the kernel without blocking. Operations that can finish at
// once post their completions; the rest need [Ring.Collect] or [Ring.Wait].
//
// For all three, entries that the kernel had no memory for stay queued for the next call, and an
// error means that the ring is closed or unusable. An operation's own failure is in its completion.
func (r *Ring) Submit() error { return r.enterNow(0) }

// Collect submits the queued entries, and has the kernel post the completions that it has put off
// until at least want are ready or it has no more. It never blocks.
func (r *Ring) Collect(want int) error {
	// One enter could ask for want completions with a zero timeout, but with fewer at hand that
	// arms a timer and sleeps: 14 µs on a virtual machine, against 0.2 µs for entering again.
	want = min(want, len(r.cq.entries))
	for asked := deferredPerEnter; ; asked += deferredPerEnter {
		if err := r.enterNow(enterGetEvents); err != nil {
			return err
		}
		if asked >= want || !r.WorkPending() || r.Ready() >= want {
			return nil
		}
	}
}

// Wait submits the queued entries and blocks until a completion is ready, the timeout passes or a
// signal arrives. It does not say which: look at the completions and the clock. A negative timeout
// means no limit, and zero does not block.
//
// After a sleep the kernel may post only the first completion. If [Ring.WorkPending] is true,
// Collect fetches the others.
func (r *Ring) Wait(timeout time.Duration) error {
	if timeout == 0 {
		return r.enterNow(enterGetEvents)
	}
	if r.fd < 0 {
		return errClosed
	}
	flags := r.enterFlags | enterGetEvents
	if r.features&NoIOWait != 0 {
		flags |= enterNoIOWait
	}
	var arg *waitArg
	var argSize uintptr
	if timeout > 0 {
		r.timeout = timespec{sec: int64(timeout / time.Second), nsec: int64(timeout % time.Second)}
		flags |= enterExtArg
		arg, argSize = &r.waitArg, unsafe.Sizeof(r.waitArg)
	}
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, r.enterFd, r.sq.publish(), 1, flags, uintptr(unsafe.Pointer(arg)), argSize)
	return r.entered(errno)
}

// enterNow is an enter that cannot block, so the scheduler need not hear of it and the thread
// keeps its P.
func (r *Ring) enterNow(flags uintptr) error {
	if r.fd < 0 {
		return errClosed
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, r.enterFd, r.sq.publish(), 0, r.enterFlags|flags, 0, 0)
	return r.entered(errno)
}

// entered notes how many entries the kernel took, and tells wake-ups from failures.
func (r *Ring) entered(errno unix.Errno) error {
	r.sq.head = r.sq.sharedHead.Load()
	switch errno {
	case 0, unix.EINTR, unix.ETIME, unix.EBUSY, unix.EAGAIN:
		return nil
	}
	return stepError("io_uring_enter", errno)
}

var errClosed = stepError("io_uring_enter", os.ErrClosed)
