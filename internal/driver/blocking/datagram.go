package blocking

import (
	"net"
	"net/netip"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A udpSocket is the part of a socket that only UDP needs.
type udpSocket struct {
	*socket
	udp         *net.UDPConn
	sender      sock.Sender
	connectedTo netip.AddrPort

	outgoing []driver.Datagram // of the send in flight
	control  [sock.ControlRoom]byte
	sendAll  func() // made once, so that starting its goroutine allocates nothing
}

func newUDPSocket(s *socket, c *net.UDPConn) *udpSocket {
	remote, _ := c.RemoteAddr().(*net.UDPAddr)
	u := &udpSocket{socket: s, udp: c, connectedTo: unmapped(remote.AddrPort())}
	_ = sock.Control(c, func(fd uintptr) error { // if it is closed, every call will say so
		u.sender = sock.NewSender(fd)
		return nil
	})
	u.sendAll = func() {
		defer u.goroutines.Done()
		u.emit(u.sendOutgoing())
	}
	return u
}

func (u *udpSocket) receive() {
	var packet driver.Packet // the engine is done with it before the next read
	control := make([]byte, sock.ControlRoom)
	for u.awaitDemand() {
		b := bufpool.Get(sock.DatagramRoom)
		n, controlSize, flags, peer, err := u.udp.ReadMsgUDPAddrPort(b.Spare(sock.DatagramRoom), control)
		if err == nil && flags&sock.Truncated != 0 {
			err = sock.ErrTruncated
		}
		if err != nil {
			b.Release()
			u.trouble(err)
			continue
		}
		b.Commit(n)
		packet = driver.Packet{Peer: unmapped(peer)}
		packet.ReadControl(control[:controlSize])
		u.lend(driver.Event{Kind: driver.Received, Packet: &packet}, b)
	}
}

func (u *udpSocket) send(datagrams []driver.Datagram) {
	u.outgoing = datagrams
	u.goroutines.Add(1)
	go u.sendAll()
}

func (u *udpSocket) sendOutgoing() driver.Event {
	for i := range u.outgoing {
		if err := u.sendOne(&u.outgoing[i]); err != nil {
			return driver.Event{Kind: driver.Sent, N: i, Err: err}
		}
	}
	return driver.Event{Kind: driver.Sent, N: len(u.outgoing)}
}

func (u *udpSocket) sendOne(d *driver.Datagram) error {
	to, control := unmapped(d.Peer), u.sender.AppendControl(u.control[:0], &d.Packet)
	if to == u.connectedTo {
		to = netip.AddrPort{} // package net refuses an address on a connected socket, even that one
	}
	own, earlier := sock.Insist(func() error {
		_, _, err := u.udp.WriteMsgUDPAddrPort(d.Data, control, to)
		return cause(err)
	})
	if earlier != nil {
		u.emit(driver.Event{Kind: driver.Trouble, Err: earlier})
	}
	return own
}

func unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
