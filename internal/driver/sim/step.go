package sim

import (
	"slices"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/internal/driver"
)

const (
	// A wire, or everything, may stand still for longestDelay, which is past the quiet period of a
	// close. All such delays come to no more than mostLag, so that protocols' timeouts stay out of it.
	longestDelay = 150 * time.Millisecond
	mostLag      = 500 * time.Millisecond
	delayOdds    = 100

	disruptionOdds = 30
	// resetSteps is the most steps from one reset to the next.
	resetSteps = 1 << 14
)

// A move is something that can happen next.
type move struct {
	speed  int
	loop   *Driver
	stream *stream // or else a worker starts
}

// Step does one thing: a loop takes a turn, something crosses a wire, or a worker runs until it ends or
// blocks. If none can, and only then, the clock jumps to the next timer, unless that is past limit.
// Step returns with everything at rest again, and reports whether it did anything.
func (n *Network) Step(limit time.Duration) bool {
	n.workers.awaitRest()
	n.mu.Lock()
	defer n.mu.Unlock()
	moves, total := n.moves()
	if total == 0 {
		return n.jump(limit)
	}
	n.pass()
	pick := n.dice.IntN(total)
	switch m := moves[slices.IndexFunc(moves, func(m move) bool { pick -= m.speed; return pick < 0 })]; {
	case m.stream != nil:
		n.cross(m.stream)
		return true
	case m.loop != nil:
		m.loop.granted = true
		m.loop.rouse()
		m.loop.awaitSleep()
	default:
		n.workers.start(n.dice.IntN(n.workers.waiting()))
	}
	n.mu.Unlock()
	defer n.mu.Lock()
	n.workers.recheck()
	n.workers.awaitRest()
	return true
}

func (n *Network) moves() (moves []move, total int) {
	add := func(m move) { moves, total = append(moves, m), total+m.speed }
	for _, d := range n.drivers {
		if d.awaitSleep(); !d.stopped && d.isReady() {
			add(move{speed: d.speed, loop: d})
		}
	}
	for _, s := range n.streams {
		if s.canCarry() && s.delayedUntil <= n.Now() {
			add(move{speed: n.networkSpeed, stream: s})
		}
	}
	if n.workers.waiting() > 0 {
		add(move{speed: n.workerSpeed})
	}
	return moves, total
}

func (n *Network) jump(limit time.Duration) bool {
	next := limit + 1
	for _, d := range n.drivers {
		if d.wakeAt != driver.Forever {
			next = min(next, d.wakeAt)
		}
	}
	for _, s := range n.streams {
		if s.canCarry() {
			next = min(next, s.delayedUntil)
		}
	}
	if next <= limit {
		n.now.Store(int64(next))
	}
	return next <= limit
}

// pass lets the time of one step go by.
func (n *Network) pass() {
	n.now.Add(1 + n.dice.Int64N(int64(n.tick)) + int64(n.delay()))
	if n.untilReset > 1 {
		n.untilReset--
	} else if n.untilReset == 1 && len(n.streams) > 0 {
		s := n.streams[n.dice.IntN(len(n.streams))]
		if s.reset(); s.resetting {
			s.failure, n.disrupted = syscall.ECONNRESET, true
		}
		n.untilReset = n.dice.scale(resetSteps)
	}
}

func (n *Network) cross(s *stream) {
	if delay := n.delay(); delay > 0 {
		s.delayedUntil = n.Now() + delay
	} else {
		s.carry()
	}
}

// delay is mostly zero.
func (n *Network) delay() time.Duration {
	if !n.dice.oneIn(delayOdds) {
		return 0
	}
	delay := min(time.Duration(n.dice.scale(int(longestDelay/time.Millisecond)))*time.Millisecond, n.lag)
	n.lag -= delay
	return delay
}

// Disrupt has a seeded network, from now on, reset connections, run out of descriptors, and lose and
// repeat datagrams.
func (n *Network) Disrupt() { n.locked(func() { n.untilReset = n.dice.scale(resetSteps) }) }

// Disrupted reports whether any of that has happened.
func (n *Network) Disrupted() (disrupted bool) {
	n.locked(func() { disrupted = n.disrupted })
	return disrupted
}

// disrupts reports whether what is being tried goes wrong.
func (n *Network) disrupts() bool {
	fails := n.untilReset > 0 && n.dice.oneIn(disruptionOdds)
	n.disrupted = n.disrupted || fails
	return fails
}

// Go has a later step call f on a goroutine.
func (n *Network) Go(f func()) { n.workers.add(f) }

// Working reports whether any function that was given to [Network.Go] has yet to return.
func (n *Network) Working() bool { return n.workers.any() }

// Free ends the lockstep. From now on loops and workers run by themselves, and the clock stands still.
func (n *Network) Free() {
	n.workers.free()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lockstep, n.untilReset = false, 0
	for _, d := range n.drivers {
		d.rouse()
	}
}
