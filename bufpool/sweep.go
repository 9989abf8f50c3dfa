package bufpool

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// The states of a free block, in the order in which sweeps age it.
const (
	justFreed = -1 - iota
	unused    // free since the last sweep
	trimming  // its pages are being returned; whoever takes it now must drop it
	trimmed
)

const sweepInterval = time.Second

var pageSize = os.Getpagesize()

// A pageSweeper returns the pages of unused blocks to the system. The collector alone would take
// minutes, since a process that has gone quiet does not collect. It stops when the pool is idle.
type pageSweeper struct {
	armed    atomic.Bool
	timer    *time.Timer
	arrivals atomic.Pointer[arrival]

	mu     sync.Mutex // taken by sweeps only
	blocks []weak.Pointer[block]
}

type arrival struct {
	block weak.Pointer[block]
	next  *arrival
}

var sweeper pageSweeper

func init() {
	sweeper.timer = time.AfterFunc(sweepInterval, sweeper.sweep)
	sweeper.timer.Stop()
}

func (s *pageSweeper) watch(b *block) {
	if len(b.mem) < pageSize {
		return
	}
	a := &arrival{block: weak.Make(b)}
	for {
		a.next = s.arrivals.Load()
		if s.arrivals.CompareAndSwap(a.next, a) {
			s.arm() // or arrivals would pile up in a program that never releases
			return
		}
	}
}

func (s *pageSweeper) arm() {
	if !s.armed.Load() && !s.armed.Swap(true) {
		s.timer.Reset(sweepInterval)
	}
}

func (s *pageSweeper) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed.Store(false)
	for a := s.arrivals.Swap(nil); a != nil; a = a.next {
		s.blocks = append(s.blocks, a.block)
	}
	s.blocks = slices.DeleteFunc(s.blocks, func(p weak.Pointer[block]) bool {
		b := p.Value()
		switch {
		case b == nil:
			return true
		case b.state.CompareAndSwap(justFreed, unused):
			s.arm()
		case b.state.CompareAndSwap(unused, trimming):
			returnPages(b.mem)
			b.state.CompareAndSwap(trimming, trimmed)
		}
		return false
	})
}
