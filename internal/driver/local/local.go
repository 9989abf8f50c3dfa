// Package local is a transport within the process, and its driver. Streams behave as TCP's do, but
// their bytes move through pooled buffers, with no goroutine and no system call.
package local

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

type localDriver struct {
	sockets  driver.Table[socket]
	events   fifo.Queue[driver.Event]
	due      int // how many of the ready sockets belong to this turn
	current  driver.Event
	lent     *bufpool.Held // behind the last Received
	accepted sock.Socket   // behind the last Accepted
	view     bufpool.View

	notify   func()
	notified atomic.Bool // since the last Poll

	mu    sync.Mutex
	ready fifo.Queue[socket]
}

// A socket is a listener or one end of a stream.
type socket interface {
	state() *attachment
	// serve emits what has happened, with at most one event that lends something, and that last.
	serve(d *localDriver)
	close(reset bool)
}

// An attachment ties a socket to its driver.
type attachment struct {
	driver    atomic.Pointer[localDriver] // nil before Attach and after Close
	scheduled atomic.Bool                 // in the ready queue

	// These belong to the loop.
	id       driver.ID
	wanted   bool // input is
	finished bool // Failed has been reported, or Close called
}

func (a *attachment) state() *attachment { return a }

// schedule has s served in its driver's next turn. Any goroutine that holds no lock may call it.
func schedule(s socket) {
	a := s.state()
	if d := a.driver.Load(); d != nil && !a.scheduled.Swap(true) {
		d.mu.Lock()
		d.ready.Push(s)
		d.mu.Unlock()
		d.Wake()
	}
}

// New returns a driver for the sockets of [Listen] and [Dial]. Its Poll never waits. Instead it calls
// notify when it may have events, at most once between two Polls, and the caller then polls and uses
// them up. notify is called from any goroutine, within the driver's own methods too, with no lock
// held. A call that raced with Close may still come after Shutdown.
func New(notify func()) driver.Driver { return &localDriver{notify: notify} }

func (d *localDriver) Attach(from sock.Socket) (driver.ID, error) {
	s, ok := from.Handle.(socket)
	if !ok {
		from.Close()
		return driver.ID{}, fmt.Errorf("the local driver needs a local socket, not %T", from.Handle)
	}
	id, slot := d.sockets.Add()
	*slot, s.state().id = s, id
	s.state().driver.Store(d)
	schedule(s) // it may have been reset already
	return id, nil
}

func (d *localDriver) Receive(id driver.ID, mode driver.Mode) {
	s := *d.sockets.Get(id)
	s.state().wanted = mode != driver.Off
	schedule(s)
}

func (d *localDriver) stream(id driver.ID) *stream { return (*d.sockets.Get(id)).(*stream) }

func (d *localDriver) Send(id driver.ID, p *driver.Payload) {
	s := d.stream(id)
	s.payload = p
	s.send(d)
	if d.events.Len() > 0 {
		d.Wake()
	}
}

func (d *localDriver) CloseWrite(id driver.ID) { d.stream(id).closeWrite() }

// Unacknowledged is 0, because what was sent is with the peer already.
func (*localDriver) Unacknowledged(driver.ID) int { return 0 }

func (*localDriver) Control(driver.ID, func(fd uintptr) error) error { return sock.ErrNoDescriptor }

func (d *localDriver) Close(id driver.ID, reset bool) {
	s := *d.sockets.Get(id)
	s.state().finished = true
	s.state().driver.Store(nil)
	s.close(reset)
	d.events.Push(driver.Event{ID: id, Kind: driver.Closed})
	d.Wake()
}

func (d *localDriver) Poll(time.Duration) error {
	d.notified.Store(false) // first, so that a socket is either counted below or notifies
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = d.ready.Len()
	return nil
}

func (d *localDriver) Next() *driver.Event {
	if d.current.Kind == driver.Received {
		d.endLoan()
	}
	for d.events.Len() == 0 {
		if d.due == 0 {
			return nil
		}
		d.due--
		d.mu.Lock()
		s := d.ready.Pop()
		d.mu.Unlock()
		if s.state().scheduled.Store(false); !s.state().finished {
			s.serve(d)
		}
	}
	if d.current = d.events.Pop(); d.current.Kind == driver.Closed {
		d.sockets.Remove(d.current.ID)
	}
	return &d.current
}

func (d *localDriver) endLoan() {
	if d.lent != nil {
		d.lent.Release()
		d.lent = nil
	}
}

func (d *localDriver) Wake() {
	if !d.notified.Load() && !d.notified.Swap(true) {
		d.notify()
	}
}

func (d *localDriver) Shutdown() {
	d.notified.Store(true)
	d.endLoan()
}
