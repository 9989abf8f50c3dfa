// Command iocopy is a TCP relay on io.Copy, which splices.
package main

import (
	"flag"
	"io"
	"log"
	"net"
	"sync"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func main() {
	to := flag.String("to", "", "address to relay to")
	_, addr := peer.Flags()
	peer.Serve("tcp", addr, func(client *net.TCPConn) {
		conn, err := net.Dial("tcp", *to)
		if err != nil {
			log.Print(err)
			return
		}
		defer conn.Close()
		target := conn.(*net.TCPConn)
		var back sync.WaitGroup
		back.Go(func() { relay(client, target) })
		relay(target, client)
		back.Wait()
	})
}

func relay(dst, src *net.TCPConn) {
	if _, err := io.Copy(dst, src); err != nil || dst.CloseWrite() != nil {
		dst.Close()
	}
}
