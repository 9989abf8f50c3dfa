// Command dying is an echo server that exits after a number of bytes, or before it listens if that is 0.
package main

import (
	"flag"
	"io"
	"log"
	"net"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func main() {
	after := flag.Int64("after", 0, "bytes to echo")
	_, addr := peer.Flags()
	if *after > 0 {
		peer.Serve("tcp", addr, func(conn *net.TCPConn) {
			_, _ = io.CopyN(conn, conn, *after)
			log.Fatal("last words")
		})
	}
	log.Fatal("last words")
}
