// Offload is an echo server whose handler runs off the loop, where it is free to block.
package main

import (
	"flag"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

func main() {
	delay := flag.Duration("delay", 0, "how long each reply takes, standing in for a database call")
	flag.Parse()

	echo := engine.Offload(nil, func(w *engine.Work, b *bufpool.Buf) error {
		if *delay > 0 {
			select {
			case <-time.After(*delay):
			case <-w.Context().Done(): // the connection is gone
				return nil
			}
		}
		return w.Write(b)
	})
	serve.Run(engine.Config{}, "tcp", func(p *engine.Pipeline) { p.AddLast(echo) })
}
