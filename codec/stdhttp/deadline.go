package stdhttp

import (
	"os"
	"sync"
	"time"
)

// A deadline bounds the calls in one direction. As on a socket, it harms nothing by passing between
// calls, so its timer runs only during one. Once it has failed a call, that is final.
type deadline struct {
	mu      sync.Mutex
	target  interface{ Interrupt(cause error) }
	at      time.Time
	timer   *time.Timer
	busy    bool
	expired bool
}

// after returns the deadline for a timeout of an http.Server, or none.
func after(timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}

func (d *deadline) set(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.at = at
	d.update()
}

// check stands for enter and leave around a call that cannot wait, and so needs no timer.
func (d *deadline) check() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.expired && !d.at.IsZero() && time.Until(d.at) <= 0 {
		d.expire()
	}
	if d.expired {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (d *deadline) expire() {
	d.expired = true
	d.target.Interrupt(os.ErrDeadlineExceeded)
}

// enter begins a call, which ends with leave unless there is an error.
func (d *deadline) enter() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy = true
	if d.update(); d.expired {
		d.busy = false
		return os.ErrDeadlineExceeded
	}
	return nil
}

// leave ends a call, and returns its error as the handler should see it.
func (d *deadline) leave(err error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy = false
	if d.update(); err != nil && d.expired {
		return os.ErrDeadlineExceeded
	}
	return err
}

func (d *deadline) hasExpired() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.expired
}

// update interrupts the call in hand if it is late, or else has the timer look again in time.
func (d *deadline) update() {
	if !d.busy || d.at.IsZero() || d.expired {
		if d.timer != nil {
			d.timer.Stop()
		}
		return
	}
	switch left := time.Until(d.at); {
	case left <= 0:
		d.expire()
	case d.timer != nil:
		d.timer.Reset(left)
	default:
		d.timer = time.AfterFunc(left, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.update()
		})
	}
}
