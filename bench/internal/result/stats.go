package result

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// MinRounds is the fewest rounds that give a 95% interval for a median.
const MinRounds = 6

// An Interval is a median, with bounds that assume nothing about the distribution.
type Interval struct {
	Median, Lo, Hi float64
	N              int
}

func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}

// Estimate returns the median of values and its confidence interval of at least 95%. With fewer than [MinRounds]
// values the bounds are just their range. With none, all three figures are NaN.
func Estimate(values []float64) Interval {
	if len(values) == 0 {
		return Interval{Median: math.NaN(), Lo: math.NaN(), Hi: math.NaN()}
	}
	s := benchmath.AssumeNothing.Summary(sample(values), 0.95)
	return Interval{s.Center, max(s.Lo, slices.Min(values)), min(s.Hi, slices.Max(values)), len(values)}
}

// Contains reports whether v cannot be told from the median.
func (i Interval) Contains(v float64) bool { return i.Lo <= v && v <= i.Hi }

// String formats i as a ratio, with a ~ if it cannot be told from 1.
func (i Interval) String() string {
	if i.N == 0 {
		return "-"
	}
	text := fmt.Sprintf("%.2f× [%.2f, %.2f]", i.Median, i.Lo, i.Hi)
	if i.Contains(1) {
		text += " ~"
	}
	return text
}

// Ratios returns how many times better a did than b in each round. Pairing the rounds cancels the host's drift.
// A round in which either figure is not positive has no ratio.
func (r *Row) Ratios(a, b *Contender) []float64 {
	if r.Metric == Throughput {
		a, b = b, a
	}
	var ratios []float64
	for i := range min(len(a.Rounds), len(b.Rounds)) {
		if x, y := a.Rounds[i][r.Metric], b.Rounds[i][r.Metric]; x > 0 && y > 0 {
			ratios = append(ratios, y/x)
		}
	}
	return ratios
}

// Ratio returns the median of [Row.Ratios].
func (r *Row) Ratio(a, b *Contender) Interval { return Estimate(r.Ratios(a, b)) }

// Best returns the contender in a role that did best over the whole run, or nil. Taking the best of each round
// instead would favour the role that has more contenders.
func (r *Row) Best(role Role) *Contender {
	var best *Contender
	for _, c := range r.Measured(role) {
		if best == nil || r.Ratio(c, best).Median > 1 {
			best = c
		}
	}
	return best
}

// ClientBound reports whether the load generator was out of CPU, and at least as busy as the server. A server that
// waits for its client works in smaller batches, so its cost is then overstated.
func (c *Contender) ClientBound() bool {
	return c.Median(ClientBusy) >= max(0.9, c.Median(ServerBusy)-0.01)
}

// HostLimit returns the best bare loop's ratio to the best peer.
func (r *Row) HostLimit() Interval {
	limit, peer := r.Best(Limit), r.Best(Peer)
	if limit == nil || peer == nil {
		return Estimate(nil)
	}
	return r.Ratio(limit, peer)
}

// Goal returns the row's target on this host: 95% of the host's limit, where even a bare loop misses the target.
// A loop that is slower than the peer shows no limit.
func (r *Row) Goal() float64 {
	if limit := r.HostLimit().Median; limit >= 1 && limit < r.Target {
		return 0.95 * limit
	}
	return r.Target
}

// Verdict says how the first of our contenders stands against the goal.
func (r *Row) Verdict() string {
	ours, peer := r.Measured(Ours), r.Best(Peer)
	switch {
	case r.Failed():
		return "FAILED"
	case len(ours) == 0 || peer == nil || r.Target == 0:
		return ""
	}
	ratio, goal := r.Ratio(ours[0], peer), r.Goal()
	verdict := "missed"
	if ratio.Median >= goal {
		verdict = "met"
	}
	if ratio.N < MinRounds {
		verdict += ", too few rounds"
	} else if ratio.Contains(goal) {
		verdict += ", within noise"
	}
	return verdict
}
