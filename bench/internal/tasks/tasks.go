// Package tasks is the work of the tasks row, the same for every queue.
package tasks

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

// A producer submits tasks in batches, and waits for the end of an old batch before it starts a new one.
const (
	batchSize       = 256
	batchesInFlight = 4
)

// Serve runs a queue under the harness, which sends a duration on descriptor 3 and gets back how many tasks ran in it.
// open is given the most tasks that can be in flight, and returns a function that queues one for a single consumer.
func Serve(open func(inFlight int) (submit func(task func()))) {
	producers := flag.Int("producers", 1, "goroutines that submit tasks")
	peer.Flags()
	submit := open(*producers * batchSize * batchesInFlight)
	control := os.NewFile(3, "control")
	peer.Ready(control.Name())
	for lines := bufio.NewScanner(control); lines.Scan(); {
		d, err := time.ParseDuration(lines.Text())
		peer.Check(err)
		fmt.Fprintln(control, run(submit, *producers, d))
	}
}

// counter has a cache line to itself, so that the consumer's writes disturb no producer.
type counter struct {
	_ [128]byte
	n int64
	_ [128]byte
}

func run(submit func(func()), producers int, d time.Duration) int64 {
	ran, end := new(counter), time.Now().Add(d)
	var submitted atomic.Int64
	var wg sync.WaitGroup
	for range producers {
		wg.Go(func() { submitted.Add(produce(submit, ran, end)) })
	}
	wg.Wait()
	if ran.n != submitted.Load() {
		log.Fatalf("%d tasks were submitted, but %d ran", submitted.Load(), ran.n)
	}
	return ran.n
}

func produce(submit func(func()), ran *counter, end time.Time) (submitted int64) {
	window := make(chan struct{}, batchesInFlight)
	task := func() { ran.n++ }
	last := func() { ran.n++; <-window }
	for more := true; more; more = time.Now().Before(end) {
		window <- struct{}{}
		for range batchSize - 1 {
			submit(task)
		}
		submit(last)
		submitted += batchSize
	}
	for range batchesInFlight {
		window <- struct{}{}
	}
	return submitted
}
