// Package sim is a driver for one stream whose peer and clock are a script. It makes no system call.
//
// The methods of [driver.Driver] are the loop's. The others are the script's, and are safe from any
// goroutine; what they change takes effect by the end of the next [Driver.Settle].
package sim

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

// stale is what a receive buffer is filled with once its loan is over, as the pool does to a freed one.
const stale = 0xDB

var theStream = driver.ID{Generation: 1}

// A Driver serves one stream. Make one with [New].
type Driver struct {
	now atomic.Int64

	mu      sync.Mutex
	changed sync.Cond
	woken   bool
	idle    bool          // the loop is asleep, and has seen all that the script has done
	timeout time.Duration // of that sleep
	stopped bool

	attached bool
	mode     driver.Mode
	sending  *driver.Payload
	peer     peer
	events   fifo.Queue[driver.Event]

	current driver.Event
	lent    *bufpool.Held
}

// New returns a driver whose peer takes all that is sent.
func New() *Driver {
	d := &Driver{peer: peer{window: Unlimited}}
	d.changed.L = &d.mu
	return d
}

func (d *Driver) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

// Attach implements [driver.Driver].
func (d *Driver) Attach(s sock.Socket) (driver.ID, error) {
	if d.attached {
		s.Close()
		return driver.ID{}, errors.New("the loop of a test channel serves no other socket")
	}
	d.attached = true
	return theStream, nil
}

// Receive implements [driver.Driver].
func (d *Driver) Receive(_ driver.ID, mode driver.Mode) { d.locked(func() { d.mode = mode }) }

// Send implements [driver.Driver].
func (d *Driver) Send(_ driver.ID, p *driver.Payload) {
	d.locked(func() {
		d.sending = p
		d.transmit()
	})
}

// CloseWrite implements [driver.Driver].
func (d *Driver) CloseWrite(driver.ID) { d.locked(func() { d.peer.Ended = true }) }

// Unacknowledged implements [driver.Driver]. What the peer takes, it has.
func (d *Driver) Unacknowledged(driver.ID) int { return 0 }

// Control implements [driver.Driver].
func (d *Driver) Control(driver.ID, func(uintptr) error) error { return sock.ErrNoDescriptor }

// Close implements [driver.Driver].
func (d *Driver) Close(_ driver.ID, reset bool) {
	d.locked(func() {
		d.sending, d.peer.gone = nil, true
		d.peer.Ended, d.peer.Reset = d.peer.Ended || !reset, reset
		d.events.Push(driver.Event{Kind: driver.Closed})
	})
}

// Poll implements [driver.Driver]. Time passes only by [Driver.Advance], so no timeout ends it.
func (d *Driver) Poll(timeout time.Duration) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.gather(); d.events.Len() == 0 && timeout != 0 && !d.woken; d.gather() {
		d.idle, d.timeout = true, timeout
		d.changed.Broadcast()
		d.changed.Wait()
	}
	d.idle, d.woken = false, false
	return nil
}

// Next implements [driver.Driver].
func (d *Driver) Next() *driver.Event {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current.Kind == driver.Received && d.current.Buf != nil {
		d.takeBack()
	}
	if d.current = (driver.Event{}); d.events.Len() == 0 {
		return nil
	}
	d.current = d.events.Pop()
	d.current.ID = theStream
	return &d.current
}

// takeBack spoils the lent buffer unless it is held, which shows up a handler that kept a slice.
func (d *Driver) takeBack() {
	d.lent.Reset()
	spoiled := d.lent.Spare(0)
	for i := range spoiled {
		spoiled[i] = stale
	}
	d.lent.Release()
}

// Wake implements [driver.Driver].
func (d *Driver) Wake() {
	d.locked(func() { d.woken, d.idle = true, false })
	d.changed.Broadcast()
}

// Shutdown implements [driver.Driver].
func (d *Driver) Shutdown() {
	d.locked(func() { d.stopped = true })
	d.changed.Broadcast()
}

// Settle waits until the loop has nothing left to do, and returns the time until its next timer.
// That is [driver.Forever] if it has none, or has stopped.
func (d *Driver) Settle() time.Duration {
	d.Wake()
	d.mu.Lock()
	defer d.mu.Unlock()
	for !d.idle && !d.stopped {
		d.changed.Wait()
	}
	if d.stopped {
		return driver.Forever
	}
	return d.timeout
}

// Now returns the time that has passed by [Driver.Advance].
func (d *Driver) Now() time.Duration { return time.Duration(d.now.Load()) }

// Advance moves the clock on, and stops at each timer until the loop has settled.
func (d *Driver) Advance(by time.Duration) {
	for next := d.Settle(); by > 0; next = d.Settle() {
		if next == driver.Forever || next > by {
			next = by
		}
		d.now.Add(int64(next))
		by -= next
	}
}
