package load

import (
	"os"
	"time"
	"unsafe" // System call arguments. The calls are raw because the client's cost limits what it can measure.

	"golang.org/x/sys/unix"
)

const (
	alarmID      = -1
	longestSleep = 20 // milliseconds between looks at the context and the timeout
)

// A poller is an epoll set with an alarm, since epoll's own timeout counts in milliseconds.
type poller struct {
	epoll, alarm int
	alarmAt      time.Duration
	events       [256]unix.EpollEvent
}

func newPoller() (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &poller{epoll: epoll}
	if p.alarm, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err == nil {
		err = p.add(p.alarm, unix.EPOLLIN|unix.EPOLLET, alarmID)
	}
	if err != nil {
		p.close()
		return nil, os.NewSyscallError("timerfd", err)
	}
	return p, nil
}

func (p *poller) add(fd int, events uint32, id int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(id)}))
}

// wait returns some events, or none, no later than until. An until of 0 sets no alarm.
func (p *poller) wait(until time.Duration) ([]unix.EpollEvent, error) {
	timeout := longestSleep
	if until != 0 {
		if left := until - clock(); left <= 0 {
			timeout = 0
		} else if until != p.alarmAt {
			p.alarmAt = until
			if err := unix.TimerfdSettime(p.alarm, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil); err != nil {
				return nil, os.NewSyscallError("timerfd_settime", err)
			}
		}
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events)), uintptr(len(p.events)), uintptr(timeout), 0, 0)
	switch errno {
	case 0:
		return p.events[:n], nil
	case unix.EINTR:
		return nil, nil
	}
	return nil, os.NewSyscallError("epoll_pwait", errno)
}

func (p *poller) close() {
	unix.Close(p.alarm)
	unix.Close(p.epoll)
}
