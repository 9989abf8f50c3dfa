package ring

import (
	"fmt"
	"strings"
	"unsafe"
)

// Feature is a set of optional kernel features. A ring uses each one that the kernel has, and
// behaves the same without it.
type Feature uint32

const (
	// NoSQArray drops the index array in front of the submission queue (Linux 6.6).
	NoSQArray Feature = 1 << iota
	// RegisteredFd saves a descriptor look-up on each enter. A thread has room for 16 such rings.
	RegisteredFd
	// NoIOWait keeps a waiting thread from being accounted as iowait (Linux 6.15).
	NoIOWait

	// AllFeatures is the set of every optional feature.
	AllFeatures = NoSQArray | RegisteredFd | NoIOWait
)

// String lists the features, as in "no-sqarray,no-iowait". The empty set is "none".
func (f Feature) String() string {
	if f == 0 {
		return "none"
	}
	var names []string
	for bit, name := range [...]string{"no-sqarray", "registered-fd", "no-iowait"} {
		if f&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	if unknown := f &^ AllFeatures; unknown != 0 {
		names = append(names, fmt.Sprintf("%#x", uint32(unknown)))
	}
	return strings.Join(names, ",")
}

// Features returns the optional features that the ring uses.
func (r *Ring) Features() Feature { return r.features }

// Op is an io_uring opcode: one of the kernel's IORING_OP values.
type Op uint8

// The opcodes that the methods of [SQE] prepare.
const (
	OpNop     Op = 0
	OpPoll    Op = 6
	OpSendmsg Op = 9
	OpAccept  Op = 13
	OpCancel  Op = 14
	OpConnect Op = 16
	OpClose   Op = 19
	OpRead    Op = 22
	OpSend    Op = 26
	OpRecv    Op = 27
)

// Probe is the set of opcodes that a kernel implements.
type Probe struct{ supported [256]bool }

// Supports reports whether the kernel implements op.
func (p *Probe) Supports(op Op) bool { return p.supported[op] }

// Probe asks the kernel which opcodes it implements.
func (r *Ring) Probe() (*Probe, error) {
	var arg probeArg
	if _, err := r.register(registerProbe, unsafe.Pointer(&arg), len(arg.ops)); err != nil {
		return nil, stepError("probe opcodes", err)
	}
	p := new(Probe)
	for i, op := range arg.ops {
		p.supported[i] = op.flags&probeSupported != 0
	}
	return p, nil
}
