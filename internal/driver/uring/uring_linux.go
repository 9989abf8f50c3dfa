package uring

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/direct"
	"github.com/whorl-engine/whorl/internal/eventfd"
	"github.com/whorl-engine/whorl/ring"
)

const noBuffer = -1

type ringDriver struct {
	direct.Core
	ring      *ring.Ring
	waker     *eventfd.EventFD
	overflows *atomic.Int64
	err       error // from a submit outside Poll

	watchHangups bool

	provided *ring.BufferRing
	buffers  []*bufpool.Held // by buffer id
	lent     int             // the id of the buffer that the engine has, or noBuffer
	batch    int             // receives to ask of one enter, few enough for the buffers

	attached    []driver.ID
	completions []ring.CQE // this turn's, copied so that the queue has room for what the turn submits
	next        int
	turnBegun   bool
	event       driver.Event
}

func (d *ringDriver) provide(id int) {
	d.provided.Add(direct.Renew(&d.buffers[id], direct.BulkSize), uint16(id))
}

func (d *ringDriver) Poll(timeout time.Duration) error {
	for _, id := range d.attached {
		if conn := d.Conns.Get(id); conn != nil {
			d.reconcile(id, conn)
		}
	}
	d.attached = d.attached[:0]
	d.provided.Publish()
	if d.err == nil {
		d.err = d.enter(timeout)
	}
	if d.ring.Overflowed() {
		d.overflows.Add(1)
	}
	d.completions, d.next, d.turnBegun = append(d.completions[:0], d.completions[d.next:]...), 0, false
	for ready := d.ring.Completions(); len(ready) > 0; ready = d.ring.Completions() {
		d.completions = append(d.completions, ready...)
		d.ring.Advance(len(ready))
	}
	return d.err
}

// enter tells the scheduler only of a call that can block, and makes none if there is nothing to do.
func (d *ringDriver) enter(timeout time.Duration) error {
	if d.ring.Queued() > 0 || d.ring.WorkPending() || d.ring.Overflowed() {
		return d.ring.Collect(d.ring.Ready() + d.ring.Queued() + d.batch)
	}
	if timeout == 0 || d.Busy() || d.ring.Ready() > 0 || d.next < len(d.completions) {
		return nil
	}
	if err := d.ring.Wait(timeout); err != nil || !d.ring.WorkPending() {
		return err
	}
	return d.ring.Collect(d.batch)
}

func (d *ringDriver) Next() *driver.Event {
	e := d.NextQueued()
	for e == nil {
		if d.lent != noBuffer {
			d.provide(d.lent)
			d.lent = noBuffer
		}
		if d.next == len(d.completions) {
			break
		}
		d.next++
		if e = d.complete(&d.completions[d.next-1]); e != nil {
			return e
		}
		e = d.NextQueued()
	}
	if e == nil {
		if !d.turnBegun {
			d.turnBegun = true
			d.BeginTurn()
		}
		e = d.Core.Next()
	}
	if e != nil && e.Kind != driver.Closed {
		d.reconcile(e.ID, d.Conns.Get(e.ID))
	}
	return e
}

// complete handles one completion, and returns its event if it has one that is not queued.
func (d *ringDriver) complete(cqe *ring.CQE) (e *driver.Event) {
	kind := op(cqe.UserData) & opMask
	if kind == opCancel || kind == opWake {
		if kind == opWake && !cqe.More() {
			d.watchWaker()
		}
		return nil
	}
	id := driver.FromToken(cqe.UserData)
	conn := d.Conns.Get(id) // a slot outlives its requests
	switch kind {
	case opReceive:
		e = d.received(id, conn, cqe)
	case opSend:
		e = d.sent(id, conn, cqe)
	case opHangup:
		conn.Flags = conn.Flags&^(watching|watchCancelled) | hungUp
	default:
		d.polled(id, conn, cqe)
	}
	if e == nil || conn.Flags&(receiving|polling|closing) != receiving || conn.SmallReads < calmReads {
		d.reconcile(id, conn)
	}
	return e
}

func (d *ringDriver) received(id driver.ID, conn *direct.Conn, cqe *ring.CQE) *driver.Event {
	if buffer, ok := cqe.BufferID(); ok {
		d.lent = int(buffer)
	}
	if !cqe.More() {
		conn.Flags &^= receiving | receiveCancelled
	}
	switch errno := unix.Errno(-cqe.Res); {
	case conn.Flags&direct.Finished != 0:
	case cqe.Res > 0:
		if cqe.Res == direct.BulkSize {
			conn.SmallReads = 0
		}
		if !cqe.More() {
			d.Schedule(id, conn)
		}
		b := &d.buffers[d.lent].Buf
		b.Commit(int(cqe.Res))
		d.event = driver.Event{ID: id, Kind: driver.Received, Buf: b}
		return &d.event
	case cqe.Res == 0:
		d.EndInput(id, conn)
	case errno == unix.ENOBUFS:
		conn.SmallReads = calmReads - 1 // one read without the ring, so that it cannot be starved again
		fallthrough
	case errno == unix.ECANCELED || errno == unix.EINTR || errno == unix.EAGAIN:
		d.Schedule(id, conn)
	default:
		d.Fail(id, conn, errno)
	}
	return nil
}

func (d *ringDriver) sent(id driver.ID, conn *direct.Conn, cqe *ring.CQE) *driver.Event {
	p := conn.Payload
	conn.Payload, conn.Flags = nil, conn.Flags&^sending
	switch errno := unix.Errno(-cqe.Res); {
	case conn.Flags&direct.Finished != 0:
	case cqe.Res > 0:
		d.event = driver.Event{ID: id, Kind: driver.Sent, N: int(cqe.Res)}
		return &d.event
	case errno == unix.EAGAIN || errno == unix.EINTR:
		// An edge may have passed since the attempt, so only a new attempt can wait for the next.
		d.Retry(id, conn, p)
	default:
		d.Fail(id, conn, errno)
	}
	return nil
}

func (d *ringDriver) polled(id driver.ID, conn *direct.Conn, cqe *ring.CQE) {
	if !cqe.More() {
		conn.Flags &^= polling | pollCancelled
	}
	if cqe.Res > 0 {
		d.Edge(id, conn, uint32(cqe.Res))
	}
}

func (d *ringDriver) Wake() { d.waker.Signal() }
