// Command nethttp serves the handlers of examples/stdhttp with the standard library.
package main

import (
	"net"
	"net/http"

	"github.com/whorl-engine/whorl/bench/internal/peer"
	"github.com/whorl-engine/whorl/examples/stdhttp/site"
)

func main() {
	_, addr := peer.Flags()
	listener, err := net.Listen("tcp", addr)
	peer.Check(err)
	peer.Ready(listener.Addr().String())
	peer.Check(http.Serve(listener, site.Mux()))
}
