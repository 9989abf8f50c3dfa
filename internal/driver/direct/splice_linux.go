package direct

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
)

const (
	// spliceGrace is how many small reads in a row send a connection back to copying.
	spliceGrace = 2
	pipeSize    = 256 << 10
	// sparePipes is how many empty pipes a loop keeps. Most are emptied in the turn that fills them.
	sparePipes = 4
)

// splice moves the socket's input into pipe. It gives the pipe back and returns nil if none came.
func (c *Core) splice(id driver.ID, conn *Conn, pipe *driver.Pipe) *driver.Event {
	n, errno := spliceNow(int(conn.FD), pipe.WriteFD, pipeSize)
	if n == 0 {
		if errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR {
			c.Fail(id, conn, errno)
		}
		pipe.Release()
		return nil
	}
	pipe.Len = n
	if conn.noteRead(n); n < pipeSize && !conn.Broken() {
		c.lookForMore(id, conn)
	}
	c.current = driver.Event{ID: id, Kind: driver.Spliced, Pipe: pipe}
	return &c.current
}

// lookForMore follows a short splice, which may have run out of the pipe's slots and not of data.
// Mostly the socket is empty, and one peek says so where another attempt would take two calls.
func (c *Core) lookForMore(id driver.ID, conn *Conn) {
	var one byte
	// unsafe: unix.Recvfrom allocates.
	_, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(conn.FD), uintptr(unsafe.Pointer(&one)), 1, unix.MSG_PEEK|unix.MSG_DONTWAIT, 0, 0)
	switch errno {
	case 0, unix.EINTR:
	case unix.EAGAIN:
		conn.Flags &^= readable
	default:
		c.Fail(id, conn, errno) // even a peek collects the error
	}
}

func spliceNow(from, to, limit int) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(limit), unix.SPLICE_F_NONBLOCK)
	return max(int(n), 0), errno
}

// A pipePool has a lock because a pipe may be emptied by another loop.
type pipePool struct {
	mu     sync.Mutex
	spare  []*driver.Pipe
	closed bool
}

// take returns an empty pipe, or nil if the system has none to give.
func (p *pipePool) take() *driver.Pipe {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.spare) - 1; last >= 0 {
		pipe := p.spare[last]
		p.spare = p.spare[:last]
		return pipe
	}
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		return nil
	}
	pipe := &driver.Pipe{ReadFD: ends[0], WriteFD: ends[1], Home: p}
	if _, err := unix.FcntlInt(uintptr(pipe.WriteFD), unix.F_SETPIPE_SZ, pipeSize); err != nil {
		closePipe(pipe) // the user is past the kernel's allowance, and such a pipe holds two pages
		return nil
	}
	return pipe
}

// Return keeps pipe for reuse only if it is empty, or its bytes would reach another connection.
func (p *pipePool) Return(pipe *driver.Pipe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pipe.Len > 0 || p.closed || len(p.spare) == sparePipes {
		closePipe(pipe)
		return
	}
	p.spare = append(p.spare, pipe)
}

func (*pipePool) Read(pipe *driver.Pipe, dst []byte) error {
	n, err := unix.Read(pipe.ReadFD, dst[:pipe.Len]) // a pipe gives all that it has
	pipe.Len -= max(n, 0)
	return os.NewSyscallError("read", err)
}

func (p *pipePool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pipe := range p.spare {
		closePipe(pipe)
	}
	p.spare, p.closed = nil, true
}

func closePipe(pipe *driver.Pipe) {
	_ = unix.Close(pipe.ReadFD)
	_ = unix.Close(pipe.WriteFD)
}
