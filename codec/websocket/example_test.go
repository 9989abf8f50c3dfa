package websocket_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/codec/websocket"
	"github.com/whorl-engine/whorl/engine"
)

func Example() {
	ctx := context.Background()
	group, err := engine.NewGroup(engine.Config{Loops: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = group.Shutdown(ctx) }()

	shout := engine.OnRead(func(c *engine.Context, m *websocket.Message) error {
		return c.Write(websocket.Text(strings.ToUpper(m.String())))
	})
	upgrade := websocket.Handler(func(p *engine.Pipeline) { p.AddLast(shout) }, nil)
	listener, err := group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(http1.Server(upgrade, nil)) }, nil)
	if err != nil {
		log.Fatal(err)
	}

	show := engine.OnRead(func(c *engine.Context, m *websocket.Message) error {
		fmt.Println(m)
		return c.Close()
	})
	url := "ws://" + listener.Addr().String()
	ch, err := websocket.Dial(ctx, group.Next(), url, func(p *engine.Pipeline) { p.AddLast(show) }, nil).Wait(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := ch.Write(websocket.Text("hello")); err != nil {
		log.Fatal(err)
	}
	<-ch.Closed().Done()
	// Output: HELLO
}

func ExampleUpgrade() {
	greet := func(w *web.Reply, r *web.Request) error {
		name := string(r.Query("name")) // a copy, since the request is only borrowed
		if name == "" {
			return web.Error(401, "who is there?")
		}
		return websocket.Upgrade(w, r, func(p *engine.Pipeline) {
			p.AddLast(engine.OnRead(func(c *engine.Context, m *websocket.Message) error {
				return c.Write(websocket.Text(name + " said " + m.String()))
			}))
		}, &websocket.Config{MaxSize: 4 << 10})
	}
	log.Fatal(engine.ListenAndServe("tcp", "127.0.0.1:9000", func(p *engine.Pipeline) { p.AddLast(http1.Server(greet, nil)) }))
}
