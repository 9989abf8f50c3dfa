package peer

import (
	"net"

	"golang.org/x/sys/unix"
)

// ListenFD returns a listening TCP socket that Go's poller does not watch, and prints the ready line.
// The connections that it accepts inherit TCP_NODELAY.
func ListenFD(addr string) int {
	ln, err := net.Listen("tcp", addr)
	Check(err)
	defer ln.Close()
	raw, err := ln.(*net.TCPListener).SyscallConn()
	Check(err)
	var fd int
	Check(raw.Control(func(s uintptr) { fd, err = unix.Dup(int(s)) }))
	Check(err)
	Check(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	Ready(ln.Addr().String())
	return fd
}
