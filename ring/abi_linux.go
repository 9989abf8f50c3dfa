package ring

import "unsafe"

// This file mirrors the parts of <linux/io_uring.h> that the package uses.

// Flags of io_uring_setup.
const (
	setupCQSize       = 1 << 3
	setupSubmitAll    = 1 << 7
	setupTaskrunFlag  = 1 << 9
	setupSingleIssuer = 1 << 12
	setupDeferTaskrun = 1 << 13
	setupNoSQArray    = 1 << 16
)

// featNoIOWait is a feature bit that io_uring_setup reports.
const featNoIOWait = 1 << 17

// Offsets at which a ring's descriptor is mapped.
const (
	offsetRings = 0
	offsetSQEs  = 0x10000000
)

// Flags of io_uring_enter.
const (
	enterGetEvents      = 1 << 0
	enterExtArg         = 1 << 3
	enterRegisteredRing = 1 << 4
	enterNoIOWait       = 1 << 7
)

// Flags that the kernel raises in the submission ring.
const (
	sqCQOverflow = 1 << 1
	sqTaskrun    = 1 << 2
)

// Opcodes of io_uring_register.
const (
	registerProbe        = 8
	registerRingFds      = 20
	unregisterRingFds    = 21
	registerBufferRing   = 22
	unregisterBufferRing = 23
	registerSyncCancel   = 24
)

// Flags of a submission entry.
const (
	sqeLink         = 1 << 2
	sqeHardLink     = 1 << 3
	sqeBufferSelect = 1 << 5
	sqeSkipSuccess  = 1 << 6
)

// Flags of single operations.
const (
	acceptMultishot = 1 << 0 // in ioprio
	pollFirst       = 1 << 0 // in ioprio
	recvMultishot   = 1 << 1 // in ioprio
	pollMultishot   = 1 << 0 // in len
	cancelAll       = 1 << 0
	cancelFd        = 1 << 1
	cancelAny       = 1 << 2
)

// Flags of a completion entry.
const (
	cqeBuffer       = 1 << 0
	cqeMore         = 1 << 1
	cqeSockNonEmpty = 1 << 2
	cqeBufferShift  = 16
)

// params is struct io_uring_params.
type params struct {
	sqEntries uint32
	cqEntries uint32
	flags     uint32
	_         [2]uint32
	features  uint32
	_         [4]uint32
	sq        sqOffsets
	cq        cqOffsets
}

// sqOffsets is struct io_sqring_offsets.
type sqOffsets struct {
	head, tail uint32
	_          [2]uint32
	flags      uint32
	_          uint32
	array      uint32
	_          [3]uint32
}

// cqOffsets is struct io_cqring_offsets.
type cqOffsets struct {
	head, tail uint32
	_          [3]uint32
	cqes       uint32
	_          [4]uint32
}

// timespec is struct __kernel_timespec, which has 64-bit fields on every architecture.
type timespec struct{ sec, nsec int64 }

// waitArg is struct io_uring_getevents_arg.
type waitArg struct {
	_       [2]uint64
	timeout uint64 // address of a timespec
}

// resourceUpdate is struct io_uring_rsrc_update.
type resourceUpdate struct {
	offset uint32
	_      uint32
	data   uint64
}

// syncCancel is struct io_uring_sync_cancel_reg.
type syncCancel struct {
	_       uint64
	_       int32
	flags   uint32
	timeout timespec
	_       [4]uint64
}

// bufferRingArg is struct io_uring_buf_reg.
type bufferRingArg struct {
	addr    uint64
	entries uint32
	group   uint16
	_       uint16
	_       [3]uint64
}

// bufferEntry is struct io_uring_buf.
type bufferEntry struct {
	addr uint64
	len  uint32
	id   uint16
	tail uint16 // the ring's tail in the first entry, unused in the others
}

// probeArg is struct io_uring_probe, with room for every opcode.
type probeArg struct {
	_   [16]byte
	ops [256]probeOp
}

// probeOp is struct io_uring_probe_op.
type probeOp struct {
	_     uint16
	flags uint16
	_     uint32
}

const probeSupported = 1 << 0

// heapSink is never enabled, but escape analysis cannot know that.
var heapSink struct {
	enabled bool
	pointer unsafe.Pointer
}

// address returns p as the kernel takes it. It forces what p points to onto the heap, because an
// integer would not follow a stack that moves.
func address(p unsafe.Pointer) uint64 {
	if heapSink.enabled {
		heapSink.pointer = p
	}
	return uint64(uintptr(p))
}
