// Netconn is an echo server that is written against net.Conn, with a goroutine for each connection.
package main

import (
	"flag"
	"io"
	"net"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/netconn"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

func main() {
	flag.Parse()
	serve.Run(engine.Config{}, "tcp", func(p *engine.Pipeline) {
		conn, handler := netconn.New(p.Channel())
		p.AddLast(handler)
		go echo(conn)
	})
}

func echo(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn) // it ends with the input, a reset or the shutdown
}
