package affinity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Request says what to choose CPUs for. [Topology.Choose] neither changes nor keeps its contents.
type Request struct {
	// Loops is the number of threads to place, at least 1.
	Loops int
	// Named, if not empty, are the CPUs to use, in order, whatever the quota and InUse say.
	Named []int
	// InUse counts, by CPU ID, the threads that are pinned there already.
	InUse map[int]int
}

// Plan says where each loop should run.
type Plan struct {
	// CPUs has a CPU ID for each loop, or is nil if the loops are better left unpinned.
	CPUs []int
	// Reason says why CPUs is nil.
	Reason string
}

// Choose picks a CPU for each loop. It prefers, in this order, CPUs that are least in use, physical
// cores that are least in use, and as few NUMA nodes as possible. It gives a CPU out twice only
// when there are more loops than CPUs.
//
// Under a quota smaller than the allowed set it picks none, unless CPUs were named: the other
// containers on the host see the same set, and would all pick the same few.
func (t Topology) Choose(r Request) (Plan, error) {
	switch {
	case r.Loops < 1:
		return Plan{}, fmt.Errorf("affinity: %d loops, want at least 1", r.Loops)
	case len(t.CPUs) == 0:
		return Plan{}, errors.New("affinity: the topology has no CPUs")
	case len(r.Named) > 0:
		if err := checkAllowed(r.Named, t.IDs()); err != nil {
			return Plan{}, err
		}
		return Plan{CPUs: cycle(r.Named, r.Loops)}, nil
	case t.Quota > 0 && t.Quota < float64(len(t.CPUs)):
		return Plan{Reason: fmt.Sprintf(
			"the cgroup's quota of %g CPUs is less than the %d allowed, so other containers probably share them",
			t.Quota, len(t.CPUs))}, nil
	}
	return Plan{CPUs: cycle(t.best(min(r.Loops, len(t.CPUs)), r.InUse), r.Loops)}, nil
}

// best returns n distinct CPUs, the most suitable first.
func (t Topology) best(n int, inUse map[int]int) []int {
	coreLoad := make(map[int]int)
	for _, cpu := range t.CPUs {
		coreLoad[cpu.Core] += inUse[cpu.ID]
	}
	// Starting on the node with the most room keeps the loops on the fewest nodes.
	nodeRoom := make(map[int]int)
	for _, cpu := range t.CPUs {
		if coreLoad[cpu.Core] == 0 {
			nodeRoom[cpu.Node]++
		}
	}
	nodeChosen := make(map[int]int)
	compare := func(a, b CPU) int {
		return cmp.Or(
			cmp.Compare(inUse[a.ID], inUse[b.ID]),
			cmp.Compare(coreLoad[a.Core], coreLoad[b.Core]),
			cmp.Compare(nodeChosen[b.Node], nodeChosen[a.Node]),
			cmp.Compare(nodeRoom[b.Node], nodeRoom[a.Node]),
			cmp.Compare(a.ID, b.ID),
		)
	}

	ids := make([]int, n)
	left := slices.Clone(t.CPUs)
	for i := range ids {
		pick := slices.MinFunc(left, compare)
		left = slices.DeleteFunc(left, func(cpu CPU) bool { return cpu.ID == pick.ID })
		ids[i] = pick.ID
		coreLoad[pick.Core]++
		nodeChosen[pick.Node]++
	}
	return ids
}

// cycle returns n values, going round ids as often as that takes.
func cycle(ids []int, n int) []int {
	out := make([]int, n)
	for i := range out {
		out[i] = ids[i%len(ids)]
	}
	return out
}

// checkAllowed returns an error for the first of ids that is not in allowed.
func checkAllowed(ids, allowed []int) error {
	for _, id := range ids {
		if !slices.Contains(allowed, id) {
			return fmt.Errorf("affinity: CPU %d is outside the allowed set %s", id, formatList(allowed))
		}
	}
	return nil
}
