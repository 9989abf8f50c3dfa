package bufpool

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnyGoroutineMayChangeAndReleaseItsShare(t *testing.T) {
	const size, rounds = 4096, 1000
	ledger := NewCheckedLedger()
	a := openAccount(ledger)
	var workers sync.WaitGroup
	var inboxes [4]chan *Held
	for i := range inboxes {
		inboxes[i] = make(chan *Held, 2)
		workers.Go(func() {
			for h := range inboxes[i] {
				assert.True(t, bytes.Equal(noise[:size], h.Bytes()))
				if i%2 == 0 {
					clear(h.Mutable())
				}
				h.Release()
			}
		})
	}
	var returned atomic.Int32
	for range rounds {
		for _, h := range []*Held{filled(a, size), Wrap(noise[:size], func() { returned.Add(1) })} {
			Sponsor(&h.Buf, a)
			for _, inbox := range inboxes {
				inbox <- h.Hold()
			}
			h.Release()
		}
	}
	for _, inbox := range inboxes {
		close(inbox)
	}
	workers.Wait()
	require.EqualValues(t, rounds, returned.Load())
	require.Zero(t, a.Bytes())
	require.Zero(t, ledger.Bytes())
	require.Empty(t, ledger.Leaks())
}

// While another goroutine releases a block's last charged claim, this one takes a new one: on the
// same block, or by releasing it and getting it back from the pool.
func TestARacingReleaseLeavesTheNextCharge(t *testing.T) {
	const size, rounds = 2048, 20_000
	a := openAccount(new(Ledger))
	var passed atomic.Pointer[Held]
	await := func(full bool) {
		for spins := 1; (passed.Load() != nil) != full; spins++ {
			if spins%256 == 0 {
				runtime.Gosched()
			}
		}
	}
	go func() {
		for range rounds {
			await(true)
			passed.Load().Release()
			passed.Store(nil)
		}
	}()
	wrong := 0
	for round := range rounds {
		lent := Get(size)
		lent.Commit(size)
		Sponsor(&lent.Buf, a)
		passed.Store(lent.Hold())
		for range round % 512 { // varies who comes first
			passed.Load()
		}
		var next *Held
		if round%2 == 0 {
			next = lent.Hold()
			lent.Release()
		} else {
			lent.Release()
			next = a.Get(size)
		}
		await(false)
		if a.Bytes() != size {
			wrong++
		}
		next.Release()
	}
	require.Zero(t, wrong)
	require.Zero(t, a.Bytes())
}

func TestSweepsNeverTouchABlockInUse(t *testing.T) {
	const size = 32 << 10
	var users sync.WaitGroup
	var done atomic.Bool
	for range 2 {
		users.Go(func() {
			for !done.Load() {
				h := filled(nil, size)
				runtime.Gosched()
				assert.True(t, bytes.Equal(noise[:size], h.Bytes()))
				h.Release()
				runtime.Gosched()
			}
		})
	}
	for range 2000 {
		sweeper.sweep()
		sweeper.sweep()
		runtime.Gosched()
	}
	done.Store(true)
	users.Wait()
}
