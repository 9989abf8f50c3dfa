package engine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/whorl-engine/whorl/internal/sock"
)

// MulticastOptions say how a UDP socket sends to groups. They need Linux.
type MulticastOptions struct {
	// Interface is the one that datagrams leave by, unless they name their own, and the one on which
	// [Group.Listen] joins a group's address. By default the routes decide.
	Interface *net.Interface
	// TTL is how many hops a datagram may make, up to 255. The default is 1: the local network.
	TTL int
	// NoLoopback keeps the datagrams from the members on this host.
	NoLoopback bool
}

func (o MulticastOptions) checked() (sock.Multicast, error) {
	if o.TTL < 0 || o.TTL > 255 {
		return sock.Multicast{}, fmt.Errorf("whorl: a multicast TTL of %d is not between 0 and 255", o.TTL)
	}
	return sock.Multicast{Interface: indexOf(o.Interface), TTL: o.TTL, NoLoopback: o.NoLoopback}, nil
}

func indexOf(iface *net.Interface) int {
	if iface == nil {
		return 0
	}
	return iface.Index
}

// JoinGroup has a UDP channel receive what is sent to a multicast group at the channel's port, until
// it leaves or closes. The channel must be bound to every address. If iface is nil, the group's zone
// or else the routes choose it. Outside Linux the error wraps [errors.ErrUnsupported].
func (c *Context) JoinGroup(group netip.Addr, iface *net.Interface) error {
	return c.setMembership("join", group, iface)
}

// LeaveGroup undoes [Context.JoinGroup].
func (c *Context) LeaveGroup(group netip.Addr, iface *net.Interface) error {
	return c.setMembership("leave", group, iface)
}

func (c *Context) setMembership(verb string, group netip.Addr, iface *net.Interface) error {
	var err error
	switch local, isUDP := c.ch.LocalAddr().(*net.UDPAddr); {
	case !isUDP:
		err = errors.New("the channel is not UDP")
	case !group.IsMulticast():
		err = errors.New("that is not a multicast address")
	case !local.IP.IsUnspecified() && !local.IP.IsMulticast():
		err = fmt.Errorf("the channel is bound to %v, so it would hear nothing; bind every address", local.IP)
	default:
		err = c.Control(func(fd uintptr) error { return sock.SetMembership(fd, group, indexOf(iface), verb == "join") })
	}
	if err != nil {
		return fmt.Errorf("whorl: cannot %s group %v: %w", verb, group, err)
	}
	return nil
}
