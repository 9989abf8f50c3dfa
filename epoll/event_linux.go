package epoll

import "golang.org/x/sys/unix"

// Flags is a set of conditions to watch for, or that have occurred.
type Flags uint32

const (
	// In means that a read or an accept would not block.
	In Flags = unix.EPOLLIN
	// Out means that a write would not block, or that a connect has finished.
	Out Flags = unix.EPOLLOUT
	// ReadHangup means that the peer has finished sending. Data may remain to be read.
	ReadHangup Flags = unix.EPOLLRDHUP
	// Error means that the descriptor has an error pending. It is reported without being asked for.
	Error Flags = unix.EPOLLERR
	// Hangup means that both directions are shut. It is reported without being asked for.
	Hangup Flags = unix.EPOLLHUP
	// Edge asks for a report when a condition arises, instead of for as long as it holds.
	Edge Flags = unix.EPOLLET
)

// Event is a report about one descriptor. The kernel writes it in place.
type Event struct {
	// x/sys spells the kernel's 64-bit data field as Fd and Pad.
	raw unix.EpollEvent
}

func newEvent(token uint64, flags Flags) Event {
	return Event{unix.EpollEvent{Events: uint32(flags), Fd: int32(token), Pad: int32(token >> 32)}}
}

// Token returns the token that the descriptor was last added or modified with.
func (e Event) Token() uint64 { return uint64(uint32(e.raw.Fd)) | uint64(uint32(e.raw.Pad))<<32 }

// Flags returns the conditions that hold.
func (e Event) Flags() Flags { return Flags(e.raw.Events) }
