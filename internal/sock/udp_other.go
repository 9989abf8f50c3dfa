//go:build !linux

package sock

import "net/netip"

// There are no control messages outside Linux.
const (
	ControlRoom = 0
	Truncated   = 0
)

func (o *Options) setForDatagrams(int, string) error {
	if o.ECN || o.Timestamps || o.Multicast != (Multicast{}) {
		return unsupported("the options for ECN, timestamps and multicast need Linux")
	}
	return nil
}

// SetMembership is not available outside Linux.
func SetMembership(uintptr, netip.Addr, int, bool) error {
	return unsupported("joining a multicast group needs Linux; adopt a socket from net.ListenMulticastUDP")
}

// ReadControl has nothing to read outside Linux.
func (*Packet) ReadControl([]byte) (segment int) { return 0 }

// A Sender has no state outside Linux.
type Sender struct{}

// NewSender returns the sender for a UDP socket.
func NewSender(uintptr) Sender { return Sender{} }

// AppendControl leaves the source address and the marks to the system.
func (*Sender) AppendControl(b []byte, _ *Packet) []byte { return b }
