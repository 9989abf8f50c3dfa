package ring

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SQE is a submission queue entry, obtained from [Ring.Next] and valid until the next enter. Call
// one method that prepares an operation, and any that modify it, in either order.
//
// Memory given to a method stays the caller's to keep referenced, for as long as the method says,
// and is never on a stack: see the package comment.
type SQE struct {
	op       Op
	flags    uint8
	ioprio   uint16
	fd       int32
	offset   uint64
	addr     uint64
	len      uint32
	opFlags  uint32
	userData uint64
	group    uint16
	_        [22]byte
}

// Nop prepares an operation that does nothing and completes at once.
func (s *SQE) Nop() { s.op = OpNop }

// AcceptMultishot prepares to accept connections until it is canceled or fails. Each result is a
// new descriptor. The flags are those of accept4, such as SOCK_CLOEXEC.
func (s *SQE) AcceptMultishot(fd, flags int) {
	s.op, s.fd, s.opFlags = OpAccept, int32(fd), uint32(flags)
	s.ioprio |= acceptMultishot
}

// Connect prepares to connect fd to the raw socket address at addr, such as a
// [unix.RawSockaddrInet4], which is size bytes long. It must stay valid until the completion.
func (s *SQE) Connect(fd int, addr unsafe.Pointer, size int) {
	s.op, s.fd, s.addr, s.offset = OpConnect, int32(fd), address(addr), uint64(size)
}

// Recv prepares one receive into buf, which is the kernel's until the completion. The flags are
// those of recv(2). It waits for data even on a non-blocking socket.
func (s *SQE) Recv(fd int, buf []byte, flags int) {
	s.op, s.fd, s.opFlags = OpRecv, int32(fd), uint32(flags)
	s.setBuffer(buf)
}

// RecvSelect prepares one receive into a buffer that the kernel takes from the group's
// [BufferRing] when data arrives. It fails with ENOBUFS if there is none.
func (s *SQE) RecvSelect(fd int, group uint16) {
	s.op, s.fd, s.group = OpRecv, int32(fd), group
	s.flags |= sqeBufferSelect
}

// RecvMultishot is [SQE.RecvSelect] repeated until it is canceled, or meets EOF, an error, an
// empty buffer ring or a full completion queue.
func (s *SQE) RecvMultishot(fd int, group uint16) {
	s.RecvSelect(fd, group)
	s.ioprio |= recvMultishot
}

// Read prepares one read, at the file's current position, into buf, which is the kernel's until
// the completion.
func (s *SQE) Read(fd int, buf []byte) {
	const currentPosition = math.MaxUint64
	s.op, s.fd, s.offset = OpRead, int32(fd), currentPosition
	s.setBuffer(buf)
}

// Send prepares to send buf, which must stay valid and unchanged until the completion. The flags
// are those of send(2); MSG_NOSIGNAL is implied. The result may be short, so keep one send in
// flight on a stream.
func (s *SQE) Send(fd int, buf []byte, flags int) {
	s.op, s.fd, s.opFlags = OpSend, int32(fd), uint32(flags)
	s.setBuffer(buf)
}

// Sendmsg is the vectored form of [SQE.Send]. The header, its vectors and all that they point to
// must stay valid and unchanged until the completion.
func (s *SQE) Sendmsg(fd int, msg *unix.Msghdr, flags int) {
	s.op, s.fd, s.opFlags = OpSendmsg, int32(fd), uint32(flags)
	s.addr, s.len = address(unsafe.Pointer(msg)), 1
}

// Poll prepares to wait until fd has one of the poll(2) events, such as POLLIN. The result is the
// events that it has, which may include POLLERR, POLLHUP and POLLRDHUP unasked.
func (s *SQE) Poll(fd int, events uint16) {
	s.op, s.fd = OpPoll, int32(fd)
	// The kernel reads these events from the field's first two bytes, in either byte order.
	*(*uint16)(unsafe.Pointer(&s.opFlags)) = events
}

// PollMultishot is an edge-triggered [SQE.Poll] that stays armed.
func (s *SQE) PollMultishot(fd int, events uint16) {
	s.Poll(fd, events)
	s.len = pollMultishot
}

// Cancel prepares to cancel one operation by its user data. The result is 0, ENOENT if there is
// none, or EALREADY if it is about to finish. The target posts a last completion of its own,
// before or after this one.
func (s *SQE) Cancel(userData uint64) { s.op, s.addr = OpCancel, userData }

// CancelFd prepares to cancel every operation on fd, which must still be open. The result is
// their number.
func (s *SQE) CancelFd(fd int) { s.op, s.fd, s.opFlags = OpCancel, int32(fd), cancelFd|cancelAll }

// CancelAll prepares to cancel every operation of the ring. The result is their number.
func (s *SQE) CancelAll() { s.op, s.opFlags = OpCancel, cancelAny|cancelAll }

// Close prepares to close fd. That does not end the operations on it: hard-link a
// [SQE.CancelFd] in front.
func (s *SQE) Close(fd int) { s.op, s.fd = OpClose, int32(fd) }

// PollFirst makes a receive or a send wait for readiness before its first attempt. That saves the
// attempt on a socket known not to be ready, and keeps a receive on a silent socket from failing
// with ENOBUFS.
func (s *SQE) PollFirst() { s.ioprio |= pollFirst }

// Link starts the next entry only after this one succeeds. If this one fails, the rest of the
// chain completes with ECANCELED.
func (s *SQE) Link() { s.flags |= sqeLink }

// HardLink starts the next entry after this one, whatever its result.
func (s *SQE) HardLink() { s.flags |= sqeHardLink }

// SkipSuccess drops the completion unless the operation fails. A short send counts as a success.
// If the operation fails in a chain made by [SQE.Link], the rest of the chain posts nothing.
func (s *SQE) SkipSuccess() { s.flags |= sqeSkipSuccess }

// setBuffer caps the length at what a result can express, so that a huge buffer gives a short
// transfer instead of a wrapped length.
func (s *SQE) setBuffer(buf []byte) {
	s.addr = address(unsafe.Pointer(unsafe.SliceData(buf)))
	s.len = uint32(min(len(buf), math.MaxInt32))
}
