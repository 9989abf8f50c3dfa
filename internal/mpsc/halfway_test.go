package mpsc

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A producer may be descheduled between claiming its slot and filling it, while others close the ring.
func TestAPushThatIsUnderWayIsWaitedFor(t *testing.T) {
	q := New[int](2)
	first := q.oldest
	first.tail.Add(1)
	for v := 2; v <= 4; v++ {
		q.Push(v)
	}
	q.Seal()
	require.False(t, q.Ready())
	require.False(t, q.Empty())
	require.False(t, q.Drained())

	first.slots[0].value = 1
	first.slots[0].turn.Store(1)
	var got []int
	for v, ok := q.Pop(); ok; v, ok = q.Pop() {
		got = append(got, v)
	}
	require.Equal(t, []int{1, 2, 3, 4}, got)
	require.True(t, q.Drained())
}
