package ring_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/ring"
)

// roundTrip returns a function that sends 64 bytes over loopback TCP and receives them, both
// through the ring.
func roundTrip(tb testing.TB, r *ring.Ring) func() {
	local, peer := tcpPair(tb)
	p := newPool(tb, r, 4, 64)
	message := make([]byte, 64)
	r.Next(1).RecvMultishot(local, p.Group())
	return func() {
		r.Next(2).Send(peer, message, 0)
		for outstanding := 2; outstanding > 0; {
			if err := r.Wait(patience); err != nil {
				tb.Fatal(err)
			}
			batch := r.Completions()
			for i := range batch {
				if int(batch[i].Res) != len(message) {
					tb.Fatalf("completion %+v", batch[i])
				}
				if id, ok := batch[i].BufferID(); ok {
					p.Add(p.buffers[id], id)
				}
			}
			p.Publish()
			r.Advance(len(batch))
			outstanding -= len(batch)
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	r := newRing(t, ring.Config{})
	assert.Zero(t, testing.AllocsPerRun(100, roundTrip(t, r)), "a round trip")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		r.Next(1).Close(-1)
		if r.Submit() != nil || r.Collect(64) != nil || r.Completions()[0].Err() == nil {
			t.Error("want only the operation to fail")
		}
		r.Advance(1)
		if err := r.Wait(time.Microsecond); err != nil {
			t.Error(err)
		}
	}), "a failed operation and a timeout")
}

func BenchmarkNopRoundTrip(b *testing.B) {
	r := newRing(b, ring.Config{})
	b.ReportAllocs()
	for b.Loop() {
		r.Next(1).Nop()
		if err := r.Collect(1); err != nil {
			b.Fatal(err)
		}
		r.Advance(1)
	}
}

func BenchmarkSocketRoundTrip(b *testing.B) {
	once := roundTrip(b, newRing(b, ring.Config{}))
	b.ReportAllocs()
	for b.Loop() {
		once()
	}
}
