package mpsc

import (
	"flag"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The seed is fixed, unless the command line gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestQueueMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := New[int](1 << rapid.IntRange(0, 5).Draw(t, "shift"))
		var want []int
		sealAfter, sealed := rapid.IntRange(0, 300).Draw(t, "sealAfter"), false
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for _, v := range rapid.SliceOf(rapid.Int()).Draw(t, "values") {
					length, ok := q.Push(v)
					require.Equal(t, !sealed, ok)
					if ok {
						want = append(want, v)
						require.GreaterOrEqual(t, length, len(want))
					}
					if sealAfter--; sealAfter < 0 {
						q.Seal()
						sealed = true
					}
				}
			},
			"pop": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "count") {
					v, ok := q.Pop()
					require.Equal(t, len(want) > 0, ok)
					if ok {
						require.Equal(t, want[0], v)
						want = want[1:]
					}
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(want) > 0, q.Ready())
				require.InDelta(t, len(want), q.Len(), headStride)
				require.Equal(t, sealed && len(want) == 0, q.Drained())
			},
		})
	})
}

func TestNewRefusesABadSize(t *testing.T) {
	for _, size := range []int{-4, 0, 12} {
		require.Panics(t, func() { New[int](size) })
	}
}

func TestShrinkGivesUpABurstsMemory(t *testing.T) {
	q := New[int](8)
	for i := range 4 * keptSize {
		q.Push(i)
	}
	for q.Ready() {
		q.Pop()
	}
	require.True(t, q.Oversized())
	q.Shrink()
	require.False(t, q.Oversized())
	require.Len(t, q.oldest.slots, 8)
	require.False(t, New[int](2*keptSize).Oversized(), "the original size is never too large")
}

func TestPopForgetsTheValue(t *testing.T) {
	q := New[*int](8)
	q.Push(new(int))
	q.Pop()
	require.Nil(t, q.oldest.slots[0].value)
}

type item struct{ producer, serial int }

// checkProducers has producers push until the queue is sealed, which happens once enough, called
// after each Pop, says so. Every accepted value must arrive, in its producer's order.
func checkProducers(t *testing.T, q *Queue[item], backlog int64, enough func(popped int) bool) {
	var accepted, arrived [4]int
	var pushed, room atomic.Int64
	room.Store(backlog)
	var producers sync.WaitGroup
	for p := range accepted {
		producers.Go(func() {
			for ; ; accepted[p]++ {
				for room.Load() <= 0 {
					runtime.Gosched()
				}
				room.Add(-1)
				if _, ok := q.Push(item{p, accepted[p]}); !ok {
					room.Add(1)
					return
				}
				pushed.Add(1)
			}
		})
	}
	for pushed.Load() < backlog {
		runtime.Gosched()
	}
	misplaced := 0
	for popped := 0; !q.Drained(); {
		v, ok := q.Pop()
		if !ok {
			runtime.Gosched()
			continue
		}
		room.Add(1)
		if v.serial != arrived[v.producer] {
			misplaced++
		}
		arrived[v.producer]++
		if popped++; enough(popped) {
			q.Seal()
		}
	}
	producers.Wait()
	require.Zero(t, misplaced)
	require.Equal(t, accepted, arrived)
}

func TestProducersKeepTheirOrder(t *testing.T) {
	t.Run("around one ring", func(t *testing.T) {
		checkProducers(t, New[item](64), 32, func(popped int) bool { return popped == 30_000 })
	})
	t.Run("through growth and Seal", func(t *testing.T) {
		for round := range 200 {
			checkProducers(t, New[item](1), int64(1+round), func(popped int) bool { return popped > round })
		}
	})
	t.Run("through Shrink", func(t *testing.T) {
		q, shrinks := New[item](8), 0
		checkProducers(t, q, 3*keptSize, func(popped int) bool {
			if q.Oversized() {
				q.Shrink()
				shrinks++
			}
			return popped == 8*keptSize
		})
		require.Positive(t, shrinks)
	})
}

// The consumer sleeps as an event loop does: it says so, then looks once more. A lost wake-up hangs.
func TestNoWakeUpIsLost(t *testing.T) {
	const producers, each = 4, 5000
	q, wake := New[int](1), make(chan struct{}, 1)
	var asleep atomic.Bool
	var running sync.WaitGroup
	for range producers {
		running.Go(func() {
			for range each {
				q.Push(1)
				if asleep.Swap(false) {
					wake <- struct{}{}
				}
				runtime.Gosched()
			}
		})
	}
	for sum := 0; sum < producers*each; {
		v, ok := q.Pop()
		if sum += v; !ok {
			asleep.Store(true)
			if !q.Ready() || !asleep.Swap(false) {
				<-wake
			}
		}
	}
	running.Wait()
	require.False(t, q.Ready())
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	q := New[int](64)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		for i := range 1000 {
			q.Push(i)
			q.Pop()
		}
	}))
}
