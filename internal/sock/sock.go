// Package sock sets sockets up and knows their addresses. What happens on them afterwards is the
// business of a driver.
package sock

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// A Kind says what a socket carries.
type Kind uint8

// The kinds of socket.
const (
	Stream Kind = iota
	Listener
	Datagram
)

// A Socket is an open, non-blocking socket on its way to a driver. Whoever has it must attach it
// or close it.
type Socket struct {
	// Handle is the socket as package net or an in-process transport has it. If it is nil, FD is.
	Handle io.Closer
	FD     int

	Kind       Kind
	Unix       bool
	Shared     bool // another process may have the same socket
	Connecting bool // the driver reports the outcome
	Address

	// Accepted is applied to each connection of a listener, unless it is nil because they inherit
	// all that they need.
	Accepted *Options
}

// Close closes a socket that no driver has taken.
func (s *Socket) Close() {
	if s.Handle != nil {
		_ = s.Handle.Close()
		return
	}
	closeFD(s.FD)
}

// An Address names both ends of a socket, in little space: the connections of a listener share
// their Names and differ in Peer.
type Address struct {
	Peer  netip.AddrPort // valid for an accepted TCP connection
	Names *Names
}

// Names are the addresses of a socket in the form of package net. They never change.
type Names struct{ Local, Remote net.Addr }

// Remote returns the address of the other end, or nil if there is none.
func (a Address) Remote() net.Addr {
	if a.Peer.IsValid() {
		return net.TCPAddrFromAddrPort(a.Peer)
	}
	return a.Names.Remote
}

// FromConn describes a connection or a datagram socket of package net, and takes it over.
func FromConn(c net.Conn) Socket {
	s := Socket{Handle: c, Address: Address{Names: &Names{Local: unmapped(c.LocalAddr()), Remote: unmapped(c.RemoteAddr())}}}
	_, s.Unix = c.(*net.UnixConn)
	if _, ok := c.(*net.UDPConn); ok {
		s.Kind = Datagram
	}
	return s
}

// FromListener describes a listener of package net, and takes it over.
func FromListener(l net.Listener, accepted *Options) Socket {
	_, unix := l.(*net.UnixListener)
	return Socket{Handle: l, Kind: Listener, Unix: unix, Address: Address{Names: &Names{Local: l.Addr()}}, Accepted: accepted}
}

// AcceptSound calls accept, and again for each connection that failed while it waited. A long run of
// such errors is returned after all, since it may be a sandbox's and would make the caller spin.
func AcceptSound[T any](accept func() (T, error)) (conn T, err error) {
	const longRun = 16
	for range longRun {
		conn, err = accept()
		if errno, _ := errors.AsType[syscall.Errno](err); !slices.Contains(connectionErrors, errno) {
			break
		}
	}
	return conn, err
}

// Credentials identify the process at the other end of a Unix socket.
type Credentials struct{ PID, UID, GID int }
