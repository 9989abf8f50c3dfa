package http2_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/whorl-engine/whorl/codec/http2"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

func ExampleServer() {
	g, err := engine.NewGroup(engine.Config{Loops: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Shutdown(context.Background()) }()
	version := func(w *web.Reply, r *web.Request) error { return w.Text(200, r.Version.String()) }
	l, err := g.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(http2.Server(version, nil)) }, nil)
	if err != nil {
		log.Fatal(err)
	}

	var one, two http.Protocols
	one.SetHTTP1(true)
	two.SetUnencryptedHTTP2(true)
	for _, protocols := range []*http.Protocols{&one, &two} {
		client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
		response, err := client.Get("http://" + l.Addr().String())
		if err != nil {
			log.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		fmt.Println(string(body))
	}
	// Output:
	// HTTP/1.1
	// HTTP/2.0
}
