// Package fifo is a growing ring of values for one goroutine.
package fifo

// A Queue is first in, first out. The zero value is empty.
type Queue[T any] struct {
	ring         []T // the length is zero or a power of two
	head, length int
}

// Len returns the number of values.
func (q *Queue[T]) Len() int { return q.length }

// At returns the i'th oldest value, which is valid until the next Push or Pop.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.length == len(q.ring) {
		q.grow()
	}
	*q.At(q.length) = v
	q.length++
}

func (q *Queue[T]) grow() {
	larger := make([]T, max(4, 2*len(q.ring)))
	n := copy(larger, q.ring[q.head:])
	copy(larger[n:], q.ring[:q.head])
	q.ring, q.head = larger, 0
}

// Pop removes the oldest value. The queue must not be empty.
func (q *Queue[T]) Pop() (v T) {
	const keptCapacity = 1 << 14
	if q.length == 0 {
		panic("fifo: Pop of an empty queue")
	}
	front := &q.ring[q.head]
	v, *front = *front, v
	q.head = (q.head + 1) & (len(q.ring) - 1)
	if q.length--; q.length == 0 {
		q.head = 0
		if len(q.ring) > keptCapacity {
			q.ring = nil
		}
	}
	return v
}
