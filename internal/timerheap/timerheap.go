// Package timerheap orders values by the time at which they are due.
package timerheap

import (
	"slices"
	"time"
)

// arity 4 halves the depth, and a node's children share a cache line or two.
const arity = 4

// A Position is embedded in a value so that it can be moved or removed without a search. The zero
// value is in no heap.
type Position struct{ indexPlusOne int32 }

// Queued reports whether the value is in a heap.
func (p *Position) Queued() bool { return p.indexPlusOne != 0 }

// A Heap holds values, the earliest first, and those due together in the order in which they were
// set. The zero value is empty.
type Heap[T any] struct {
	entries []entry[T]
	sets    uint64
}

type entry[T any] struct {
	due      time.Duration
	serial   uint64
	position *Position
	value    T
}

func (e *entry[T]) before(other *entry[T]) bool {
	return e.due < other.due || e.due == other.due && e.serial < other.serial
}

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.entries) }

// First returns the earliest value and its time. The heap must not be empty.
func (h *Heap[T]) First() (T, time.Duration) { return h.entries[0].value, h.entries[0].due }

// Set adds v, whose position is p, or moves it if it is there.
func (h *Heap[T]) Set(p *Position, v T, due time.Duration) {
	i := int(p.indexPlusOne) - 1
	if i < 0 {
		i = len(h.entries)
		h.entries = append(h.entries, entry[T]{})
	}
	h.sets++
	h.settle(i, entry[T]{due, h.sets, p, v})
}

// Remove takes out the value whose position is p, if it is queued.
func (h *Heap[T]) Remove(p *Position) {
	const keptCapacity = 1 << 14
	if !p.Queued() {
		return
	}
	i, end := int(p.indexPlusOne)-1, len(h.entries)-1
	last := h.entries[end]
	h.entries[end] = entry[T]{}
	h.entries = h.entries[:end]
	p.indexPlusOne = 0
	if i < end {
		h.settle(i, last)
	}
	if cap(h.entries) > keptCapacity && end < cap(h.entries)/8 {
		h.entries = slices.Clone(h.entries)
	}
}

// settle puts e where it belongs, given a hole at i.
func (h *Heap[T]) settle(i int, e entry[T]) {
	for i > 0 && e.before(&h.entries[(i-1)/arity]) {
		h.put(i, h.entries[(i-1)/arity])
		i = (i - 1) / arity
	}
	for first := i*arity + 1; first < len(h.entries); first = i*arity + 1 {
		earliest := first
		for c := first + 1; c < min(first+arity, len(h.entries)); c++ {
			if h.entries[c].before(&h.entries[earliest]) {
				earliest = c
			}
		}
		if e.before(&h.entries[earliest]) {
			break
		}
		h.put(i, h.entries[earliest])
		i = earliest
	}
	h.put(i, e)
}

func (h *Heap[T]) put(i int, e entry[T]) {
	h.entries[i] = e
	e.position.indexPlusOne = int32(i + 1)
}
