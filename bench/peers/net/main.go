// Command net is an echo server on the standard library, with a goroutine for each connection.
package main

import (
	"net"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func main() {
	network, addr := peer.Flags()
	if network == "udp" {
		echoDatagrams(addr)
	} else {
		peer.Serve(network, addr, echoStream)
	}
}

// echoStream does not use io.Copy, which would splice through a pipe and so cost more for small messages.
// Its buffer starts at bufio's size and grows when a read fills it, so that no row finds it badly sized.
func echoStream(conn net.Conn) {
	buf := make([]byte, 4<<10)
	for {
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		if _, err := conn.Write(buf[:n]); err != nil {
			return
		}
		if n == len(buf) && n < 64<<10 {
			buf = make([]byte, 2*n)
		}
	}
}

func echoDatagrams(addr string) {
	packets, err := net.ListenPacket("udp", addr)
	peer.Check(err)
	conn := packets.(*net.UDPConn)
	peer.Ready(conn.LocalAddr().String())
	buf := make([]byte, 64<<10)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buf)
		peer.Check(err)
		_, err = conn.WriteToUDPAddrPort(buf[:n], from)
		peer.Check(err)
	}
}
