// Heartbeat is a line echo server that sends PING to a silent client, and drops one that stays
// silent. Any line is a sign of life, and PONG is not echoed.
package main

import (
	"errors"
	"flag"
	"time"

	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/idle"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

// pings is how many may go unanswered.
const pings = 2

func main() {
	interval := flag.Duration("interval", 10*time.Second, "how long a client may be silent before each PING")
	flag.Parse()
	if *interval <= 0 {
		serve.Check(errors.New("-interval must be positive"))
	}
	serve.Run(engine.Config{}, "tcp", pipeline(*interval))
}

func pipeline(interval time.Duration) engine.Init {
	return func(p *engine.Pipeline) {
		// Behind the decoder, the watch counts whole lines only.
		p.AddLast(frame.New(frame.Lines{}), idle.Watch(idle.Read, interval), frame.Strings(),
			engine.OnRead(echo), engine.OnEvent(ping))
	}
}

func echo(c *engine.Context, line string) error {
	if line == "PONG" {
		return nil
	}
	return c.Write(line)
}

func ping(c *engine.Context, silence idle.Event) error {
	if silence.Count > pings {
		c.Abort(idle.ErrTimeout) // a close would wait for a peer that is gone
		return nil
	}
	return c.Write("PING")
}
