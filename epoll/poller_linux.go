package epoll

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/eventfd"
)

// Poller is an epoll instance. One goroutine at a time may call Wait. Add, Modify and Remove are
// safe from any goroutine until Close is called, and Wake is always safe.
type Poller struct {
	fd   int // -1 once closed
	wake *eventfd.EventFD
	// wakeToken marks the wake-up's events. It is random so that no value a caller might choose,
	// such as zero or all ones, has to be reserved.
	wakeToken uint64
	noPwait2  bool // the kernel has refused epoll_pwait2
}

// New returns a poller that watches nothing.
func New() (*Poller, error) {
	wake, err := eventfd.New()
	if err != nil {
		return nil, fmt.Errorf("epoll: %w", err)
	}
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("epoll: create: %w", err), wake.Close())
	}
	p := &Poller{fd: fd, wake: wake, wakeToken: rand.Uint64()}
	if err := p.Add(wake.Fd(), p.wakeToken, In|Edge); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Add watches fd, which stays the caller's, for the conditions in flags. Its events carry token.
func (p *Poller) Add(fd int, token uint64, flags Flags) error {
	return p.control("add", unix.EPOLL_CTL_ADD, fd, newEvent(token, flags))
}

// Modify replaces the token and flags of fd. Conditions that already hold are reported again, even
// with [Edge].
func (p *Poller) Modify(fd int, token uint64, flags Flags) error {
	return p.control("modify", unix.EPOLL_CTL_MOD, fd, newEvent(token, flags))
}

// Remove stops watching fd. Closing fd does the same, but only once every duplicate of it is
// closed, including those that a child process holds between fork and exec.
func (p *Poller) Remove(fd int) error {
	return p.control("remove", unix.EPOLL_CTL_DEL, fd, Event{})
}

func (p *Poller) control(verb string, op, fd int, event Event) error {
	err := os.ErrClosed
	if p.fd >= 0 {
		err = unix.EpollCtl(p.fd, op, fd, &event.raw)
	}
	if err != nil {
		return fmt.Errorf("epoll: %s descriptor %d: %w", verb, fd, err)
	}
	return nil
}

// Wake makes the current Wait return, or the next one if none is running. Several calls may merge
// into one. It is safe from any goroutine, and does nothing after Close.
func (p *Poller) Wake() { p.wake.Signal() }

// Close releases the poller, but not the descriptors that it watched. It must not overlap a call
// of any method but Wake. Closing again does nothing.
func (p *Poller) Close() error {
	if p.fd < 0 {
		return nil
	}
	err := errors.Join(p.wake.Close(), unix.Close(p.fd))
	p.fd = -1
	if err != nil {
		return fmt.Errorf("epoll: close: %w", err)
	}
	return nil
}
