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
func hungUp(c net.Conn) bool {
	fds := []unix.PollFd{{Events: unix.POLLOUT}}
	for {
		err := sock.Control(c, func(fd uintptr) error {
			fds[0].Fd = int32(fd)
			_, err := unix.Poll(fds, 0)
			return err
		})
		if err != unix.EINTR { //nolint:errorlint // x/sys returns it bare
			return fds[0].Revents&unix.POLLHUP != 0
		}
	}
}
