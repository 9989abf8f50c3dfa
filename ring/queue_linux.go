package ring

import "sync/atomic"

// submissionQueue is the ring of entries going to the kernel. The kernel moves its head only
// during an enter, so between enters the private copy is exact.
type submissionQueue struct {
	entries    []SQE
	head, tail uint32

	sharedHead, sharedTail *atomic.Uint32
	flags                  *atomic.Uint32
}

// publish shows the queued entries to the kernel and returns their number.
func (q *submissionQueue) publish() uintptr {
	q.sharedTail.Store(q.tail)
	return uintptr(q.tail - q.head)
}

// completionQueue is the ring of entries coming from the kernel.
type completionQueue struct {
	entries []CQE
	head    uint32

	sharedHead, sharedTail *atomic.Uint32
}

// Next queues a cleared entry whose completions will carry userData, and returns it for the caller
// to prepare before the next enter. It returns nil when the queue is full; [Ring.Submit] makes room.
func (r *Ring) Next(userData uint64) *SQE {
	q := &r.sq
	size := uint32(len(q.entries))
	if q.tail-q.head == size {
		return nil
	}
	s := &q.entries[q.tail&(size-1)]
	q.tail++
	*s = SQE{userData: userData}
	return s
}

// Queued returns the number of entries that the kernel has not taken yet.
func (r *Ring) Queued() int { return int(r.sq.tail - r.sq.head) }

// Space returns the number of entries that [Ring.Next] can still give. Check it before starting a
// chain of links, because a submit ends the chain.
func (r *Ring) Space() int { return len(r.sq.entries) - r.Queued() }

// Ready returns the number of completions that can be read without entering the kernel.
func (r *Ring) Ready() int { return int(r.cq.sharedTail.Load() - r.cq.head) }

// WorkPending reports whether the kernel has put off work that [Ring.Collect] would run. It makes
// no system call, so a busy-polling loop can spin on it.
func (r *Ring) WorkPending() bool { return r.sq.flags.Load()&sqTaskrun != 0 }

// Overflowed reports whether the kernel is holding completions that did not fit in the queue.
// They arrive, in order, with the first Collect or Wait after [Ring.Advance] has made room.
func (r *Ring) Overflowed() bool { return r.sq.flags.Load()&sqCQOverflow != 0 }

// Completions returns the oldest ready completions, in place: they are valid until [Ring.Advance].
// The batch stops where the queue wraps around, so call again until it is empty.
func (r *Ring) Completions() []CQE {
	entries := r.cq.entries[r.cq.head&uint32(len(r.cq.entries)-1):]
	return entries[:min(r.Ready(), len(entries))]
}

// Advance gives the slots of the oldest n completions back to the kernel. It panics if fewer are
// ready.
func (r *Ring) Advance(n int) {
	if uint(n) > uint(r.Ready()) {
		panic("ring: Advance past the ready completions")
	}
	r.cq.head += uint32(n)
	r.cq.sharedHead.Store(r.cq.head)
}
