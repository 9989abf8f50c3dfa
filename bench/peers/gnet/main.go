// Command gnet is an echo server on gnet v2, with a loop for each CPU.
package main

import (
	"github.com/panjf2000/gnet/v2"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

type echo struct {
	gnet.BuiltinEventEngine
	addr string
}

func (e *echo) OnBoot(gnet.Engine) gnet.Action {
	peer.Ready(e.addr)
	return gnet.None
}

func (*echo) OnTraffic(c gnet.Conn) gnet.Action {
	data, err := c.Next(-1)
	if err == nil {
		_, err = c.Write(data)
	}
	if err != nil {
		return gnet.Close
	}
	return gnet.None
}

func main() {
	network, addr := peer.Flags()
	addr, err := peer.FreeAddr(network, addr)
	peer.Check(err)
	peer.Check(gnet.Run(&echo{addr: addr}, network+"://"+addr, gnet.WithMulticore(true)))
}
