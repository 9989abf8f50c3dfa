package sim

import (
	"net/netip"
	"slices"
	"syscall"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	largestDatagram = 65507
	// datagramQueue is how many datagrams a socket keeps unread. It drops any more.
	datagramQueue = 1024
)

// datagrams is a UDP socket. What it sends is with the receiver at once, and is read in any order.
type datagrams struct {
	attachment
	at      endpoint
	self    netip.AddrPort
	remote  *endpoint // if it is connected
	inbox   []driver.Datagram
	refused bool // its peer's port was closed
}

func (n *Network) newDatagrams(at endpoint, remote *endpoint) sock.Socket {
	host, address := serverIP, names(at.on(serverIP), nil)
	if remote != nil {
		host, address = clientIP, names(at.on(clientIP), remote.on(serverIP))
	}
	s := &datagrams{attachment: attachment{net: n}, at: at, self: netip.AddrPortFrom(host, at.port), remote: remote}
	n.bound[at] = s
	return sock.Socket{Handle: s, Kind: sock.Datagram, Address: address}
}

func (s *datagrams) hasInput() bool { return s.wantsInput() && (s.refused || len(s.inbox) > 0) }

func (s *datagrams) takeInput(*Driver) outcome {
	if s.refused {
		s.refused = false
		return outcome{Event: driver.Event{Kind: driver.Trouble, Err: syscall.ECONNREFUSED}}
	}
	i := 0
	if s.net.dice.oneIn(4) {
		i = s.net.dice.IntN(len(s.inbox))
	}
	next := s.inbox[i]
	s.inbox = slices.Delete(s.inbox, i, i+1)
	return outcome{driver.Event{Kind: driver.Received, Packet: &next.Packet}, next.Data}
}

func (*datagrams) hasRoom() bool { return true }

func (s *datagrams) takeOutput(p *driver.Payload) (int, error) {
	batch := p.Datagrams[:s.net.dice.part(len(p.Datagrams))]
	for i, d := range batch {
		to := endpoint{udp: true, port: d.Peer.Port()}
		if s.remote != nil {
			to = *s.remote
		}
		switch receiver, _ := s.net.bound[to].(*datagrams); {
		case len(d.Data) > largestDatagram:
			return i, syscall.EMSGSIZE
		case receiver == nil || receiver.remote != nil && *receiver.remote != s.at:
			s.refused = s.remote != nil
		default:
			receiver.arrive(driver.Datagram{Data: slices.Clone(d.Data), Packet: driver.Packet{Peer: s.self}})
		}
	}
	return len(batch), nil
}

func (s *datagrams) arrive(d driver.Datagram) {
	switch {
	case len(s.inbox) >= datagramQueue:
		s.net.disrupted = true
	case !s.net.disrupts():
		s.inbox = append(s.inbox, d)
	case s.net.dice.oneIn(2): // and otherwise it is lost
		s.inbox = append(s.inbox, d, d)
	}
}

func (s *datagrams) close(bool) {
	s.closed = true
	delete(s.net.bound, s.at)
}

func (s *datagrams) Close() error { return closeHandle(s) }
