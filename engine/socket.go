package engine

import (
	"fmt"
	"math"
	"net"
	"time"

	"github.com/whorl-engine/whorl/internal/sock"
)

// Linux's limits on keep-alive.
const (
	longestKeepAlive    = 32767 * time.Second
	mostKeepAliveProbes = 127
)

// SocketOptions are the settings of a socket. The zero value gives what package net gives: no
// delay, and keep-alive probes after 15 seconds.
type SocketOptions struct {
	// Nagle turns TCP_NODELAY off. The loop batches writes anyway.
	Nagle bool
	// KeepAlive is as in package net. To turn it off, leave Enable false and set Idle to -1.
	// Its times may be up to 32,767 seconds, and its count up to 127.
	KeepAlive net.KeepAliveConfig
	// SendBuffer and ReceiveBuffer fix the kernel's buffers, which by default it tunes itself.
	SendBuffer, ReceiveBuffer int
	// Control is called with each new socket before it is bound, for any other option. On Linux,
	// accepted connections inherit most options from their listener; see also [Context.Control].
	Control func(fd uintptr) error

	// ECN and Timestamps have a UDP socket report [Datagram.ECN] and [Datagram.Time]. They need Linux.
	ECN, Timestamps bool
	// Multicast applies to UDP. Broadcasting needs no option.
	Multicast MulticastOptions
}

func (o SocketOptions) checked() (*sock.Options, error) {
	if o.SendBuffer < 0 || o.ReceiveBuffer < 0 {
		return nil, fmt.Errorf("whorl: a socket buffer's size is negative: %d to send, %d to receive", o.SendBuffer, o.ReceiveBuffer)
	}
	if k := o.KeepAlive; max(k.Idle, k.Interval) > longestKeepAlive || k.Count > mostKeepAliveProbes {
		return nil, fmt.Errorf("whorl: KeepAlive is past the limits of %v and %d probes: %+v", longestKeepAlive, mostKeepAliveProbes, k)
	}
	multicast, err := o.Multicast.checked()
	if err != nil {
		return nil, err
	}
	return &sock.Options{
		Nagle: o.Nagle, KeepAlive: o.KeepAlive, Control: o.Control,
		// The kernel lowers a size to its own limit, but reads only 32 bits of it.
		SendBuffer: min(o.SendBuffer, math.MaxInt32), ReceiveBuffer: min(o.ReceiveBuffer, math.MaxInt32),
		ECN: o.ECN, Timestamps: o.Timestamps, Multicast: multicast,
	}, nil
}

// Credentials identify a process.
type Credentials struct{ PID, UID, GID int }

// PeerCredentials identifies the process at the other end of a Unix socket, as it was when the
// connection was made. On other transports and systems the error wraps [errors.ErrUnsupported].
func (c *Context) PeerCredentials() (Credentials, error) {
	var peer sock.Credentials
	err := c.Control(func(fd uintptr) (err error) {
		peer, err = sock.PeerCredentials(fd)
		return err
	})
	return Credentials(peer), err
}
