package direct

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// SendFlags returns the flags for p's pieces, which keep the send from blocking or raising SIGPIPE.
func SendFlags(p *driver.Payload) uintptr {
	if p.More {
		return unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL | unix.MSG_MORE
	}
	return unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
}

// SendNow makes one attempt at p.
func (c *Core) SendNow(id driver.ID, conn *Conn, p *driver.Payload) {
	if conn.Broken() {
		return
	}
	var n int
	var errno unix.Errno
	switch {
	case conn.Kind == sock.Datagram:
		c.sendDatagrams(id, conn, p)
		return
	case len(p.Pieces) > 0:
		n, errno = c.sendPieces(conn, p.Pieces, SendFlags(p))
	case p.Pipe != nil:
		n, errno = spliceNow(p.Pipe.ReadFD, int(conn.FD), p.Length)
		p.Pipe.Len -= n
	default:
		n, errno = sendFile(conn, p)
	}
	conn.Payload, conn.Flags = nil, conn.Flags&^Blocked
	switch errno {
	case 0:
		c.Emit(driver.Event{ID: id, Kind: driver.Sent, N: n})
		// Only TCP's own send leaves a reset for the next call. The others drop it for a short count.
		if n < p.Length && (len(p.Pieces) == 0 || conn.Flags&unixSocket != 0) && sock.HungUp(uintptr(conn.FD)) {
			c.Fail(id, conn, unix.ECONNRESET)
		}
	case unix.EAGAIN:
		conn.Payload, conn.Flags = p, conn.Flags&^writable|Blocked
	case unix.EINTR:
		c.Retry(id, conn, p)
	default:
		c.Fail(id, conn, errno)
	}
}

// Retry has p attempted in the next turn.
func (c *Core) Retry(id driver.ID, conn *Conn, p *driver.Payload) {
	conn.Payload = p
	conn.Flags |= writable | Blocked
	c.Schedule(id, conn)
}

// unsafe, below: the kernel reads the memory before each call returns. The helpers in x/sys
// allocate, and tell the scheduler of calls that cannot block.

func (c *Core) sendPieces(conn *Conn, pieces [][]byte, flags uintptr) (int, unix.Errno) {
	if len(pieces) == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(conn.FD),
			uintptr(unsafe.Pointer(&pieces[0][0])), uintptr(len(pieces[0])), flags, 0, 0)
		return int(n), errno
	}
	c.vector = c.vector[:0]
	for _, p := range pieces {
		v := unix.Iovec{Base: &p[0]}
		v.SetLen(len(p))
		c.vector = append(c.vector, v)
	}
	header := unix.Msghdr{Iov: &c.vector[0]}
	header.SetIovlen(len(c.vector))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(conn.FD), uintptr(unsafe.Pointer(&header)), flags)
	clear(c.vector)
	return int(n), errno
}

// sendFile goes through the scheduler, since a page that has left the cache makes it block.
func sendFile(conn *Conn, p *driver.Payload) (int, unix.Errno) {
	offset := p.Offset
	n, err := unix.Sendfile(int(conn.FD), int(p.File), &offset, p.Length)
	errno, _ := err.(unix.Errno) //nolint:errorlint // x/sys returns it bare
	return n, errno
}
