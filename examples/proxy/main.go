// Proxy relays each TCP connection to a target.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/relay"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

func main() {
	to := flag.String("to", "", "`host:port` to relay to")
	flag.Parse()
	serve.Check(checkTarget(*to))
	serve.Run(engine.Config{}, "tcp", pipeline(*to))
}

func pipeline(to string) engine.Init {
	forward := engine.OnOpen(func(c *engine.Context) error {
		relay.Dial(c, "tcp", to, nil, nil).Done().OnDone(func(_ relay.Counts, err error) {
			if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
				c.Report(err)
			}
		})
		return nil
	})
	return func(p *engine.Pipeline) { p.AddLast(forward) }
}

func checkTarget(to string) error {
	_, port, err := net.SplitHostPort(to)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return fmt.Errorf("-to must be HOST:PORT, not %q", to)
	}
	return nil
}
