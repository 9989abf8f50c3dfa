package engine

import (
	"errors"
	"math/bits"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/internal/driver"
)

// Stats is a snapshot of one loop, as of the end of its last turn. The counts run from its start.
type Stats struct {
	Loop string

	// Channels are open now, listening sockets included, and Paused of them are not reading.
	Channels, Paused int
	// Closes counts the channels that have closed. It has every [CloseCause].
	Closes map[CloseCause]int64
	// Dropped counts the datagrams and new connections that were lost to a failure.
	Dropped int64

	BytesRead, BytesWritten int64
	// QueuedBytes is output that the kernel has yet to take, and HeldBytes is the pool memory that
	// handlers keep. Their sum over all loops is what [Config.Budget] bounds.
	QueuedBytes, HeldBytes int

	// Tasks counts what was queued for the loop and has run: the engine's own tasks too.
	Tasks int64
	// Busy is the time spent in turns that had work, which leaves out sleep and busy polling.
	Busy time.Duration
	// Turns counts those turns by how long they took, which is how long other input had to wait.
	Turns []TurnCount
	// Stalls counts the turns that the watchdog has reported.
	Stalls int64
	// RingOverflows counts the times that io_uring's completion queue was full. That loses nothing.
	RingOverflows int64
}

// A TurnCount is the number of turns that were shorter than Below, and not than the bound before.
// The last has no bound, and a Below of zero.
type TurnCount struct {
	Below time.Duration
	Count int64
}

// A CloseCause is a kind of reason for a channel's end.
type CloseCause string

// The kinds of reason.
const (
	ClosedCleanly    CloseCause = "clean"
	ClosedByNetwork  CloseCause = "network"  // an error of the system's, such as a reset
	ClosedByError    CloseCause = "error"    // a handler's error, panic or Abort
	ClosedByBacklog  CloseCause = "backlog"  // [ErrBacklog]
	ClosedByBudget   CloseCause = "budget"   // [ErrBudget]
	ClosedByTimeout  CloseCause = "timeout"  // [os.ErrDeadlineExceeded], which the errors of timeouts wrap
	ClosedByShutdown CloseCause = "shutdown" // [ErrShutdown]
)

// closeCauses is in the order in which an error is tried.
var closeCauses = [...]struct {
	cause   CloseCause
	matches func(error) bool
}{
	{ClosedCleanly, func(err error) bool { return err == nil }},
	{ClosedByBacklog, func(err error) bool { return errors.Is(err, ErrBacklog) }},
	{ClosedByBudget, func(err error) bool { return errors.Is(err, ErrBudget) }},
	{ClosedByTimeout, func(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }},
	{ClosedByShutdown, func(err error) bool { return errors.Is(err, ErrShutdown) }},
	{ClosedByNetwork, func(err error) bool { return errors.As(err, new(syscall.Errno)) }},
	{ClosedByError, func(error) bool { return true }},
}

// The bounds of the turn times grow fourfold, from 4 µs to about a second.
const (
	shortestTurnBound = 4 * time.Microsecond
	turnBounds        = 10
)

// counters is what other goroutines read of a loop's work.
type counters struct {
	channels, paused, dropped atomic.Int64
	read, written, tasks      atomic.Int64
	busy, stalls, overflows   atomic.Int64
	closes                    [len(closeCauses)]atomic.Int64
	turns                     [turnBounds + 1]atomic.Int64
}

// A tally is what a loop counts for each message, in plain variables, and publishes once a turn.
type tally struct{ read, written, tasks int64 }

func (c *counters) publish(t *tally) {
	add := func(total *atomic.Int64, n int64) {
		if n != 0 {
			total.Add(n)
		}
	}
	add(&c.read, t.read)
	add(&c.written, t.written)
	add(&c.tasks, t.tasks)
	*t = tally{}
}

func (c *counters) countTurn(took time.Duration) {
	c.busy.Add(int64(took))
	c.turns[min((bits.Len64(uint64(took/shortestTurnBound))+1)/2, turnBounds)].Add(1)
}

func (c *counters) countClose(cause error) {
	for i, kind := range closeCauses {
		if kind.matches(cause) {
			c.closes[i].Add(1)
			return
		}
	}
}

// countPause follows each settle, since every pause and resume leads to one.
func (c *counters) countPause(ch *Channel) {
	if paused := (ch.pauses != 0 || ch.is(overBudget)) && !ch.is(closing|dead); paused != ch.is(countedAsPaused) {
		if ch.flags ^= countedAsPaused; paused {
			c.paused.Add(1)
		} else {
			c.paused.Add(-1)
		}
	}
}

// sentBytes returns the size of what a Sent event reports, before the channel lets go of it.
func sentBytes(p *driver.Payload, n int) (size int) {
	if len(p.Datagrams) == 0 {
		return n
	}
	for _, d := range p.Datagrams[:n] {
		size += len(d.Data)
	}
	return size
}

// Stats returns a snapshot of each loop, without waking or waiting for any. On the [Blocking]
// backend there is one, for all loops together.
func (g *Group) Stats() []Stats {
	all := make([]Stats, len(g.budget.meters))
	for i, m := range g.budget.meters {
		c := &m.counters
		s := Stats{
			Loop:     g.loops[i].String(),
			Channels: int(c.channels.Load()), Paused: int(c.paused.Load()),
			Closes: map[CloseCause]int64{}, Dropped: c.dropped.Load(),
			BytesRead: c.read.Load(), BytesWritten: c.written.Load(),
			QueuedBytes: int(m.queued.Load()), HeldBytes: m.held.Bytes(),
			Tasks: c.tasks.Load(), Busy: time.Duration(c.busy.Load()),
			Turns:  make([]TurnCount, len(c.turns)),
			Stalls: c.stalls.Load(), RingOverflows: c.overflows.Load(),
		}
		for kind := range closeCauses {
			s.Closes[closeCauses[kind].cause] = c.closes[kind].Load()
		}
		for b := range s.Turns {
			if s.Turns[b].Count = c.turns[b].Load(); b < turnBounds {
				s.Turns[b].Below = shortestTurnBound << (2 * b)
			}
		}
		all[i] = s
	}
	return all
}
