package timerheap

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The seed is fixed, unless the command line gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

type timer struct {
	Position
	due time.Duration
}

func TestHeapMatchesAStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h Heap[*timer]
		var want []*timer
		timers := make([]timer, 100)
		pick := func(t *rapid.T) *timer {
			v := &timers[rapid.IntRange(0, len(timers)-1).Draw(t, "timer")]
			require.Equal(t, slices.Contains(want, v), v.Queued())
			want = slices.DeleteFunc(want, func(w *timer) bool { return w == v })
			return v
		}
		pop := func(t *rapid.T, count int) {
			for range count {
				v, due := h.First()
				require.Same(t, want[0], v)
				require.Equal(t, v.due, due)
				h.Remove(&v.Position)
				want = want[1:]
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				for range rapid.IntRange(1, 30).Draw(t, "count") {
					v := pick(t)
					v.due = time.Duration(rapid.IntRange(-20, 20).Draw(t, "due"))
					h.Set(&v.Position, v, v.due)
					want = append(want, v)
				}
				slices.SortStableFunc(want, func(a, b *timer) int { return cmp.Compare(a.due, b.due) })
			},
			"remove": func(t *rapid.T) { h.Remove(&pick(t).Position) },
			"pop":    func(t *rapid.T) { pop(t, min(3, len(want))) },
			"":       func(t *rapid.T) { require.Equal(t, len(want), h.Len()) },
		})
		pop(t, len(want))
	})
}

func filled(count int) (*Heap[*timer], []timer) {
	h, timers := new(Heap[*timer]), make([]timer, count)
	for i := range timers {
		h.Set(&timers[i].Position, &timers[i], time.Duration(i))
	}
	return h, timers
}

func TestHeapShrinksAfterABurst(t *testing.T) {
	h, timers := filled(1 << 16)
	for i := range timers {
		if v, _ := h.First(); v != &timers[i] {
			t.Fatalf("timer %d is out of order", i)
		}
		h.Remove(&timers[i].Position)
	}
	require.LessOrEqual(t, cap(h.entries), 1<<14)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	h, timers := filled(100)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		h.Remove(&timers[7].Position)
		h.Set(&timers[7].Position, &timers[7], 7)
	}))
}

// BenchmarkReschedule moves the earliest timer to a random later time.
func BenchmarkReschedule(b *testing.B) {
	for _, count := range []int{100, 10_000, 1_000_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			h, _ := filled(count)
			random := rand.New(rand.NewPCG(1, 1))
			for b.Loop() {
				v, due := h.First()
				h.Set(&v.Position, v, due+time.Duration(random.IntN(2*count)))
			}
		})
	}
}

func BenchmarkSetAndRemove(b *testing.B) {
	h, _ := filled(10_000)
	v := new(timer)
	for b.Loop() {
		h.Set(&v.Position, v, time.Second)
		h.Remove(&v.Position)
	}
}
