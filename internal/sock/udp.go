package sock

import (
	"errors"
	"net/netip"
	"syscall"
	"time"
)

// DatagramRoom is more than UDP's length field allows, so a read of this size cuts nothing short.
const DatagramRoom = 64 << 10

// ErrTruncated says that a datagram was dropped because it was larger than [DatagramRoom], as only an
// IPv6 jumbogram can be.
var ErrTruncated = errors.New("dropped a datagram of more than 64 KiB")

// A Packet is what comes with a datagram. The optional fields are zero unless the socket was set up
// to report them.
type Packet struct {
	Peer      netip.AddrPort // zero when sending on a connected socket
	Local     netip.Addr     // the address of this host that it reached, or is to leave from
	Group     netip.Addr     // the broadcast or multicast address that it was sent to
	Interface int
	ECN       uint8
	Time      time.Time // of its arrival
}

// SameWay reports whether datagrams with p and q are sent alike.
func (p *Packet) SameWay(q *Packet) bool {
	return p.Peer == q.Peer && p.Local == q.Local && p.Interface == q.Interface && p.ECN == q.ECN
}

// Multicast says how datagrams are sent to a group.
type Multicast struct {
	Interface  int // an index, or 0 to follow the routes
	TTL        int // 0 for the system's default
	NoLoopback bool
}

// Insist calls send, which tries one datagram, until it is clear what became of that.
//
// The kernel reports an ICMP error by failing the socket's next call, whose datagram has nothing to
// do with it and has not left. Such an error comes once, and is returned as earlier; a datagram's own
// comes every time.
func Insist(send func() error) (own, earlier error) {
	// Errors can arrive in a burst, and a refusal is never a datagram's own.
	const attempts, attemptsWhileRefused = 3, 100
	first := send()
	if first == nil || errors.Is(first, syscall.EAGAIN) {
		return first, nil
	}
	own = first
	for n := 1; n < attempts || n < attemptsWhileRefused && errors.Is(own, syscall.ECONNREFUSED); n++ {
		if own = send(); own == nil || errors.Is(own, syscall.EAGAIN) {
			return own, first
		}
	}
	if own.Error() == first.Error() {
		return own, nil
	}
	return own, first
}
