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

const (
	// datagramsPerSend bounds the time that one send keeps the loop.
	datagramsPerSend = 256
	// A datagram of loneDatagram bytes is too large to share a segmented send with another.
	loneDatagram = 32 << 10
	largestMark  = 0b11
)

var (
	errNoPeer    = errors.New("whorl: a datagram needs a Peer, since its socket is not connected")
	errOtherPeer = errors.New("whorl: a datagram's Peer is not the one that its socket is connected to")
	errMark      = errors.New("whorl: a datagram's Mark is more than two bits")
)

// A Datagram is one message of a UDP channel, in or out. It is [Reused]. To answer one, write it
// back, with another Buf if need be: it then leaves from the address that it was sent to. On a
// connected channel, bytes in any form can be written as well.
type Datagram struct {
	Buf *bufpool.Buf
	// Peer is where it came from or goes to. An IPv4 peer is IPv4 even on a dual-stack socket.
	Peer netip.AddrPort
	// Local is the address of this host that it reached, or is to leave from. Group is the broadcast
	// or multicast address that it was sent to, if any; Local is then the address to answer from, or
	// zero if the kernel will choose. Interface is the index of the interface that it came in on, or
	// is to leave by, except that the routes decide for a Local and a Peer that are both routable.
	// The three are set only on Linux, on a socket that is bound to every address.
	Local, Group netip.Addr
	Interface    int
	// ECN is the two congestion bits that it came with, and Time is when the kernel received it.
	// Each is set only if [SocketOptions] ask for it.
	ECN  uint8
	Time time.Time
	// Mark is the two congestion bits to send it with.
	Mark uint8
}

func (d *Datagram) describe(b *bufpool.Buf, p *driver.Packet) *Datagram {
	*d = Datagram{Buf: b, Peer: p.Peer, Local: p.Local, Group: p.Group, Interface: p.Interface, ECN: p.ECN, Time: p.Time}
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
	if h.Buf = &h.data.Buf; h.Buf.Len() == 0 {
		h.Buf.Grow(1) // so that the budget notices a flood of empty ones
	}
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
	peer, err := ch.peerFor(d)
	if err == nil && d.Mark > largestMark {
		err = errMark
	}
	if err != nil {
		return ch.refuseOutput(err)
	}
	o, err := ch.outbox()
	if err != nil {
		return err
	}
	data := d.hold()
	o.datagrams.Push(queuedDatagram{data, driver.Packet{Peer: peer, Local: d.Local, Interface: d.Interface, ECN: d.Mark}})
	o.written++
	ch.addBacklog(data.Footprint() + messageOverhead)
	ch.weigh()
	if o.datagrams.Len() >= datagramsPerSend || data.Len() >= loneDatagram {
		ch.startSend(true) // there is nothing to gain by waiting, and a turn may bring thousands
	}
	return nil
}

// peerFor returns the address to give the driver, which on a connected socket is none.
func (ch *Channel) peerFor(d *Datagram) (netip.AddrPort, error) {
	remote, connected := ch.address.Names.Remote.(*net.UDPAddr)
	switch {
	case !connected && !d.Peer.IsValid():
		return d.Peer, errNoPeer
	case !connected || !d.Peer.IsValid():
		return d.Peer, nil
	}
	if ip, _ := netip.AddrFromSlice(remote.IP); ip.As16() != d.Peer.Addr().As16() || remote.Port != int(d.Peer.Port()) {
		return d.Peer, errOtherPeer
	}
	return netip.AddrPort{}, nil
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
	if ch.sentTotal += int64(ch.dropDatagrams(n)); err == nil {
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
	// Those behind it do not wait for another turn, or a flood of failures would outrun the sending.
	// Stopping at each multiple keeps the turn bounded even if a handler retries for ever.
	if done := ch.out.sent; done/datagramsPerSend == (done-int64(n)-1)/datagramsPerSend {
		ch.startSend(true)
	}
}

// dropDatagrams releases the oldest n, and returns their size.
func (ch *Channel) dropDatagrams(n int) (size int) {
	freed := 0
	for range n {
		data := ch.out.datagrams.Pop().data
		freed += data.Footprint() + messageOverhead
		size += data.Len()
		data.Release()
	}
	ch.addBacklog(-freed)
	return size
}
