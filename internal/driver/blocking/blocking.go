// Package blocking is the driver with package net underneath, so it runs on any system and serves
// any [net.Conn]. Each socket has a goroutine for its input, and another while it sends. The driver
// itself has none, so one without sockets can be dropped without a Shutdown.
package blocking

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

type blockingDriver struct {
	sockets driver.Table[*socket]
	wake    chan struct{}
	timer   *time.Timer
	due     int // how many of the reports belong to this turn
	current report

	mu      sync.Mutex
	reports fifo.Queue[report]
}

// A report is an event on its way from one of a socket's goroutines to the loop.
type report struct {
	driver.Event
	held   *bufpool.Held // behind Buf
	waiter *socket       // takes no more input until the engine is done with this event
}

// New returns a driver for sockets whose Handle is a [net.Conn] or a [net.Listener].
func New() driver.Driver { return &blockingDriver{wake: make(chan struct{}, 1)} }

func (d *blockingDriver) Attach(from sock.Socket) (driver.ID, error) {
	s := &socket{driver: d, handle: from.Handle}
	s.changed.L = &s.mu
	var input func()
	switch handle := from.Handle.(type) {
	case *net.UDPConn:
		s.datagrams = newUDPSocket(s, handle)
		input = s.datagrams.receive
	case net.Conn:
		s.conn = handle
		input = s.receiveStream
	case net.Listener:
		input = func() { s.accept(handle, from.Accepted) }
	default:
		from.Close()
		return driver.ID{}, fmt.Errorf("the blocking driver needs a socket of package net, not %T", handle)
	}
	if conn, ok := from.Handle.(net.Conn); ok {
		_ = conn.SetDeadline(time.Time{}) // an adopted connection may have one
	}
	id, slot := d.sockets.Add()
	s.id, *slot = id, s
	s.goroutines.Go(input)
	return id, nil
}

func (d *blockingDriver) socket(id driver.ID) *socket { return *d.sockets.Get(id) }

func (d *blockingDriver) Receive(id driver.ID, mode driver.Mode) {
	d.socket(id).setWanted(mode != driver.Off)
}

func (d *blockingDriver) Send(id driver.ID, p *driver.Payload) {
	s := d.socket(id)
	if s.datagrams != nil {
		s.datagrams.send(p.Datagrams)
		return
	}
	s.goroutines.Go(func() { s.sendStream(p.Pieces) })
}

func (d *blockingDriver) CloseWrite(id driver.ID) { d.socket(id).closeWrite() }

func (d *blockingDriver) Unacknowledged(id driver.ID) int { return d.socket(id).unacknowledged() }

func (d *blockingDriver) Control(id driver.ID, f func(fd uintptr) error) error {
	return sock.Control(d.socket(id).handle, f)
}

func (d *blockingDriver) Close(id driver.ID, reset bool) { d.socket(id).close(reset) }

// post is safe from any goroutine.
func (d *blockingDriver) post(r report) {
	d.mu.Lock()
	d.reports.Push(r)
	d.mu.Unlock()
	d.Wake()
}

func (d *blockingDriver) Poll(timeout time.Duration) error {
	select {
	case <-d.wake:
	default:
		if d.due == 0 && timeout != 0 {
			d.sleep(timeout)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = d.reports.Len()
	return nil
}

func (d *blockingDriver) sleep(timeout time.Duration) {
	switch {
	case timeout < 0:
		<-d.wake
		return
	case d.timer == nil:
		d.timer = time.NewTimer(timeout)
	default:
		d.timer.Reset(timeout)
	}
	select {
	case <-d.wake:
		d.timer.Stop()
	case <-d.timer.C:
	}
}

func (d *blockingDriver) Next() *driver.Event {
	d.endLoan()
	if d.due == 0 {
		return nil
	}
	d.due--
	d.mu.Lock()
	d.current = d.reports.Pop()
	d.mu.Unlock()
	switch r := &d.current; {
	case r.Kind == driver.Closed:
		d.sockets.Remove(r.ID)
	case r.Kind == driver.Failed && r.waiter != nil && !r.waiter.confirmFailure():
		return d.Next()
	}
	return &d.current.Event
}

func (d *blockingDriver) endLoan() {
	if d.current.held != nil {
		d.current.held.Release()
	}
	if s := d.current.waiter; s != nil {
		s.update(func() { s.lent = false })
	}
	d.current = report{}
}

func (d *blockingDriver) Wake() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *blockingDriver) Shutdown() { d.endLoan() }
