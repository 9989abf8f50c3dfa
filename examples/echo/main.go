// Echo returns every byte or datagram to its sender.
package main

import (
	"flag"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

func main() {
	network := flag.String("network", "tcp", "tcp, unix or udp")
	busyPoll := flag.Duration("busypoll", 0, "how long to keep polling before sleeping; spends a CPU")
	flag.Parse()

	echo := engine.OnRead(func(c *engine.Context, msg any) error { return c.Write(msg) })
	serve.Run(engine.Config{BusyPoll: *busyPoll}, *network, func(p *engine.Pipeline) { p.AddLast(echo) })
}
