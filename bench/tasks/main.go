// Command tasks is our contender in the tasks row: goroutines that submit tasks to one loop.
package main

import (
	"context"

	"github.com/whorl-engine/whorl/bench/internal/peer"
	"github.com/whorl-engine/whorl/bench/internal/tasks"
	"github.com/whorl-engine/whorl/engine"
)

func main() {
	group, err := engine.NewGroup(engine.Config{Loops: 1})
	peer.Check(err)
	loop := group.Next()
	tasks.Serve(func(int) func(func()) {
		return func(task func()) { peer.Check(loop.Execute(task)) }
	})
	peer.Check(group.Shutdown(context.Background()))
}
