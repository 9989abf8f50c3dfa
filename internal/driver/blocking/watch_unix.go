//go:build unix

package blocking

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/sock"
)

// awaitFailure waits, without reading, until the socket fails. The runtime's poller is
// edge-triggered, so unread input does not make it spin. err says why it could not wait.
func awaitFailure(c net.Conn) (failure, err error) {
	conn, ok := c.(syscall.Conn)
	if !ok {
		return nil, sock.ErrNoDescriptor
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	err = raw.Read(func(fd uintptr) bool {
		if errno, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); err == nil && errno != 0 {
			failure = unix.Errno(errno)
		}
		return failure != nil
	})
	return failure, err
}

// hungUp reports whether both directions have ended, so that a write cannot block.
func hungUp(c net.Conn) (ended bool) {
	_ = sock.Control(c, func(fd uintptr) error {
		ended = sock.HungUp(fd)
		return nil
	})
	return ended
}
