// Chat serves a page, and sends each WebSocket message to everybody who is connected.
package main

import (
	_ "embed"
	"flag"
	"net/http"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/codec/websocket"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/broadcast"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

//go:embed page.html
var page []byte

func showPage(w *web.Reply, _ *web.Request) error {
	return w.Send(http.StatusOK, "text/html; charset=utf-8", page)
}

func main() {
	flag.Parse()

	var room broadcast.Set
	say := engine.OnRead(func(c *engine.Context, m *websocket.Message) error { return room.Publish(c, m) })
	join := func(p *engine.Pipeline) {
		p.AddLast(say)
		room.Add(p.Channel())
	}

	handler := web.Route(web.Routes{"GET /": showPage, "/ws": websocket.Handler(join, nil)})
	serve.Run(engine.Config{}, "tcp", func(p *engine.Pipeline) { p.AddLast(http1.Server(handler, nil)) })
}
