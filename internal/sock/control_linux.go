package sock

import (
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// ControlRoom holds all the control messages of one datagram, with room for some that a user's
	// hook has turned on.
	ControlRoom = 256
	ecnBits     = 0b11
)

// unsafe, in this file: control messages are the kernel's structures, and the parser in x/sys allocates.

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

func decode[T any](data []byte) (v T) {
	copy(bytesOf(&v), data)
	return v
}

func appendMessage[T any](b []byte, level, kind int32, value T) []byte {
	data := bytesOf(&value)
	header := unix.Cmsghdr{Level: level, Type: kind}
	header.SetLen(unix.CmsgLen(len(data)))
	var padding [8]byte
	b = append(append(b, bytesOf(&header)...), data...)
	return append(b, padding[:unix.CmsgSpace(len(data))-unix.CmsgLen(len(data))]...)
}

// ReadControl fills p in from the control messages of a read. If that brought several datagrams
// joined together, it returns the size of each but the last, and otherwise 0.
func (p *Packet) ReadControl(control []byte) (segment int) {
	type kind struct{ level, name int32 }
	for len(control) >= unix.SizeofCmsghdr {
		header := decode[unix.Cmsghdr](control)
		end := int(header.Len)
		if end < unix.SizeofCmsghdr || end > len(control) {
			break
		}
		switch data := control[unix.SizeofCmsghdr:end]; (kind{header.Level, header.Type}) {
		case kind{unix.SOL_UDP, unix.UDP_GRO}:
			segment = int(decode[int32](data))
		case kind{unix.IPPROTO_IP, unix.IP_PKTINFO}:
			p.readDestination4(decode[unix.Inet4Pktinfo](data))
		case kind{unix.IPPROTO_IPV6, unix.IPV6_PKTINFO}:
			p.readDestination6(decode[unix.Inet6Pktinfo](data))
		case kind{unix.IPPROTO_IP, unix.IP_TOS}:
			p.ECN = decode[uint8](data) & ecnBits
		case kind{unix.IPPROTO_IPV6, unix.IPV6_TCLASS}:
			p.ECN = uint8(decode[int32](data)) & ecnBits
		case kind{unix.SOL_SOCKET, unix.SCM_TIMESTAMPNS}:
			stamp := decode[unix.Timespec](data)
			p.Time = time.Unix(stamp.Unix())
		}
		control = control[min(unix.CmsgSpace(end-unix.SizeofCmsghdr), len(control)):]
	}
	return segment
}

// readDestination4 relies on the kernel's naming the address to answer from, which differs from the
// destination only if that is a broadcast or a group.
func (p *Packet) readDestination4(info unix.Inet4Pktinfo) {
	p.Local, p.Interface = netip.AddrFrom4(info.Spec_dst), int(info.Ifindex)
	switch to := netip.AddrFrom4(info.Addr); {
	case info.Ifindex == 0: // it arrived before the option was set, so only its header is known
		p.Local = netip.Addr{}
	case to != p.Local:
		p.Group = to
	}
}

func (p *Packet) readDestination6(info unix.Inet6Pktinfo) {
	switch to := netip.AddrFrom16(info.Addr); {
	case to.Is4In6(): // IPv4's own message tells more
	case to.IsMulticast():
		p.Group, p.Interface = to, int(info.Ifindex)
	default:
		p.Local, p.Interface = to, int(info.Ifindex)
	}
}

// A Sender is what has to be known of a UDP socket to address its datagrams.
type Sender struct {
	IPv6 bool
	// A mark replaces the whole traffic class, so it has to repeat the socket's.
	class4, class6 int32
	connectedTo    netip.Addr
}

// NewSender returns the sender for a UDP socket.
func NewSender(fd uintptr) Sender {
	class4, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TOS)
	class6, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_TCLASS)
	return Sender{
		IPv6:   isIPv6(int(fd)),
		class4: int32(class4) &^ ecnBits, class6: int32(class6) &^ ecnBits,
		connectedTo: socketName(unix.SYS_GETPEERNAME, int(fd)).Addr(),
	}
}

// AppendControl appends the control messages that have a datagram sent as p says. Their family is
// the peer's, and not the socket's.
func (s *Sender) AppendControl(b []byte, p *Packet) []byte {
	if !p.Local.IsValid() && p.Interface == 0 && p.ECN == 0 {
		return b
	}
	to, from, iface := p.Peer.Addr().Unmap(), p.Local.Unmap(), p.Interface
	if !to.IsValid() {
		to = s.connectedTo
	}
	switch {
	case !from.IsValid():
	case from.Is4() != to.Is4(): // it came in by the other family, and is being passed on
		from, iface = netip.Addr{}, 0
	case to.IsGlobalUnicast() && !from.IsLinkLocalUnicast() || to.IsLoopback():
		iface = 0 // the way back need not be the way in
	}
	if to.Is4() {
		return s.appendControl4(b, from, iface, p.ECN)
	}
	if from.IsValid() || iface != 0 {
		b = appendMessage(b, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.Inet6Pktinfo{Addr: from.As16(), Ifindex: uint32(iface)})
	}
	if p.ECN != 0 {
		b = appendMessage(b, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, s.class6|int32(p.ECN))
	}
	return b
}

func (s *Sender) appendControl4(b []byte, from netip.Addr, iface int, mark uint8) []byte {
	info := unix.Inet4Pktinfo{Ifindex: int32(iface)}
	if from.IsValid() {
		info.Spec_dst = from.As4()
	}
	if info != (unix.Inet4Pktinfo{}) {
		b = appendMessage(b, unix.IPPROTO_IP, unix.IP_PKTINFO, info)
	}
	if mark != 0 {
		b = appendMessage(b, unix.IPPROTO_IP, unix.IP_TOS, s.class4|int32(mark))
	}
	return b
}

// AppendSegment appends the control message that has a send cut into datagrams of size bytes.
func AppendSegment(b []byte, size int) []byte {
	return appendMessage(b, unix.SOL_UDP, unix.UDP_SEGMENT, uint16(size))
}
