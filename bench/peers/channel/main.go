// Command channel is the peer of the tasks row: one goroutine that drains a buffered channel.
package main

import "github.com/whorl-engine/whorl/bench/internal/tasks"

func main() {
	tasks.Serve(func(inFlight int) func(func()) {
		queue := make(chan func(), inFlight)
		go func() {
			for task := range queue {
				task()
			}
		}()
		return func(task func()) { queue <- task }
	})
}
