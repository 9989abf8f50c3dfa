package result

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/perf/benchmath"
)

// Compare returns how each of our contenders changed between two runs. It tests the ratios to a peer that ran in
// both, because absolute figures from different runs mostly show the mood of the host.
func Compare(before, after *File) Table {
	table := Table{{"row", "contender", "before", "after", "against", "ratio before", "ratio after", "change", "test"}}
	for _, now := range after.Rows {
		i := slices.IndexFunc(before.Rows, func(r *Row) bool { return r.Name == now.Name && r.Work == now.Work && r.Metric == now.Metric })
		if i < 0 {
			continue
		}
		then := before.Rows[i]
		peers := slices.Concat([]*Contender{now.Best(Peer)}, now.Measured(Peer), now.Measured(Other), now.Measured(Limit))
		i = slices.IndexFunc(peers, func(c *Contender) bool { return c != nil && then.Find(c.Name) != nil })
		if i < 0 {
			continue
		}
		peer := peers[i]
		for _, ours := range now.Measured(Ours) {
			old := then.Find(ours.Name)
			if old == nil {
				continue
			}
			a, b := then.Ratios(old, then.Find(peer.Name)), now.Ratios(ours, peer)
			test := benchmath.AssumeNothing.Compare(sample(a), sample(b))
			table = append(table, []string{
				now.Name, ours.Name, now.Metric.Format(old.Median(now.Metric)), now.Metric.Format(ours.Median(now.Metric)),
				peer.Name, Estimate(a).String(), Estimate(b).String(), test.FormatDelta(Estimate(a).Median, Estimate(b).Median), test.String(),
			})
		}
	}
	return table
}

// Find returns the named contender if it has figures, or nil.
func (r *Row) Find(name string) *Contender {
	for _, c := range r.Contenders {
		if c.Name == name && c.Measured() {
			return c
		}
	}
	return nil
}

// WriteBenchmarks prints every turn in the format of Go benchmarks, which benchstat reads.
func (f *File) WriteBenchmarks(w io.Writer) {
	fmt.Fprintf(w, "cpu: %s\nkernel: %s\ngo: %s\ncommit: %s\nUnit %s better=higher\n", f.CPU, f.Kernel, f.Go, f.Commit, Throughput)
	for _, r := range f.Rows {
		for _, c := range r.Contenders {
			if !c.Measured() {
				continue
			}
			for _, round := range c.Rounds {
				fmt.Fprintf(w, "BenchmarkRow/row=%s/server=%s 1", r.Name, c.Name)
				for _, m := range slices.Sorted(maps.Keys(round)) {
					fmt.Fprintf(w, " %g %s", round[m], m)
				}
				fmt.Fprintln(w)
			}
		}
	}
}
