package engine

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

// datagramsPerSend bounds the time that one send keeps the loop.
const datagramsPerSend = 256

var errNoPeer = errors.New("whorl: a datagram needs a Peer, since its socket is not connected")

// A Datagram is one message of a UDP channel, in or out. It is [Reused]. To answer one, write it
// back, with another Buf if need be: it then leaves from the address that it was sent to. On a
// connected channel, bytes in any form can be written as well.
type Datagram struct {
	Buf *bufpool.Buf
	// Peer is where it came from or goes to. An IPv4 peer is IPv4 even on a dual-stack socket.
	Peer netip.AddrPort
	// Local is the address that it was sent to, or is to leave from, and Interface is the index of
	// the interface that it came in on. Both are set only on a socket that is bound to every address.
	Local     netip.Addr
	Interface int
	// ECN is the two congestion bits that it came with, and Time is when the kernel received it.
	// Each is set only if [SocketOptions] ask for it.
	ECN  uint8
	Time time.Time
	// Mark is the two congestion bits to send it with.
	Mark uint8
}

func (d *Datagram) describe(b *bufpool.Buf, p *driver.Packet) *Datagram {
	*d = Datagram{Buf: b, Peer: p.Peer, Local: p.Local, Interface: p.Interface, ECN: p.ECN, Time: p.Time}
	return d
}

// A HeldDatagram is a datagram that its owner must release, once. Lend it out as &h.Datagram.
type HeldDatagram struct {
	Datagram
	data *bufpool.Held
}

var heldDatagrams = sync.Pool{New: func() any { return new(HeldDatagram) }}

// Hold returns a copy of the caller's own.
func (d *Datagram) Hold() *HeldDatagram {
	h := heldDatagrams.Get().(*HeldDatagram)
	h.Datagram, h.data = *d, d.hold()
	h.Buf = &h.data.Buf
	return h
}

func (d *Datagram) hold() *bufpool.Held {
	if d.Buf == nil {
		return bufpool.Get(0)
	}
	return d.Buf.Hold()
}

// HoldMessage implements [Reused].
func (d *Datagram) HoldMessage() Held {
	h := d.Hold()
	return Held{Msg: &h.Datagram, Size: h.data.Footprint(), Owner: h}
}

// Release gives the datagram back. Any goroutine may call it.
func (h *HeldDatagram) Release() {
	if h.data == nil {
		panic("whorl: datagram released twice")
	}
	h.data.Release()
	*h = HeldDatagram{}
	heldDatagrams.Put(h)
}

type queuedDatagram struct {
	data   *bufpool.Held
	packet driver.Packet
}

func (ch *Channel) queueDatagram(d *Datagram) error {
	if !d.Peer.IsValid() && ch.address.Names.Remote == nil {
		return ch.refuseOutput(errNoPeer)
	}
	o, err := ch.outbox()
	if err != nil {
		return err
	}
	data := d.hold()
	o.datagrams.Push(queuedDatagram{data, driver.Packet{Peer: d.Peer, Local: d.Local, Interface: d.Interface, ECN: d.Mark}})
	o.written++
	ch.addBacklog(data.Footprint() + messageOverhead)
	ch.weigh()
	return nil
}

func (o *outbox) loadDatagrams() {
	for i := range min(o.datagrams.Len(), datagramsPerSend) {
		d := o.datagrams.At(i)
		o.payload.Datagrams = append(o.payload.Datagrams, driver.Datagram{Data: d.data.Bytes(), Packet: d.packet})
	}
}

// datagramsSent takes n that have gone and, if err is set, the failure of the next. That fails the
// promises that were written with it, and no others.
func (ch *Channel) datagramsSent(n int, err error) {
	if ch.dropDatagrams(n); err == nil {
		return
	}
	ch.settlePromises(nil)
	failure := &net.OpError{Op: "write", Net: "udp", Source: ch.LocalAddr(), Addr: ch.RemoteAddr(), Err: err}
	if peer := ch.out.datagrams.At(0).packet.Peer; peer.IsValid() {
		failure.Addr = net.UDPAddrFromAddrPort(peer)
	}
	ch.dropDatagrams(1)
	ch.out.sent++
	ch.settlePromises(failure)
	ch.errorAt(nextWith(ch.pipeline.first, hookError), &fault{err: failure})
}

func (ch *Channel) dropDatagrams(n int) {
	freed := 0
	for range n {
		data := ch.out.datagrams.Pop().data
		freed += data.Footprint() + messageOverhead
		data.Release()
	}
	ch.addBacklog(-freed)
}
