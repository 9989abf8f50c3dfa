package load

import (
	"fmt"
	"os"
	"time"
	"unsafe" // System call arguments. The calls are raw because the client's cost limits what it can measure.

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bench/internal/rawio"
)

const alarmID = -1

// A polledFlow is a flow that makes its own system calls.
type polledFlow interface {
	flow
	// handle acts on epoll events and returns how many replies they completed.
	handle(events uint32) (int, error)
}

// epollTransport carries any load, on any kernel.
type epollTransport struct {
	*checker
	epoll   int
	alarm   int // a timerfd, since epoll's own timeout counts in milliseconds
	alarmAt time.Duration
	events  [256]unix.EpollEvent
	flows   []polledFlow
	scratch []byte
	headers []mmsghdr // for UDP
}

func newEpollTransport(c *checker) (transport, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	// The spare byte shows up a reply that is too long.
	t := &epollTransport{checker: c, epoll: epoll, scratch: make([]byte, c.spec.Depth*(min(c.spec.Size, 256<<10)+1)), headers: newHeaders(c.spec.Depth)}
	if t.alarm, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err == nil {
		err = t.watch(t.alarm, unix.EPOLLIN|unix.EPOLLET, alarmID)
	}
	if err != nil {
		t.close()
		return nil, os.NewSyscallError("timerfd", err)
	}
	return t, nil
}

func (t *epollTransport) watch(fd int, events uint32, id int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(t.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(id)}))
}

func (t *epollTransport) attach(fd int) (flow, error) {
	var f polledFlow = &epollStream{stream: stream{checker: t.checker}, fd: fd, scratch: t.scratch}
	events := uint32(unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET)
	if t.spec.UDP {
		f, events = &datagrams{epollTransport: t, fd: fd}, unix.EPOLLIN
	}
	t.flows = append(t.flows, f)
	return f, t.watch(fd, events, len(t.flows)-1)
}

func (t *epollTransport) poll(until time.Duration, completed func(flow, int) error) (heard bool, err error) {
	events, err := t.wait(until)
	for _, ev := range events {
		if ev.Fd == alarmID {
			continue
		}
		heard = true
		f := t.flows[ev.Fd]
		done, err := f.handle(ev.Events)
		if err == nil && done > 0 {
			err = completed(f, done)
		}
		if err != nil {
			return false, err
		}
	}
	return heard, err
}

func (t *epollTransport) wait(until time.Duration) ([]unix.EpollEvent, error) {
	timeout := longestSleep.Milliseconds()
	if until != 0 {
		if left := until - clock(); left <= 0 {
			timeout = 0
		} else if until != t.alarmAt {
			t.alarmAt = until
			if err := unix.TimerfdSettime(t.alarm, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil); err != nil {
				return nil, os.NewSyscallError("timerfd_settime", err)
			}
		}
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(t.epoll), uintptr(unsafe.Pointer(&t.events)), uintptr(len(t.events)), uintptr(timeout), 0, 0)
	switch errno {
	case 0:
		return t.events[:n], nil
	case unix.EINTR:
		return nil, nil
	}
	return nil, os.NewSyscallError("epoll_pwait", errno)
}

func (t *epollTransport) close() {
	unix.Close(t.alarm)
	unix.Close(t.epoll)
}

// An epollStream reads while it writes, since a large request does not fit in the socket buffers.
// Its events are edge-triggered.
type epollStream struct {
	stream
	fd      int
	unsent  []byte
	scratch []byte
}

func (s *epollStream) send(_ int, since time.Duration) error {
	s.unsent = s.begin(since)
	return s.write()
}

func (s *epollStream) write() error {
	for len(s.unsent) > 0 {
		n, errno := rawio.Send(s.fd, s.unsent)
		if errno == unix.EAGAIN {
			break
		} else if errno != 0 {
			return fmt.Errorf("%w: %w", ErrMissingBytes, errno)
		}
		s.unsent = s.unsent[n:]
	}
	return nil
}

func (s *epollStream) handle(events uint32) (done int, err error) {
	if err := s.write(); err != nil {
		return 0, err
	}
	for more := events&^unix.EPOLLOUT != 0; more; {
		n, errno := rawio.Recv(s.fd, s.scratch)
		if errno == unix.EAGAIN {
			break
		} else if errno != 0 {
			return 0, fmt.Errorf("%w: %w", ErrMissingBytes, errno)
		}
		if done, err = s.receive(s.scratch[:n]); err != nil {
			return 0, err
		}
		// A short read has emptied the socket, except for an EOF, which brings no second edge.
		more = n == len(s.scratch) || events&unix.EPOLLRDHUP != 0
	}
	return done, nil
}
