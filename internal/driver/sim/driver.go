package sim

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

// stale is what a receive buffer is filled with once its loan is over, as the pool does to a freed one.
const stale = 0xDB

// A Driver serves one loop's sockets. Make one with [Network.NewDriver].
type Driver struct {
	net      *Network
	table    driver.Table[socket]
	attached []socket
	events   fifo.Queue[outcome]
	current  outcome
	lent     *bufpool.Held

	transfers   bool
	bufferSize  int // 0 for the size of what has come
	freeBuffers int
	pipes       pipes
	speed       int

	roused  sync.Cond
	asleep  bool          // the loop waits in Poll
	wakeAt  time.Duration // or Forever
	woken   bool
	granted bool // a turn, in lockstep
	stopped bool
}

// NewDriver returns a driver for the network's sockets.
func (n *Network) NewDriver() *Driver {
	n.mu.Lock()
	defer n.mu.Unlock()
	d := &Driver{net: n, freeBuffers: Unlimited}
	if d.roused.L = &n.mu; n.dice != nil {
		d.bufferSize, d.freeBuffers, d.speed = largestBuffer>>n.dice.IntN(7), n.dice.scale(64), n.dice.speed()
		d.transfers = n.dice.oneIn(2) && readsFiles
	}
	n.drivers = append(n.drivers, d)
	return d
}

// Seam returns d as the engine is to have it, which for some seeds is as a [driver.Transferrer].
func (d *Driver) Seam() driver.Driver {
	if d.transfers {
		return transferrer{d}
	}
	return d
}

func demand(kept bool, rule string) {
	if !kept {
		panic("sim: the driver's contract is broken: " + rule)
	}
}

// with calls f, under the lock, with the socket of an ID that must be in use.
func (d *Driver) with(id driver.ID, f func(socket, *attachment)) {
	d.net.mu.Lock()
	defer d.net.mu.Unlock()
	s := d.table.Get(id)
	demand(s != nil && !(*s).state().closed, "an ID is not used after Close")
	f(*s, (*s).state())
}

// Attach implements [driver.Driver].
func (d *Driver) Attach(from sock.Socket) (driver.ID, error) {
	s, ok := from.Handle.(socket)
	if !ok || s.state().net != d.net {
		from.Close()
		return driver.ID{}, errors.New("the loop of a test channel serves no other socket")
	}
	d.net.mu.Lock()
	defer d.net.mu.Unlock()
	if from.Kind == sock.Stream && d.net.disrupts() {
		s.close(true)
		return driver.ID{}, syscall.ENOMEM
	}
	id, slot := d.table.Add()
	*slot, s.state().id, d.attached = s, id, append(d.attached, s)
	return id, nil
}

// Receive implements [driver.Driver].
func (d *Driver) Receive(id driver.ID, mode driver.Mode) {
	d.with(id, func(_ socket, a *attachment) { a.setMode(mode) })
}

// Send implements [driver.Driver]. It looks at p's bytes only as they leave, as a kernel does.
func (d *Driver) Send(id driver.ID, p *driver.Payload) {
	d.with(id, func(s socket, a *attachment) {
		demand(!a.sending, "one Send is in flight at a time")
		demand(!a.outputEnded, "no Send follows CloseWrite")
		demand(isSound(p), "a payload is not empty, and its Length is that of its pieces")
		demand(d.transfers || len(p.Pieces)+len(p.Datagrams) > 0, "only a Transferrer gets files and pipes")
		if a.payload, a.sending = p, true; a.canSend(s) && d.net.dice.now() && (p.Urgent || d.net.dice.now()) {
			a.send(s)
			d.report(a)
		}
	})
}

func isSound(p *driver.Payload) bool {
	if len(p.Pieces) == 0 {
		return p.Length > 0 || len(p.Datagrams) > 0
	}
	length := 0
	for _, piece := range p.Pieces {
		if length += len(piece); len(piece) == 0 {
			return false
		}
	}
	return length == p.Length && len(p.Pieces) <= driver.MaxPieces
}

// CloseWrite implements [driver.Driver].
func (d *Driver) CloseWrite(id driver.ID) {
	d.with(id, func(_ socket, a *attachment) {
		demand(!a.sending, "no Send is in flight at CloseWrite")
		a.outputEnded = true
	})
}

// Unacknowledged implements [driver.Driver].
func (d *Driver) Unacknowledged(id driver.ID) (n int) {
	d.with(id, func(s socket, _ *attachment) {
		if s, ok := s.(*stream); ok {
			n = s.wire.Len()
		}
	})
	return n
}

// Control implements [driver.Driver].
func (d *Driver) Control(driver.ID, func(uintptr) error) error { return sock.ErrNoDescriptor }

// Close implements [driver.Driver].
func (d *Driver) Close(id driver.ID, reset bool) {
	d.with(id, func(s socket, a *attachment) {
		if a.canSend(s) && d.net.dice.oneIn(2) {
			a.send(s) // it was too late to call it off
		}
		s.close(reset)
		a.outcomes.Push(outcome{Event: driver.Event{Kind: driver.Closed}})
		d.report(a)
	})
}

// Poll implements [driver.Driver]. Its timeout goes by the network's clock.
func (d *Driver) Poll(timeout time.Duration) error {
	n := d.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if d.wakeAt = driver.Forever; timeout >= 0 {
		d.wakeAt = n.Now() + timeout
	}
	for !d.granted {
		if !n.lockstep {
			if moved := n.carryAll(); d.isReady() {
				break
			} else if moved {
				continue
			}
		}
		d.asleep = true
		n.parked.Broadcast()
		d.roused.Wait()
	}
	d.asleep, d.woken, d.granted = false, false, false
	d.gather()
	return nil
}

// isReady reports whether a Poll would return.
func (d *Driver) isReady() bool {
	return d.woken || d.events.Len() > 0 || d.wakeAt >= 0 && d.wakeAt <= d.net.Now() ||
		slices.ContainsFunc(d.attached, func(s socket) bool {
			a := s.state()
			return a.sent != nil || a.outcomes.Len() > 0 || a.canSend(s) || a.canReceive(s)
		})
}

// gather lets the sockets, in any order, get on with some of what they can.
func (d *Driver) gather() {
	dice, all := d.net.dice, d.attached
	if dice != nil {
		dice.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	}
	for _, s := range all {
		a := s.state()
		if a.canSend(s) && dice.now() {
			a.send(s)
		}
		for more := dice.now(); more && a.canReceive(s) && d.freeBuffers > 0; more = dice.oneIn(2) {
			a.receive(s, d)
		}
		d.report(a)
	}
}

// report turns some of a socket's outcomes into events.
func (d *Driver) report(a *attachment) {
	for (a.sent != nil || a.outcomes.Len() > 0) && d.net.dice.now() {
		next := a.nextOutcome()
		next.ID = a.id
		d.events.Push(next)
	}
}

// Next implements [driver.Driver].
func (d *Driver) Next() *driver.Event {
	d.net.mu.Lock()
	defer d.net.mu.Unlock()
	if d.lent != nil {
		d.takeBack()
	}
	if d.events.Len() == 0 {
		return nil
	}
	d.current = d.events.Pop()
	switch e := &d.current; e.Kind {
	case driver.Received:
		d.lent = bufpool.Get(max(d.bufferSize, len(e.data)))
		_, _ = d.lent.Write(e.data)
		e.Buf = &d.lent.Buf
	case driver.Sent:
		(*d.table.Get(e.ID)).state().sending = false
	case driver.Closed:
		d.attached = slices.DeleteFunc(d.attached, func(s socket) bool { return s.state().id == e.ID })
		d.table.Remove(e.ID)
	}
	return &d.current.Event
}

// takeBack spoils the lent buffer unless it is held, which shows up a handler that kept a slice.
func (d *Driver) takeBack() {
	d.lent.Reset()
	spoiled := d.lent.Spare(0)
	for i := range min(len(spoiled), len(d.current.data)) {
		spoiled[i] = stale
	}
	d.lent.Release()
	d.lent = nil
	d.freeBuffers++
}

// readSize returns the most that one receive takes.
func (d *Driver) readSize() int { return cmp.Or(d.bufferSize, Unlimited) }

// Wake implements [driver.Driver].
func (d *Driver) Wake() {
	d.net.mu.Lock()
	defer d.net.mu.Unlock()
	if d.woken = true; !d.net.lockstep {
		d.rouse()
	}
}

func (d *Driver) rouse() {
	d.asleep = false
	d.roused.Signal()
}

// Shutdown implements [driver.Driver].
func (d *Driver) Shutdown() {
	d.net.mu.Lock()
	defer d.net.mu.Unlock()
	demand(len(d.attached) == 0, "every socket is Closed before Shutdown")
	d.stopped, d.wakeAt = true, driver.Forever
	d.net.parked.Broadcast()
}

// AwaitSleep returns once the loop waits in Poll, or has stopped.
func (d *Driver) AwaitSleep() { d.net.locked(d.awaitSleep) }

// awaitSleep is called with the lock held.
func (d *Driver) awaitSleep() {
	for !d.asleep && !d.stopped {
		d.net.parked.Wait()
	}
}
