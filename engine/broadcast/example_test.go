package broadcast_test

import (
	"fmt"
	"log"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/broadcast"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func ExampleSet_Publish() {
	var room broadcast.Set
	say := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return room.Publish(c, b) })
	log.Fatal(engine.ListenAndServe("tcp", "127.0.0.1:9000", func(p *engine.Pipeline) {
		p.AddLast(say)
		room.Add(p.Channel())
	}))
}

func ExampleSet_Write() {
	var ticker broadcast.Set
	member := enginetest.New(nil)
	defer member.Finish()
	ticker.Add(member.Channel())

	if err := ticker.Write("tick"); err != nil {
		log.Fatal(err)
	}
	member.Settle()
	fmt.Println(ticker.Len(), member.Written())
	// Output: 1 tick
}
