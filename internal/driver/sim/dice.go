package sim

import (
	"math/bits"
	"math/rand/v2"
)

// dice make a network's choices. Their bias is drawn too, since a fault that takes several rare
// things at once shows soonest in a run where those are common. nil dice always make the plain choice.
type dice struct {
	*rand.Rand
	eagerness, wholeness float64
}

func newDice(seed uint64) *dice {
	r := rand.New(rand.NewPCG(seed, 0))
	return &dice{Rand: r, eagerness: min(0.3+r.Float64(), 1), wholeness: r.Float64()}
}

// now reports whether something that can happen does so without more delay.
func (d *dice) now() bool { return d == nil || d.Float64() < d.eagerness }

// oneIn reports whether something unusual happens.
func (d *dice) oneIn(n int) bool { return d != nil && d.IntN(n) == 0 }

// scale returns a number from 1 to n, with each order of magnitude about as likely as the next.
func (d *dice) scale(n int) int {
	return 1 + d.IntN(min(n, 1<<d.IntN(bits.Len(uint(n))+1)))
}

// part returns how many of n things, which is not zero, go together.
func (d *dice) part(n int) int {
	switch {
	case d == nil || d.Float64() < d.wholeness:
		return n
	case d.oneIn(2):
		return d.scale(n)
	}
	return n + 1 - d.scale(n)
}

// speed returns how often a party gets a step, against the others.
func (d *dice) speed() int { return 1 << (2 * d.IntN(3)) }
