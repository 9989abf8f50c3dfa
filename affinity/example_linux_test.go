package affinity_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/whorl-engine/whorl/affinity"
)

// Start two named threads, each pinned to a CPU unless a container's quota makes that unwise.
func Example() {
	const loops = 2
	topology, err := affinity.Detect()
	if err != nil {
		log.Fatal(err)
	}
	plan, err := topology.Choose(affinity.Request{Loops: loops})
	if err != nil {
		log.Fatal(err)
	}

	started := make(chan error)
	for i := range loops {
		affinity.Go(func() {
			err := affinity.NameThread(fmt.Sprint("loop-", i))
			if plan.CPUs != nil {
				err = errors.Join(err, affinity.Pin(plan.CPUs[i]))
			}
			started <- err
		})
		if err := <-started; err != nil {
			log.Fatal(err)
		}
		fmt.Println("started loop", i)
	}
	// Output:
	// started loop 0
	// started loop 1
}
