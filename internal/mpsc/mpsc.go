// Package mpsc is an unbounded, lock-free queue for many producers and one consumer.
//
// Values live in a ring. A producer that finds it full closes it and links one twice the size, so
// the steady state is a single ring and no allocation. Rings are never reused, which rules out ABA.
package mpsc

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

const (
	// keptSize is the largest ring that [Queue.Shrink] leaves alone.
	keptSize = 1 << 14
	// closedBit in a ring's tail says that no more slots will be claimed.
	closedBit = 1 << 63
	// headStride is how many values the consumer takes before it tells producers.
	headStride = 8
)

// A Queue is first in, first out. Push and Len are safe from any goroutine; the rest is the consumer's.
type Queue[T any] struct {
	newest atomic.Pointer[ring[T]]
	read   atomic.Pointer[ring[T]] // oldest, for Len
	_      cpu.CacheLinePad

	oldest *ring[T]
	taken  uint64 // from oldest
	size   int
}

type ring[T any] struct {
	slots  []slot[T]               // none in the ring that seals the queue
	before int                     // the room in the rings that led up to this one
	next   atomic.Pointer[ring[T]] // set before the ring is closed
	_      cpu.CacheLinePad
	tail   atomic.Uint64 // slots claimed
	limit  atomic.Uint64 // the producers' copy of head + len(slots), to spare them the consumer's line
	_      cpu.CacheLinePad
	head   atomic.Uint64 // slots known to be free again
}

type slot[T any] struct {
	turn  atomic.Uint64 // the position of the value, plus one, once it is there
	value T
}

// New returns a queue with room for size values before it grows. size is a power of two.
func New[T any](size int) *Queue[T] {
	if size <= 0 || size&(size-1) != 0 {
		panic("mpsc: the size is not a power of two")
	}
	q := &Queue[T]{oldest: &ring[T]{slots: make([]slot[T], size)}, size: size}
	q.newest.Store(q.oldest)
	q.read.Store(q.oldest)
	return q
}

// Push adds v, unless the queue is sealed. It returns a cheap estimate of the queue's length, which
// may be too high by about the size of the newest ring.
func (q *Queue[T]) Push(v T) (length int, ok bool) {
	for {
		r := q.newest.Load()
		size := uint64(len(r.slots))
		if size == 0 {
			return 0, false
		}
		tail, limit := r.tail.Load(), r.limit.Load()
		if tail+size/2 >= limit {
			fresh := r.head.Load() + size
			if fresh != limit {
				limit = fresh
				r.limit.Store(limit)
			}
			if tail >= limit { // full, or closed
				q.succeed(r, 2*len(r.slots))
				continue
			}
		}
		if r.tail.CompareAndSwap(tail, tail+1) {
			s := &r.slots[tail&(size-1)]
			s.value = v
			s.turn.Store(tail + 1)
			if limit == size { // the consumer may not have come to this ring yet
				length = r.before
			}
			return length + int(tail+1+size-limit), true
		}
	}
}

// Len returns the number of values, counting up to headStride that have just been taken.
func (q *Queue[T]) Len() (length int) {
	for r := q.read.Load(); r != nil; r = r.next.Load() {
		head := r.head.Load()
		length += int(r.tail.Load()&^closedBit - head)
	}
	return length
}

// succeed closes r and has producers go on in its successor, which has the given size unless
// another came first. Each step can be finished by anyone, so nobody waits for anybody.
func (q *Queue[T]) succeed(r *ring[T], size int) {
	if r.next.Load() == nil {
		next := &ring[T]{slots: make([]slot[T], size)}
		if size > len(r.slots) {
			next.before = r.before + len(r.slots)
		}
		r.next.CompareAndSwap(nil, next)
	}
	r.tail.Or(closedBit)
	q.newest.CompareAndSwap(r, r.next.Load())
}

// front returns the next slot if its value is there.
func (q *Queue[T]) front() *slot[T] {
	for r := q.oldest; len(r.slots) > 0; r = q.oldest {
		if s := &r.slots[q.taken&uint64(len(r.slots)-1)]; s.turn.Load() == q.taken+1 {
			return s
		}
		next := r.next.Load()
		if next == nil || r.tail.Load() != q.taken|closedBit {
			break
		}
		q.oldest, q.taken = next, 0
		q.read.Store(next)
	}
	return nil
}

// Ready reports whether Pop would succeed. It may say no while a Push is under way, even if later
// ones have finished; so a producer that wakes the consumer does so after each Push.
func (q *Queue[T]) Ready() bool { return q.front() != nil }

// Empty reports whether there is no value, not even one whose Push is under way.
func (q *Queue[T]) Empty() bool {
	return q.front() == nil && q.oldest.tail.Load() == q.taken
}

// Pop removes the oldest value.
func (q *Queue[T]) Pop() (v T, ok bool) {
	s := q.front()
	if s == nil {
		return v, false
	}
	v, s.value = s.value, v
	if q.taken++; q.taken%headStride == 0 {
		q.oldest.head.Store(q.taken)
	}
	return v, true
}

// Oversized reports whether a burst has left the queue with memory that Shrink would give up.
func (q *Queue[T]) Oversized() bool { return len(q.oldest.slots) > max(keptSize, q.size) }

// Shrink has producers go on in a ring of the original size.
func (q *Queue[T]) Shrink() {
	if q.Oversized() {
		q.succeed(q.oldest, q.size)
		q.front() // lets go of the large ring now, if it is empty
	}
}

// Seal makes every later Push fail.
func (q *Queue[T]) Seal() {
	for r := q.newest.Load(); len(r.slots) > 0; r = q.newest.Load() {
		q.succeed(r, 0)
	}
}

// Drained reports whether the queue is sealed and every value has been popped.
func (q *Queue[T]) Drained() bool { return q.front() == nil && len(q.oldest.slots) == 0 }
