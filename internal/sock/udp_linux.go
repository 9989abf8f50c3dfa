package sock

import (
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Truncated is the flag of a read whose datagram did not fit.
const Truncated = unix.MSG_TRUNC

func isIPv6(fd int) bool {
	domain, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	return domain == unix.AF_INET6
}

// setForDatagrams sets the options of a UDP socket that is, or will be, bound to address. An IPv6
// socket gets those of IPv4 as well, which govern its IPv4 traffic.
func (o *Options) setForDatagrams(fd int, address string) error {
	bound, _ := netip.ParseAddrPort(address)
	wildcard := bound.Addr().IsUnspecified() || strings.HasPrefix(address, ":")
	s, ipv6, m := setter{fd: fd}, isIPv6(fd), o.Multicast
	setBoth := func(when bool, option4, option6, value int) {
		s.set(when, unix.IPPROTO_IP, option4, value)
		s.set(when && ipv6, unix.IPPROTO_IPV6, option6, value)
	}
	setBoth(wildcard, unix.IP_PKTINFO, unix.IPV6_RECVPKTINFO, 1)
	setBoth(o.ECN, unix.IP_RECVTOS, unix.IPV6_RECVTCLASS, 1)
	s.set(o.Timestamps, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
	setBoth(m.TTL > 0, unix.IP_MULTICAST_TTL, unix.IPV6_MULTICAST_HOPS, m.TTL)
	setBoth(m.NoLoopback, unix.IP_MULTICAST_LOOP, unix.IPV6_MULTICAST_LOOP, 0)
	s.set(m.Interface != 0 && ipv6, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_IF, m.Interface)
	if m.Interface != 0 && s.err == nil {
		request := unix.IPMreqn{Ifindex: int32(m.Interface)}
		s.err = os.NewSyscallError("setsockopt", unix.SetsockoptIPMreqn(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_IF, &request))
	}
	err := s.err
	// Otherwise the socket hears every group that anyone on the host has joined. Old kernels and
	// sandboxes lack the option, which is no reason to refuse unicast.
	setBoth(true, unix.IP_MULTICAST_ALL, unix.IPV6_MULTICAST_ALL, 0)
	return err
}

// SetMembership has a UDP socket join or leave a multicast group. An interface index of 0 stands for
// the group's zone, or else for the interface that the routes choose.
func SetMembership(fd uintptr, group netip.Addr, iface int, member bool) (err error) {
	if iface == 0 {
		if iface, err = zoneIndex(group.Zone()); err != nil {
			return err
		}
	}
	option4, option6 := unix.IP_DROP_MEMBERSHIP, unix.IPV6_LEAVE_GROUP
	if member {
		option4, option6 = unix.IP_ADD_MEMBERSHIP, unix.IPV6_JOIN_GROUP
	}
	if group = group.Unmap(); group.Is4() {
		err = unix.SetsockoptIPMreqn(int(fd), unix.IPPROTO_IP, option4, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(iface)})
	} else if isIPv6(int(fd)) {
		err = unix.SetsockoptIPv6Mreq(int(fd), unix.IPPROTO_IPV6, option6, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(iface)})
	} else {
		err = unix.EAFNOSUPPORT
	}
	return os.NewSyscallError("setsockopt", err)
}
