package enginetest_test

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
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
