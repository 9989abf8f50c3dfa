package direct

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// fewestExpected is two, so that a read of a lone datagram also shows that the socket is empty.
const fewestExpected = 2

// An inBatch is the result of one recvmmsg, on its way to the engine a datagram at a time. All of a
// loop's sockets share it, and it keeps its buffers only from one busy turn to the next.
type inBatch struct {
	headers   [messagesPerCall]header
	vectors   [messagesPerCall]unix.Iovec
	envelopes [messagesPerCall]envelope
	buffers   [messagesPerCall]*bufpool.Held
	held      int  // how many buffers there are
	busy      bool // datagrams have come in this turn

	from        driver.ID
	count, next int // messages; the first count need readying before they are used again
	// Message next is being cut into datagrams of segment bytes, up to offset so far.
	segment, offset int
	packet          driver.Packet
	view            bufpool.View
}

// ready prepares the first n messages for a read.
func (b *inBatch) ready(n int) {
	b.view.Clear()
	for i := range b.count {
		b.readyMessage(i)
	}
	for ; b.held < n; b.held++ {
		b.readyMessage(b.held)
	}
	b.count, b.next, b.offset = 0, 0, 0
}

func (b *inBatch) readyMessage(i int) {
	v, e, h := &b.vectors[i], &b.envelopes[i], &b.headers[i]
	v.Base = &Renew(&b.buffers[i], sock.DatagramRoom)[0]
	v.SetLen(sock.DatagramRoom)
	h.Msghdr = unix.Msghdr{Name: &e.name[0], Namelen: uint32(len(e.name)), Iov: v, Iovlen: 1, Control: &e.control[0], Controllen: sock.ControlRoom}
}

func (d *datagrams) beginTurn() {
	if d.in != nil {
		d.in.busy = false
	}
}

// rest gives the buffers back if this turn has had no use for them. A loop has such a turn before it sleeps.
func (d *datagrams) rest() {
	if d.in != nil && !d.in.busy {
		d.release()
	}
}

func (d *datagrams) release() {
	b := d.in
	if b == nil || b.held == 0 {
		return
	}
	b.view.Clear()
	for i := range b.held {
		b.buffers[i].Release()
		b.buffers[i], b.vectors[i].Base = nil, nil
	}
	b.held, b.count, b.next = 0, 0, 0
}

// readDatagrams takes one batch, which is all that a socket gets in a turn.
func (c *Core) readDatagrams(id driver.ID, conn *Conn) *driver.Event {
	b, s := c.udp.in, c.udp.sockets[id]
	b.ready(s.expected)
	n, err := moveMessages(unix.SYS_RECVMMSG, conn.FD, b.headers[:s.expected])
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		c.trouble(id, "recvmmsg", err) // datagrams may wait behind it
		return nil
	}
	if n < s.expected {
		conn.Flags &^= readable // or an error has just arisen, which brings an edge of its own
		s.expected = max(2*n, fewestExpected, s.expected/2)
	} else {
		s.expected *= 4
	}
	s.expected = min(s.expected, messagesPerCall)
	b.from, b.count, b.busy = id, n, b.busy || n > 0
	return c.nextDatagram()
}

func (c *Core) trouble(id driver.ID, call string, err error) {
	c.Emit(driver.Event{ID: id, Kind: driver.Trouble, Err: os.NewSyscallError(call, err)})
}

func (d *datagrams) waiting() bool { return d.in != nil && d.in.next < d.in.count }

// nextDatagram returns the next event of the batch, or nil if there is none.
func (c *Core) nextDatagram() *driver.Event {
	b := c.udp.in
	if conn := c.Conns.Get(b.from); conn == nil || conn.Flags&Finished != 0 {
		b.next = b.count
	}
	if b.next == b.count {
		return nil
	}
	h, data := &b.headers[b.next], &b.buffers[b.next].Buf
	if h.Flags&sock.Truncated != 0 {
		b.next++
		c.current = driver.Event{ID: b.from, Kind: driver.Trouble, Err: sock.ErrTruncated}
		return &c.current
	}
	size := int(h.length)
	if b.offset == 0 {
		e := &b.envelopes[b.next]
		b.packet = driver.Packet{Peer: e.name.AddrPort()}
		if b.segment = b.packet.ReadControl(e.control[:h.Controllen]); b.segment == 0 {
			b.segment = size
		}
		data.Commit(size)
	}
	end := min(b.offset+b.segment, size)
	c.current = driver.Event{ID: b.from, Kind: driver.Received, Buf: b.view.Of(data, b.offset, end), Packet: &b.packet}
	if b.offset = end; end == size {
		b.next, b.offset = b.next+1, 0
	}
	return &c.current
}
