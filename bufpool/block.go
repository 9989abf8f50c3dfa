package bufpool

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/whorl-engine/whorl/internal/build"
)

const (
	minClassShift = 6
	maxClassShift = 24

	poisonByte = 0xDB
)

// classes keeps the free blocks of each size. A sync.Pool is a lock-free stack for each processor,
// which gives an event loop its most recently used, and so cached, block first.
var classes [maxClassShift + 1]sync.Pool

// A claim is what one owner adds to a block's state.
type claim int64

const (
	noClaim      claim = 0
	plainClaim   claim = 1
	chargedClaim claim = 1 + oneCharge

	oneCharge = 1 << 32
)

// claimFor returns the claim of an owner that charges what it holds to payer, which may be nil.
func claimFor(payer *Account) claim {
	if payer == nil {
		return plainClaim
	}
	return chargedClaim
}

// A block is the memory behind buffers.
type block struct {
	mem []byte

	// state is the sum of all claims: references in the low half, and in the high half those that
	// are charged. A free block has one of the negative states in sweep.go.
	state atomic.Int64
	// payer is charged for mem, once, while there is a charged claim.
	payer atomic.Pointer[Account]

	returned func() // set only when mem is the caller's, and so read-only
	poison   atomic.Bool
}

// takeBlock returns a block of at least size bytes, with one claim for payer.
func takeBlock(size int, payer *Account) *block {
	first := int64(claimFor(payer))
	var b *block
	if shift := bits.Len(uint(max(size, 1<<minClassShift) - 1)); shift > maxClassShift {
		b = &block{mem: make([]byte, size)}
		b.state.Store(first)
	} else {
		b, _ = classes[shift].Get().(*block)
		if b == nil || b.state.Swap(first) == trimming {
			b = &block{mem: make([]byte, 1<<shift)}
			b.state.Store(first)
			sweeper.watch(b)
		}
	}
	if payer != nil {
		b.chargeTo(payer)
	}
	return b
}

// share adds a claim for payer. The caller has, or borrows, another.
func (b *block) share(payer *Account) claim {
	c := claimFor(payer)
	if b.state.Add(int64(c))/oneCharge == 1 && payer != nil {
		b.chargeTo(payer)
	}
	return c
}

// chargeTo moves the block's cost to payer, and returns who bore it. Every charge is undone by
// whoever swaps it out, so accounts balance even when two goroutines race here.
func (b *block) chargeTo(payer *Account) (previous *Account) {
	if payer != nil {
		payer.add(len(b.mem))
		if payer.ledger.tracker != nil {
			b.poison.Store(true)
		}
	}
	if previous = b.payer.Swap(payer); previous != nil {
		previous.add(-len(b.mem))
	}
	return previous
}

// ownedAlone reports whether c is the only claim, on memory that may be changed.
func (b *block) ownedAlone(c claim) bool {
	return c != noClaim && b.state.Load() == int64(c) && b.returned == nil
}

func (b *block) release(c claim) {
	if b.state.Load() == int64(c) { // nobody else has a claim, so nobody can add one
		if c == chargedClaim {
			b.chargeTo(nil)
		}
		b.free()
		return
	}
	if c == chargedClaim {
		b.dropCharge()
	}
	switch left := b.state.Add(-int64(plainClaim)); {
	case left == 0:
		b.free()
	case left < 0:
		panic(errReleasedTwice)
	}
}

// dropCharge makes the caller's claim a plain one. Its reference has to outlast the charge, or the
// block could be reused meanwhile and the next owner's charge be ended instead.
func (b *block) dropCharge() {
	for b.state.Add(-oneCharge) < oneCharge {
		payer := b.chargeTo(nil)
		if payer == nil || b.state.Load() < oneCharge {
			return
		}
		// A charged claim arrived meanwhile, and the charge just ended may have been its own.
		// Restore it, under a charge of ours in case that claim goes as quickly as it came.
		b.state.Add(oneCharge)
		payer.add(len(b.mem))
		if !b.payer.CompareAndSwap(nil, payer) {
			payer.add(-len(b.mem))
		}
	}
}

func (b *block) free() {
	if b.returned == nil && (build.Debug || b.poison.Load()) {
		b.poison.Store(false)
		fill(b.mem, poisonByte)
	}
	b.state.Store(justFreed)
	switch {
	case b.returned != nil:
		b.returned()
	case len(b.mem) > 1<<maxClassShift:
		returnPages(b.mem)
	default:
		classes[bits.Len(uint(len(b.mem)-1))].Put(b)
		sweeper.arm()
	}
}

func fill(p []byte, c byte) {
	p[0] = c
	for done := 1; done < len(p); done *= 2 {
		copy(p[done:], p[:done])
	}
}

// worthSharing reports whether keeping n bytes of b is better than copying them. A short piece is
// quicker to copy than to count, and must not pin a block many times its size.
func (b *block) worthSharing(n int) bool {
	const short, long = 1 << 10, 16 << 10
	return b != nil && (n >= long || n > short && n >= len(b.mem)/4)
}
