// Command redcon is a cache on redcon, with a goroutine for each connection. It knows only GET, SET and ECHO.
package main

import (
	"bytes"
	"net"
	"sync"

	"github.com/tidwall/redcon"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func main() {
	network, addr := peer.Flags()
	listener, err := net.Listen(network, addr)
	peer.Check(err)
	peer.Ready(listener.Addr().String())

	var mu sync.RWMutex
	values := map[string][]byte{}
	peer.Check(redcon.Serve(listener, func(conn redcon.Conn, cmd redcon.Command) {
		switch args := cmd.Args; {
		case len(args) == 3 && bytes.EqualFold(args[0], []byte("SET")):
			mu.Lock()
			values[string(args[1])] = args[2] // redcon has copied it
			mu.Unlock()
			conn.WriteString("OK")
		case len(args) == 2 && bytes.EqualFold(args[0], []byte("GET")):
			mu.RLock()
			value, found := values[string(args[1])]
			mu.RUnlock()
			if found {
				conn.WriteBulk(value)
			} else {
				conn.WriteNull()
			}
		case len(args) == 2 && bytes.EqualFold(args[0], []byte("ECHO")):
			conn.WriteBulk(args[1])
		default:
			conn.WriteError("ERR unknown command")
		}
	}, nil, nil))
}
