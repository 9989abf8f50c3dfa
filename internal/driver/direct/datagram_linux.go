package direct

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// messagesPerCall is the size of a batch, in either direction.
const messagesPerCall = 64

// datagrams is a core's state for its UDP sockets. The zero value is ready, and small.
type datagrams struct {
	sockets map[driver.ID]*udpSocket
	in      *inBatch
	out     *outBatch
}

type udpSocket struct {
	sock.Sender
	expected int // how many messages the next read makes room for

	canSegment bool
	// A route has refused segments of refusedSize bytes. Routes change, and a socket may have many,
	// so that counts only for the next refusedFor sends.
	refusedSize, refusedFor int
}

func (d *datagrams) add(id driver.ID, fd int) {
	if d.sockets == nil {
		d.sockets, d.in, d.out = map[driver.ID]*udpSocket{}, new(inBatch), new(outBatch)
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_UDP, unix.UDP_GRO, 1) // without it, datagrams come singly
	// A kernel that lacks the option would ignore its control message, and send one large datagram.
	_, err := unix.GetsockoptInt(fd, unix.SOL_UDP, unix.UDP_SEGMENT)
	d.sockets[id] = &udpSocket{Sender: sock.NewSender(uintptr(fd)), expected: fewestExpected, canSegment: err == nil}
}

func (d *datagrams) remove(id driver.ID) { delete(d.sockets, id) }

// A header is the kernel's struct mmsghdr.
type header struct {
	unix.Msghdr
	length uint32
}

// An envelope is what a header points to, apart from the data.
type envelope struct {
	control [sock.ControlRoom]byte
	name    sock.RawAddr
}

// moveMessages calls recvmmsg or sendmmsg. An error is a [unix.Errno].
func moveMessages(call uintptr, fd int32, headers []header) (int, error) {
	for {
		// unsafe: x/sys has neither call. The kernel is done with the memory when it returns.
		n, _, errno := unix.RawSyscall6(call, uintptr(fd),
			uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), unix.MSG_DONTWAIT, 0, 0)
		switch errno {
		case 0:
			return int(n), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}
