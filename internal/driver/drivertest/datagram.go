package drivertest

import (
	"context"
	"net"
	"net/netip"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

var datagramScenarios = []scenario{
	datagramsArriveWhole, datagramBatchKeepsItsOrder, oversizedDatagramCostsOnlyItself, ipv4PeerOfADualStackSocket,
	connectedDatagramSocket, refusalIsOnlyTrouble, pausedDatagramSocket, closeWithDatagramsInFlight,
}

const largestIPv4Datagram = 65507

// bind returns a UDP socket that is receiving, and where to reach it.
func (r *rig) bind(address string) (*end, netip.AddrPort) {
	s, err := sock.ListenDatagrams("udp", address, &r.options, sock.Sharing{})
	require.NoError(r, err)
	return r.attachUDP(s)
}

func (r *rig) connectUDP(to netip.AddrPort) (*end, netip.AddrPort) {
	s, err := sock.Dial(context.Background(), "udp", to.String(), nil, &r.options)
	require.NoError(r, err)
	return r.attachUDP(s)
}

func (r *rig) attachUDP(s sock.Socket) (*end, netip.AddrPort) {
	e := r.attach(s)
	e.receive(driver.On)
	return e, netip.AddrPortFrom(loopback, uint16(s.Names.Local.(*net.UDPAddr).Port))
}

var loopback = netip.MustParseAddr("127.0.0.1")

func datagram(size int, peer netip.AddrPort) driver.Datagram {
	return driver.Datagram{Data: sample(size), Packet: driver.Packet{Peer: peer}}
}

// sendDatagrams returns the fate of each.
func (e *end) sendDatagrams(all ...driver.Datagram) (fates []error) {
	e.onSent = func(event *driver.Event) {
		require.True(e.rig, event.N > 0 || event.Err != nil, "Sent reports nothing")
		if fates = append(fates, make([]error, event.N)...); event.Err != nil {
			fates = append(fates, event.Err)
		}
	}
	for len(fates) < len(all) {
		e.send(driver.Payload{Datagrams: all[len(fates):]})
		e.wantSent()
	}
	require.Len(e.rig, fates, len(all))
	return fates
}

func (e *end) mustSendDatagrams(all ...driver.Datagram) {
	require.Equal(e.rig, make([]error, len(all)), e.sendDatagrams(all...))
}

// wantDatagrams waits for exactly these, and forgets them.
func (e *end) wantDatagrams(from netip.AddrPort, sizes ...int) {
	e.rig.Helper()
	e.rig.until("the datagrams have come", func() bool { return len(e.datagrams) >= len(sizes) })
	require.Len(e.rig, e.datagrams, len(sizes))
	for i, size := range sizes {
		e.rig.same(sample(size), e.datagrams[i].Data)
		require.Equal(e.rig, from, e.datagrams[i].Peer)
	}
	e.datagrams = nil
}

func datagramsArriveWhole(r *rig) {
	r.options.SendBuffer = 128 << 10 // some systems refuse a datagram that is larger than this
	a, from := r.bind("127.0.0.1:0")
	b, to := r.bind("127.0.0.1:0")
	for _, size := range []int{0, 1, 2049, largestIPv4Datagram, 0, 1} {
		a.mustSendDatagrams(datagram(size, to))
		b.wantDatagrams(from, size)
	}
	r.settle()
}

// Runs of one size are what a driver may segment.
func datagramBatchKeepsItsOrder(r *rig) {
	a, from := r.bind("127.0.0.1:0")
	b, toB := r.bind("127.0.0.1:0")
	c, toC := r.bind("127.0.0.1:0")
	sizes := []int{100, 100, 100, 40, 100, 200, 200, 0, 0, 1, 1200, 1200, 1200}
	var batch []driver.Datagram
	for _, to := range []netip.AddrPort{toB, toC} {
		for _, size := range sizes {
			batch = append(batch, datagram(size, to))
		}
	}
	a.mustSendDatagrams(batch...)
	b.wantDatagrams(from, sizes...)
	c.wantDatagrams(from, sizes...)
}

func oversizedDatagramCostsOnlyItself(r *rig) {
	a, from := r.bind("127.0.0.1:0")
	b, to := r.bind("127.0.0.1:0")
	fates := a.sendDatagrams(datagram(1, to), datagram(largestIPv4Datagram+1, to), datagram(2, to))
	require.NoError(r, fates[0])
	require.ErrorIs(r, fates[1], syscall.EMSGSIZE)
	require.NoError(r, fates[2])
	b.wantDatagrams(from, 1, 2)
}

func ipv4PeerOfADualStackSocket(r *rig) {
	a, from := r.bind("127.0.0.1:0")
	b, to := r.bind(":0")
	a.mustSendDatagrams(datagram(1, to))
	b.wantDatagrams(from, 1)
	b.mustSendDatagrams(datagram(2, from))
	a.wantDatagrams(to, 2)
}

func connectedDatagramSocket(r *rig) {
	b, to := r.bind("127.0.0.1:0")
	a, from := r.connectUDP(to)
	a.mustSendDatagrams(datagram(1, netip.AddrPort{}), datagram(0, netip.AddrPort{}), datagram(2, to))
	b.wantDatagrams(from, 1, 0, 2)
	b.mustSendDatagrams(datagram(3, from))
	a.wantDatagrams(to, 3)
}

func refusalIsOnlyTrouble(r *rig) {
	b, to := r.bind("127.0.0.1:0")
	a, from := r.connectUDP(to)
	b.wantClosed(false)
	a.mustSendDatagrams(datagram(1, netip.AddrPort{}))
	r.until("Trouble", func() bool { return len(a.troubles) > 0 })
	require.ErrorIs(r, a.troubles[0], syscall.ECONNREFUSED)
	b, _ = r.bind(to.String())
	b.mustSendDatagrams(datagram(2, from))
	a.wantDatagrams(to, 2)
}

func pausedDatagramSocket(r *rig) {
	a, from := r.bind("127.0.0.1:0")
	b, to := r.bind("127.0.0.1:0")
	b.receive(driver.Off)
	r.settle()
	a.mustSendDatagrams(datagram(1, to), datagram(2, to), datagram(3, to))
	r.settle()
	require.LessOrEqual(r, len(b.datagrams), 1)
	b.receive(driver.On)
	b.wantDatagrams(from, 1, 2, 3)
}

func closeWithDatagramsInFlight(r *rig) {
	a, self := r.bind("127.0.0.1:0")
	a.mustSendDatagrams(datagram(1, self), datagram(2, self))
	a.send(driver.Payload{Datagrams: []driver.Datagram{datagram(3, self)}})
	a.wantClosed(false)
	require.Empty(r, a.troubles)
}
