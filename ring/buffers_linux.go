package ring

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxBufferEntries is the kernel's limit.
const maxBufferEntries = 32768

// BufferRing is a queue of buffers that receives draw from, oldest first, as data arrives, so that
// an idle socket ties up no memory. Only the thread of its [Ring] may call its methods.
type BufferRing struct {
	entries []bufferEntry
	tail    uint16
	group   uint16
	memory  []byte // nil once closed
	ring    *Ring
}

// NewBufferRing registers an empty buffer ring under a group id that is not in use. It has room
// for entries buffers, a power of two up to 32768.
func (r *Ring) NewBufferRing(group uint16, entries int) (*BufferRing, error) {
	if entries < 1 || entries > maxBufferEntries || entries&(entries-1) != 0 {
		return nil, fmt.Errorf("ring: a buffer ring of %d entries, want a power of two up to %d", entries, maxBufferEntries)
	}
	if r.bufferRings[group] != nil {
		return nil, fmt.Errorf("ring: buffer group %d is in use", group)
	}
	size := entries * int(unsafe.Sizeof(bufferEntry{}))
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, stepError("map buffer ring", err)
	}
	arg := bufferRingArg{addr: address(unsafe.Pointer(&memory[0])), entries: uint32(entries), group: group}
	if _, err := r.register(registerBufferRing, unsafe.Pointer(&arg), 1); err != nil {
		return nil, errors.Join(stepError("register buffer ring", err), unix.Munmap(memory))
	}
	b := &BufferRing{entries: view[bufferEntry](memory, 0, uint32(entries)), group: group, memory: memory, ring: r}
	r.bufferRings[group] = b
	return b, nil
}

// Group returns the id by which receives name this buffer ring.
func (b *BufferRing) Group() uint16 { return b.group }

// Add queues buf, which the kernel can use after the next [BufferRing.Publish]. The caller keeps it
// referenced and untouched until a completion's [CQE.BufferID] returns id, or the buffer ring is
// closed. No more buffers than the ring has entries may be out at once.
func (b *BufferRing) Add(buf []byte, id uint16) {
	// Field by field, because the first entry also holds the tail.
	e := &b.entries[int(b.tail)&(len(b.entries)-1)]
	e.addr = address(unsafe.Pointer(unsafe.SliceData(buf)))
	e.len = uint32(min(len(buf), math.MaxInt32))
	e.id = id
	b.tail++
}

// Publish shows the kernel every buffer added so far. Call it once for a batch.
func (b *BufferRing) Publish() {
	// Go has no 16-bit atomic store, so this one also rewrites the id that lies before the tail.
	first := &b.entries[0]
	var pair uint32
	*(*[2]uint16)(unsafe.Pointer(&pair)) = [2]uint16{first.id, b.tail}
	atomic.StoreUint32((*uint32)(unsafe.Pointer(&first.id)), pair)
}

// Close unregisters the buffer ring and frees its group id. The buffers in it are the caller's
// again, and receives that still name the group fail with ENOBUFS. Add and Publish panic
// afterwards; closing again does nothing.
func (b *BufferRing) Close() error {
	if b.memory == nil {
		return nil
	}
	arg := bufferRingArg{group: b.group}
	if _, err := b.ring.register(unregisterBufferRing, unsafe.Pointer(&arg), 1); err != nil {
		return stepError("unregister buffer ring", err)
	}
	delete(b.ring.bufferRings, b.group)
	memory := b.memory
	b.memory, b.entries = nil, nil
	if err := unix.Munmap(memory); err != nil {
		return stepError("unmap buffer ring", err)
	}
	return nil
}
