// Package peer gives the peer programs the flags and the ready line of the example servers.
package peer

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
)

// Flags parses the command line and returns the network and the address to listen on.
func Flags() (network, addr string) {
	flag.StringVar(&network, "network", "tcp", "tcp, unix or udp")
	flag.StringVar(&addr, "addr", "127.0.0.1:9000", "address to listen on")
	flag.Parse()
	return network, addr
}

// Ready tells the harness where to connect.
func Ready(addr string) { fmt.Println("listening on", addr) }

// Check ends the program if err is not nil.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Serve accepts connections for ever, and gives each a goroutine. It closes each when handle returns.
func Serve[C net.Conn](network, addr string, handle func(C)) {
	ln, err := net.Listen(network, addr)
	Check(err)
	Ready(ln.Addr().String())
	for {
		conn, err := ln.Accept()
		Check(err)
		go func() {
			defer conn.Close()
			handle(conn.(C))
		}()
	}
}

// FreeAddr replaces a port of 0 with one that is free now, for a server that cannot say which port it was given.
func FreeAddr(network, addr string) (string, error) {
	var socket io.Closer
	if network == "udp" {
		conn, err := net.ListenPacket(network, addr)
		if err != nil {
			return "", err
		}
		socket, addr = conn, conn.LocalAddr().String()
	} else {
		ln, err := net.Listen(network, addr)
		if err != nil {
			return "", err
		}
		socket, addr = ln, ln.Addr().String()
	}
	return addr, socket.Close()
}
