package affinity_test

import (
	"fmt"
	"log"

	"github.com/whorl-engine/whorl/affinity"
)

// On three cores with two threads each, one of them busy, two loops get the two idle cores.
func ExampleTopology_Choose() {
	topology := affinity.Topology{CPUs: []affinity.CPU{
		{ID: 0, Core: 0}, {ID: 1, Core: 0},
		{ID: 2, Core: 1}, {ID: 3, Core: 1},
		{ID: 4, Core: 2}, {ID: 5, Core: 2},
	}}
	plan, err := topology.Choose(affinity.Request{Loops: 2, InUse: map[int]int{0: 1}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.CPUs)
	// Output: [2 4]
}
