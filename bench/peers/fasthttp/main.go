// Command fasthttp serves the routes of examples/web with fasthttp.
package main

import (
	"flag"
	"net"

	"github.com/valyala/fasthttp"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func main() {
	cert := flag.String("cert", "", "certificate file, to serve HTTPS")
	key := flag.String("key", "", "key file")
	dir := flag.String("dir", ".", "directory to serve at /files/")
	_, addr := peer.Flags()

	files := fasthttp.FSHandler(*dir, 1)
	server := &fasthttp.Server{NoDefaultServerHeader: true, Handler: func(c *fasthttp.RequestCtx) {
		switch string(c.Path()) {
		case "/":
			c.SetContentType("text/plain")
			c.SetBodyString("Hello, World!")
		case "/echo":
			c.SetContentType("application/octet-stream")
			c.Response.SetBodyRaw(c.PostBody())
		default:
			files(c)
		}
	}}
	ln, err := net.Listen("tcp", addr)
	peer.Check(err)
	peer.Ready(ln.Addr().String())
	if *cert != "" {
		peer.Check(server.ServeTLS(ln, *cert, *key))
	}
	peer.Check(server.Serve(ln))
}
