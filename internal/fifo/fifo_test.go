package fifo

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The seed is fixed, unless the command line gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestQueueMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var want []int
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for _, v := range rapid.SliceOf(rapid.Int()).Draw(t, "values") {
					q.Push(v)
					want = append(want, v)
				}
			},
			"pop": func(t *rapid.T) {
				for range rapid.IntRange(0, len(want)).Draw(t, "count") {
					require.Equal(t, want[0], q.Pop())
					want = want[1:]
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(want), q.Len())
				for i, v := range want {
					require.Equal(t, v, *q.At(i))
				}
			},
		})
	})
}

func TestPopOfAnEmptyQueuePanics(t *testing.T) {
	var q Queue[int]
	q.Push(1)
	q.Pop()
	require.Panics(t, func() { q.Pop() })
	require.Zero(t, q.Len())
}

func TestQueueKeepsNeitherValuesNorABurstsMemory(t *testing.T) {
	var q Queue[*int]
	for range 1 << 15 {
		q.Push(new(int))
	}
	q.Pop()
	require.Nil(t, q.ring[0])
	for q.Len() > 0 {
		q.Pop()
	}
	require.Nil(t, q.ring)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	var q Queue[int]
	require.Zero(t, testing.AllocsPerRun(100, func() {
		q.Push(1)
		q.Pop()
	}))
}
