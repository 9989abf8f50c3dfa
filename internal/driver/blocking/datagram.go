package blocking

import (
	"net"
	"net/netip"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

// largestDatagram is more than UDP's length field allows, so nothing is ever cut short.
const largestDatagram = 64 << 10

func (s *socket) receiveDatagrams(c *net.UDPConn) {
	var packet driver.Packet // the engine is done with it before the next read
	for s.awaitDemand() {
		b := bufpool.Get(largestDatagram)
		n, peer, err := c.ReadFromUDPAddrPort(b.Spare(largestDatagram))
		if err != nil {
			b.Release()
			s.trouble(err)
			continue
		}
		b.Commit(n)
		packet = driver.Packet{Peer: unmapped(peer)}
		s.lend(driver.Event{Kind: driver.Received, Packet: &packet}, b)
	}
}

func (s *socket) sendDatagrams(c *net.UDPConn, datagrams []driver.Datagram) {
	remote, _ := c.RemoteAddr().(*net.UDPAddr)
	connectedTo := unmapped(remote.AddrPort())
	sent := driver.Event{Kind: driver.Sent}
	for _, d := range datagrams {
		var err error
		// Package net refuses an address on a connected socket, even the one that it is connected to.
		if to := unmapped(d.Peer); !to.IsValid() || to == connectedTo {
			_, err = c.Write(d.Data)
		} else {
			_, err = c.WriteToUDPAddrPort(d.Data, to)
		}
		if err != nil {
			sent.Err = cause(err)
			break
		}
		sent.N++
	}
	s.emit(sent)
}

func unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
