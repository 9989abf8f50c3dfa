package ring

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	defaultEntries = 256

	// The kernel's limits.
	maxEntries           = 32768
	maxCompletionEntries = 2 * maxEntries
)

// Config describes a ring. The zero value works. Sizes are rounded up to a power of two.
type Config struct {
	// Entries is the size of the submission queue, at most 32768. It bounds the entries queued
	// between two enters, not the operations in flight. The default is 256.
	Entries int
	// CompletionEntries is the size of the completion queue, from Entries to 65536. The default
	// is twice Entries. A full queue loses nothing, but is slow and ends multishot operations.
	CompletionEntries int
	// Disable names optional features to leave unused, as on a kernel that lacks them.
	Disable Feature
}

// Ring is an io_uring instance. Only the thread that created it may call its methods.
type Ring struct {
	sq submissionQueue
	cq completionQueue

	enterFd    uintptr // fd, or its index among the thread's registered rings
	enterFlags uintptr // says which

	// The kernel reads these during a wait. They live here so that waiting allocates nothing.
	waitArg waitArg
	timeout timespec

	fd          int // -1 once closed
	features    Feature
	mappings    [][]byte
	bufferRings map[uint16]*BufferRing
}

// New creates a ring for the calling thread, which the caller has locked with
// [runtime.LockOSThread]. Where the kernel refuses, the error wraps its errno and says why.
func New(config Config) (*Ring, error) {
	p, err := config.params()
	if err != nil {
		return nil, err
	}
	r := &Ring{bufferRings: make(map[uint16]*BufferRing)}
	if r.fd, err = setup(&p); err != nil {
		return nil, stepError(stepSetup, err)
	}
	if err := r.mapQueues(&p); err != nil {
		return nil, errors.Join(stepError("map queues", err), r.release())
	}
	r.enterFd = uintptr(r.fd)
	r.waitArg.timeout = address(unsafe.Pointer(&r.timeout))
	if p.flags&setupNoSQArray != 0 {
		r.features |= NoSQArray
	}
	if config.Disable&NoIOWait == 0 && p.features&featNoIOWait != 0 {
		r.features |= NoIOWait
	}
	if config.Disable&RegisteredFd == 0 {
		r.tryRegisterFd()
	}
	return r, nil
}

// params checks the sizes first, so that an EINVAL from the kernel can only mean a missing feature.
func (c Config) params() (params, error) {
	entries := cmp.Or(c.Entries, defaultEntries)
	if entries < 1 || entries > maxEntries {
		return params{}, fmt.Errorf("ring: Entries is %d, want 1 to %d", entries, maxEntries)
	}
	completions := cmp.Or(c.CompletionEntries, 2*entries)
	if completions < entries || completions > maxCompletionEntries {
		return params{}, fmt.Errorf("ring: CompletionEntries is %d, want %d (Entries) to %d",
			completions, entries, maxCompletionEntries)
	}
	p := params{
		sqEntries: uint32(entries),
		cqEntries: uint32(completions),
		flags:     setupSingleIssuer | setupDeferTaskrun | setupTaskrunFlag | setupSubmitAll | setupCQSize,
	}
	if c.Disable&NoSQArray == 0 {
		p.flags |= setupNoSQArray
	}
	return p, nil
}

// setup calls io_uring_setup, dropping the optional flag from p if the kernel does not know it.
func setup(p *params) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(p.sqEntries), uintptr(unsafe.Pointer(p)), 0)
	if errno == unix.EINVAL && p.flags&setupNoSQArray != 0 {
		p.flags &^= setupNoSQArray
		return setup(p)
	}
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// mapQueues maps the memory shared with the kernel. Both rings are in one mapping since Linux 5.4.
func (r *Ring) mapQueues(p *params) error {
	hasArray := p.flags&setupNoSQArray == 0
	size := p.cq.cqes + p.cqEntries*uint32(unsafe.Sizeof(CQE{}))
	if hasArray {
		size = max(size, p.sq.array+p.sqEntries*4)
	}
	rings, err := r.mmap(offsetRings, size)
	if err != nil {
		return err
	}
	sqes, err := r.mmap(offsetSQEs, p.sqEntries*uint32(unsafe.Sizeof(SQE{})))
	if err != nil {
		return err
	}
	r.sq = submissionQueue{
		entries:    view[SQE](sqes, 0, p.sqEntries),
		sharedHead: word(rings, p.sq.head),
		sharedTail: word(rings, p.sq.tail),
		flags:      word(rings, p.sq.flags),
	}
	r.cq = completionQueue{
		entries:    view[CQE](rings, p.cq.cqes, p.cqEntries),
		sharedHead: word(rings, p.cq.head),
		sharedTail: word(rings, p.cq.tail),
	}
	if hasArray {
		// Entries are used in order, so the array is the identity and is written once.
		array := view[uint32](rings, p.sq.array, p.sqEntries)
		for i := range array {
			array[i] = uint32(i)
		}
	}
	return nil
}

func (r *Ring) mmap(offset int64, size uint32) ([]byte, error) {
	memory, err := unix.Mmap(r.fd, offset, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err == nil {
		r.mappings = append(r.mappings, memory)
	}
	return memory, err
}

// view returns the n values of type T that the kernel lays out at an offset in mapped memory.
func view[T any](memory []byte, offset, n uint32) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[offset])), n)
}

// word returns the shared 32-bit word at an offset in mapped memory.
func word(memory []byte, offset uint32) *atomic.Uint32 {
	return &view[atomic.Uint32](memory, offset, 1)[0]
}

// tryRegisterFd registers the descriptor with the thread. On refusal the plain one stays in use.
func (r *Ring) tryRegisterFd() {
	const anyIndex = math.MaxUint32
	update := resourceUpdate{offset: anyIndex, data: uint64(r.fd)}
	if _, err := r.register(registerRingFds, unsafe.Pointer(&update), 1); err == nil {
		r.features |= RegisteredFd
		r.enterFd, r.enterFlags = uintptr(update.offset), enterRegisteredRing
	}
}

// register calls io_uring_register.
func (r *Ring) register(opcode uintptr, arg unsafe.Pointer, count int) (int, error) {
	if r.fd < 0 {
		return 0, os.ErrClosed
	}
	n, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), opcode, uintptr(arg), uintptr(count), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
