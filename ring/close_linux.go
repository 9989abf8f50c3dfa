package ring

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Close cancels every operation in flight and releases the ring and its buffer rings. When it
// returns, the kernel has let go of the operations' memory and files.
//
// Entries not yet submitted and completions not yet read are dropped, so first read any that may
// carry an accepted descriptor. Every [SQE] and [CQE] obtained from the ring becomes invalid.
// Closing again does nothing. On the wrong thread Close fails and leaves the ring open.
func (r *Ring) Close() error {
	if r.fd < 0 {
		return nil
	}
	err := r.cancelInFlight()
	if errors.Is(err, unix.EEXIST) {
		return err
	}
	for _, buffers := range r.bufferRings {
		err = errors.Join(err, buffers.Close())
	}
	return errors.Join(err, r.unregisterFd(), r.release())
}

// cancelInFlight ends every operation now. Left to itself, the kernel would do that some
// milliseconds after the ring closed, and keep a listener's port bound until then.
func (r *Ring) cancelInFlight() error {
	arg := syncCancel{flags: cancelAny | cancelAll, timeout: timespec{-1, -1}}
	for {
		canceled, err := r.register(registerSyncCancel, unsafe.Pointer(&arg), 1)
		if errors.Is(err, unix.EINTR) { // while it waited for an operation on a kernel worker
			continue
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return stepError("cancel operations", err)
		}
		r.sq.tail = r.sq.head
		// Finishing one operation can start another that was linked to it, hence the loop.
		if canceled == 0 && !r.WorkPending() {
			return nil
		}
		r.Advance(r.Ready())
		if err := r.Collect(len(r.cq.entries)); err != nil {
			return err
		}
	}
}

// unregisterFd drops the thread's reference, which would keep the ring alive until the thread exits.
func (r *Ring) unregisterFd() error {
	if r.features&RegisteredFd == 0 {
		return nil
	}
	update := resourceUpdate{offset: uint32(r.enterFd)}
	if _, err := r.register(unregisterRingFds, unsafe.Pointer(&update), 1); err != nil {
		return stepError("unregister descriptor", err)
	}
	return nil
}

// release frees the mappings and the descriptor. It leaves queues with no room and no entries, so
// that a late call cannot touch unmapped memory.
func (r *Ring) release() error {
	var err error
	for _, memory := range r.mappings {
		err = errors.Join(err, unix.Munmap(memory))
	}
	err = errors.Join(err, unix.Close(r.fd))
	zero := new(atomic.Uint32)
	*r = Ring{
		fd: -1,
		sq: submissionQueue{flags: zero},
		cq: completionQueue{sharedHead: zero, sharedTail: zero},
	}
	if err != nil {
		return stepError("close", err)
	}
	return nil
}
