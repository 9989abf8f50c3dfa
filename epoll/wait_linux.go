package epoll

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Wait fills the start of events with what is ready and returns the count. If nothing is, it
// blocks until something is, the timeout passes, [Poller.Wake] is called or a signal arrives; the
// last three give a count of zero and no error. A negative timeout means no limit, and zero does
// not block.
//
// A wake-up takes a place in events before it is filtered out, so a count below len(events) does
// not prove that nothing else is ready.
func (p *Poller) Wait(events []Event, timeout time.Duration) (int, error) {
	if len(events) == 0 {
		return 0, errors.New("epoll: wait: the event slice is empty")
	}
	if p.fd < 0 {
		return 0, fmt.Errorf("epoll: wait: %w", os.ErrClosed)
	}
	var n uintptr
	var errno unix.Errno
	switch {
	case timeout == 0:
		n, errno = p.poll(events)
	case timeout < 0:
		n, errno = p.waitForever(events)
	default:
		n, errno = p.waitFor(events, timeout)
	}
	switch errno {
	case 0:
		return p.dropWakeUp(events[:n]), nil
	case unix.EINTR:
		return 0, nil
	}
	return 0, fmt.Errorf("epoll: wait: %w", errno)
}

// The system calls below are made directly, with unsafe pointers, because x/sys has neither a raw
// epoll_wait nor epoll_pwait2.

// poll cannot block, so the scheduler need not hear of it and the thread keeps its P.
func (p *Poller) poll(events []Event) (uintptr, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	return n, errno
}

func (p *Poller) waitForever(events []Event) (uintptr, unix.Errno) {
	const minusOne = ^uintptr(0)
	n, _, errno := unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), minusOne, 0, 0)
	return n, errno
}

func (p *Poller) waitFor(events []Event, timeout time.Duration) (uintptr, unix.Errno) {
	if !p.noPwait2 {
		// This is struct __kernel_timespec, which has 64-bit fields on every architecture.
		limit := [2]int64{int64(timeout / time.Second), int64(timeout % time.Second)}
		n, _, errno := unix.Syscall6(unix.SYS_EPOLL_PWAIT2, uintptr(p.fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(unsafe.Pointer(&limit)), 0, 0)
		if errno != unix.ENOSYS && errno != unix.EPERM {
			return n, errno
		}
		p.noPwait2 = true
	}
	// Before Linux 5.11, or under a seccomp filter as old, epoll counts only milliseconds. But its
	// descriptor is readable while it has events, and ppoll counts nanoseconds.
	self := unix.PollFd{Fd: int32(p.fd), Events: unix.POLLIN}
	limit := unix.NsecToTimespec(int64(min(timeout, math.MaxInt32*time.Second))) // seconds may have 32 bits here
	ready, _, errno := unix.Syscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&self)), 1, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	if errno != 0 || ready == 0 {
		return 0, errno
	}
	return p.poll(events)
}

// dropWakeUp removes the wake-up's event, if it is there, and returns how many events remain.
func (p *Poller) dropWakeUp(events []Event) int {
	for i := range events {
		if events[i].Token() == p.wakeToken {
			return i + copy(events[i:], events[i+1:])
		}
	}
	return len(events)
}
