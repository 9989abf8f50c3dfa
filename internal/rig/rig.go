// Package rig lets package enginetest run the real engine on a driver and a clock of its own,
// without the engine exporting a way to do so.
package rig

import (
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A Rig is what stands in for the system under a group of one loop.
type Rig struct {
	Driver driver.Driver
	Clock  func() time.Duration // the time since the start; safe from any goroutine
	Ledger *bufpool.Ledger      // counts what handlers hold
	Socket sock.Socket          // of the one channel, which counts as accepted
	End    End
}

// An End is told, on the loop, what reaches the end of the pipeline. It takes a message in place of
// the failure that would follow; an event has its usual effect too.
type End interface {
	Message(msg any)
	Event(event any)
}

// Start is set by package engine. It takes an engine.Config and an engine.Init, and returns a
// *engine.Future[*engine.Channel]. The types are not named because the engine imports this package.
var Start func(r Rig, config, init any) (channel any, err error)
