package ring

import "golang.org/x/sys/unix"

// CQE is a completion queue entry: one result of an operation.
type CQE struct {
	// UserData is the value that was given to [Ring.Next].
	UserData uint64
	// Res is what the matching system call would return, or a negated errno.
	Res   int32
	flags uint32
}

// Err returns the operation's failure as a [unix.Errno], or nil.
func (c *CQE) Err() error {
	if c.Res < 0 {
		return unix.Errno(-c.Res)
	}
	return nil
}

// More reports whether the operation is still armed. A multishot operation can end on any
// completion, even one that carries data.
func (c *CQE) More() bool { return c.flags&cqeMore != 0 }

// BufferID returns the id of the buffer that the kernel took from a [BufferRing], if it took one.
// The buffer is then the caller's again, whatever Res says.
func (c *CQE) BufferID() (id uint16, ok bool) {
	return uint16(c.flags >> cqeBufferShift), c.flags&cqeBuffer != 0
}

// SockNonEmpty reports whether a receive left something in the socket: more data, or its EOF.
func (c *CQE) SockNonEmpty() bool { return c.flags&cqeSockNonEmpty != 0 }
