// Command nbio is an echo server on nbio, with a poller for each CPU.
package main

import (
	"runtime"

	"github.com/lesismal/nbio"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func main() {
	network, addr := peer.Flags()
	engine := nbio.NewEngine(nbio.Config{Network: network, Addrs: []string{addr}, NPoller: runtime.NumCPU()})
	// nbio's README copies data first. Write copies whatever it has to queue, so leaving that out is safe and faster.
	engine.OnData(func(c *nbio.Conn, data []byte) {
		if _, err := c.Write(data); err != nil {
			c.Close()
		}
	})
	peer.Check(engine.Start())
	peer.Ready(engine.Addrs[0])
	select {}
}
