package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/whorl-engine/whorl/engine"
)

func ExampleDatagram() {
	ctx := context.Background()
	group, err := engine.NewGroup(engine.Config{Loops: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = group.Shutdown(ctx) }()

	// Writing a datagram back answers its sender, from the address that it asked.
	greet := engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
		reply := c.Alloc(64)
		defer reply.Release()
		fmt.Fprintf(reply, "hello, %s", d.Buf.Bytes())
		d.Buf = &reply.Buf
		return c.Write(d)
	})
	server, err := group.Listen("udp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(greet) }, nil)
	if err != nil {
		log.Fatal(err)
	}

	replies := make(chan string, 1)
	collect := engine.OnRead(func(_ *engine.Context, d *engine.Datagram) error {
		replies <- d.Buf.String()
		return nil
	})
	client, err := group.Dial(ctx, "udp", server.Addr().String(), func(p *engine.Pipeline) { p.AddLast(collect) }, nil).Wait(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Write("world"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-replies)
	// Output: hello, world
}
