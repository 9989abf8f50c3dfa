package http1_test

import (
	"context"
	"fmt"
	"log"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

func Example() {
	ctx := context.Background()
	group, err := engine.NewGroup(engine.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = group.Shutdown(ctx) }()

	greet := func(w *web.Reply, r *web.Request) error { return w.Text(200, "Hello, "+string(r.Query("name"))) }
	listener, err := group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(http1.Server(greet, nil)) }, nil)
	if err != nil {
		log.Fatal(err)
	}

	ch, err := group.Dial(ctx, "tcp", listener.Addr().String(), func(p *engine.Pipeline) { p.AddLast(http1.Client(nil)) }, nil).Wait(ctx)
	if err != nil {
		log.Fatal(err)
	}
	response, err := http1.Do(ch, &http1.Request{Target: "/?name=Ada"}, 1<<20).Wait(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(response.Status, string(response.Body))
	// Output: 200 Hello, Ada
}
