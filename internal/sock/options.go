package sock

import (
	"errors"
	"net"
	"syscall"
)

// Options are the settings of a socket. The zero value gives what package net gives.
type Options struct {
	Nagle         bool
	KeepAlive     net.KeepAliveConfig
	SendBuffer    int
	ReceiveBuffer int
	Control       func(fd uintptr) error

	// These are for UDP.
	ECN, Timestamps bool
	Multicast       Multicast

	keepAliveIsSet bool // on the socket already, perhaps by Control, so it is left alone
}

// keepAlive resolves the zero value, which in package net's dialer and listener means "on".
func (o *Options) keepAlive() net.KeepAliveConfig {
	if o.KeepAlive == (net.KeepAliveConfig{}) {
		return net.KeepAliveConfig{Enable: true}
	}
	return o.KeepAlive
}

// Apply sets the options, except Control, on an open connection of package net.
func (o *Options) Apply(c net.Conn) error {
	var err error
	if tcp, ok := c.(*net.TCPConn); ok {
		if err = tcp.SetNoDelay(!o.Nagle); !o.keepAliveIsSet {
			err = errors.Join(err, tcp.SetKeepAliveConfig(o.keepAlive()))
		}
	}
	if _, ok := c.(*net.UDPConn); ok {
		err = Control(c, func(fd uintptr) error { return o.setForDatagrams(int(fd), c.LocalAddr().String()) })
	}
	if sized, ok := c.(interface {
		SetReadBuffer(int) error
		SetWriteBuffer(int) error
	}); ok {
		if o.ReceiveBuffer > 0 {
			err = errors.Join(err, sized.SetReadBuffer(o.ReceiveBuffer))
		}
		if o.SendBuffer > 0 {
			err = errors.Join(err, sized.SetWriteBuffer(o.SendBuffer))
		}
	}
	return err
}

// Control calls f with the descriptor of c, which is a socket of package net.
func Control(c any, f func(fd uintptr) error) error {
	conn, ok := c.(syscall.Conn)
	if !ok {
		return ErrNoDescriptor
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return controlRaw(raw, f)
}

func controlRaw(raw syscall.RawConn, f func(fd uintptr) error) error {
	var inner error
	if err := raw.Control(func(fd uintptr) { inner = f(fd) }); err != nil {
		return err
	}
	return inner
}

// ErrNoDescriptor says that a connection is not one of the kernel's.
var ErrNoDescriptor error = unsupported("the connection has no descriptor")

type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }
