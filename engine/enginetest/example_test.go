package enginetest_test

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func Example() {
	shout := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		return c.WriteBytes(bytes.ToUpper(b.Bytes()))
	})
	ch := enginetest.New(nil, shout) // a test passes its t, and needs no Finish
	defer ch.Finish()

	ch.Feed("hel", "lo")
	fmt.Println(ch.Written())
	ch.EndInput()
	fmt.Println(ch.Closed(), ch.Err())
	// Output:
	// HELLO
	// true <nil>
}

func ExampleChannel_Advance() {
	ch := enginetest.New(nil, engine.OnOpen(func(c *engine.Context) error {
		c.Schedule(time.Hour, func() { c.Abort(errors.New("the session has expired")) })
		return nil
	}))
	defer ch.Finish()

	ch.Advance(59 * time.Minute)
	fmt.Println(ch.Closed())
	ch.Advance(time.Minute)
	fmt.Println(ch.Closed(), ch.Err())
	// Output:
	// false
	// true the session has expired
}

func ExampleSimulate() {
	shout := engine.Offload(nil, func(w *engine.Work, line *bufpool.Buf) error { return w.Write(bytes.ToUpper(line.Bytes())) })
	ask := engine.OnOpen(func(c *engine.Context) error { return errors.Join(c.Write("one"), c.Write("two"), c.CloseWrite()) })

	outcomes := map[string]int{}
	enginetest.Simulate(nil, 50, func(s *enginetest.Simulation) { // a test passes its t
		var replies []string
		collect := engine.OnRead(func(_ *engine.Context, line *bufpool.Buf) error {
			replies = append(replies, line.String())
			return nil
		})
		s.Connect(
			func(client *engine.Pipeline) { client.AddLast(frame.New(frame.Lines{}), ask, collect) },
			func(server *engine.Pipeline) { server.AddLast(frame.New(frame.Lines{}), shout) },
		)
		s.Run()
		outcomes[fmt.Sprint(replies)]++
	})
	fmt.Println(outcomes)
	// Output: map[[ONE TWO]:50]
}
