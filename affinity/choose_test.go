package affinity

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// machine makes up a topology of the given CPUs.
func machine(core, node func(id int) int, ids ...int) Topology {
	var t Topology
	for _, id := range ids {
		t.CPUs = append(t.CPUs, CPU{ID: id, Core: core(id), Node: node(id)})
	}
	return t
}

func TestChoose(t *testing.T) {
	var (
		own      = func(id int) int { return id }
		adjacent = func(id int) int { return id / 2 }
		parity   = func(id int) int { return id % 2 }
		single   = func(int) int { return 0 }

		hyper   = machine(adjacent, single, 0, 1, 2, 3, 4, 5)
		numa    = machine(own, parity, 0, 1, 2, 3, 4, 5)
		both    = machine(adjacent, func(id int) int { return id / 4 }, 0, 1, 2, 3, 4, 5, 6, 7)
		holes   = machine(adjacent, single, 2, 3, 7, 12)
		limited = Topology{CPUs: hyper.CPUs, Quota: 2}
		ample   = Topology{CPUs: hyper.CPUs, Quota: 6}
	)
	for name, test := range map[string]struct {
		topology Topology
		request  Request
		want     []int
	}{
		"cores before their siblings":    {hyper, Request{Loops: 5}, []int{0, 2, 4, 1, 3}},
		"away from busy cores":           {hyper, Request{Loops: 2, InUse: map[int]int{0: 1}}, []int{2, 4}},
		"a sibling before a busy CPU":    {hyper, Request{Loops: 3, InUse: map[int]int{0: 1, 1: 1, 2: 1}}, []int{4, 3, 5}},
		"the least busy of busy CPUs":    {holes, Request{Loops: 2, InUse: map[int]int{2: 3, 3: 2, 7: 4, 12: 1}}, []int{12, 3}},
		"a busy CPU before doubling up":  {machine(own, single, 0, 1), Request{Loops: 2, InUse: map[int]int{0: 5}}, []int{1, 0}},
		"one node before the next":       {numa, Request{Loops: 4}, []int{0, 2, 4, 1}},
		"the node with the most room":    {numa, Request{Loops: 3, InUse: map[int]int{4: 1}}, []int{1, 3, 5}},
		"another node before a sibling":  {both, Request{Loops: 6}, []int{0, 2, 4, 6, 1, 3}},
		"a cpuset with holes":            {holes, Request{Loops: 4}, []int{2, 7, 12, 3}},
		"more loops than CPUs":           {holes, Request{Loops: 6}, []int{2, 7, 12, 3, 2, 7}},
		"a quota that covers every CPU":  {ample, Request{Loops: 2}, []int{0, 2}},
		"named CPUs, despite the quota":  {limited, Request{Loops: 3, Named: []int{5, 1}}, []int{5, 1, 5}},
		"more named CPUs than are asked": {holes, Request{Loops: 1, Named: []int{12, 2}}, []int{12}},
	} {
		t.Run(name, func(t *testing.T) {
			before := slices.Clone(test.topology.CPUs)
			plan, err := test.topology.Choose(test.request)
			require.NoError(t, err)
			assert.Equal(t, Plan{CPUs: test.want}, plan)
			assert.Equal(t, before, test.topology.CPUs)
		})
	}
}

var fiveCPUs = []CPU{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 6}, {ID: 9}}

func TestSmallQuotaLeavesLoopsUnpinned(t *testing.T) {
	plan, err := Topology{CPUs: fiveCPUs, Quota: 1.5}.Choose(Request{Loops: 2})
	require.NoError(t, err)
	assert.Nil(t, plan.CPUs)
	assert.Contains(t, plan.Reason, "quota of 1.5 CPUs is less than the 5 allowed")
}

func TestChooseRefusesBadRequests(t *testing.T) {
	_, err := Topology{CPUs: fiveCPUs}.Choose(Request{Loops: 1, Named: []int{2, 4}})
	assert.EqualError(t, err, "affinity: CPU 4 is outside the allowed set 1-3,6,9")
	_, err = Topology{CPUs: fiveCPUs}.Choose(Request{})
	assert.ErrorContains(t, err, "0 loops")
	_, err = Topology{}.Choose(Request{Loops: 1})
	assert.ErrorContains(t, err, "no CPUs")
}

func TestListNotation(t *testing.T) {
	for text, ids := range map[string][]int{"": nil, "5": {5}, "0-1": {0, 1}, "0,2-4,9": {0, 2, 3, 4, 9}} {
		parsed, err := parseList(text)
		require.NoError(t, err)
		assert.Equal(t, ids, parsed)
		assert.Equal(t, text, formatList(ids))
	}
	for _, text := range []string{"x", "-1", "1-", "3-1", "1-2-3", "0-99999999999"} {
		_, err := parseList(text)
		assert.ErrorContains(t, err, "not a list of CPUs", text)
	}
}
