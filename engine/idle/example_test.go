package idle_test

import (
	"fmt"
	"time"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/engine/idle"
)

// Ping a silent peer twice, and then give up.
func ExampleWatch() {
	heartbeat := engine.OnEvent(func(c *engine.Context, e idle.Event) error {
		if e.Count > 2 {
			return c.Close()
		}
		return c.Write("PING\n")
	})
	ch := enginetest.New(nil, idle.Watch(idle.Read, 10*time.Second), heartbeat)
	defer ch.Finish()

	ch.Advance(30 * time.Second)
	fmt.Printf("%q, closed: %v\n", ch.Written(), ch.Closed())
	// Output: "PING\nPING\n", closed: true
}

func ExampleTimeout() {
	ch := enginetest.New(nil, idle.Timeout(time.Minute))
	defer ch.Finish()

	ch.Advance(time.Minute)
	fmt.Println(ch.Err())
	// Output: idle: i/o timeout: no input or output for 1m0s
}
