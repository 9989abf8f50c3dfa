// Package rig lets package enginetest run the real engine on a driver and a clock of its own,
// without the engine exporting a way to do so.
package rig

import (
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A Rig is what stands in for the system under a group of one loop. The zero value stands for none.
type Rig struct {
	Driver driver.Driver
	Clock  func() time.Duration // the time since the start; safe from any goroutine
	Ledger *bufpool.Ledger      // counts what handlers hold
	End    End                  // optional
	World  *World               // optional
}

// An End is told, on the loop, what reaches the end of the pipeline. It takes a message in place of
// the failure that would follow; an event has its usual effect too.
type End interface {
	Message(msg any)
	Event(event any)
}

// A World takes the place of the system's network, and of go statements.
type World struct {
	Listen func(network, address string, o *sock.Options, s sock.Sharing) (sock.Socket, error)
	Dial   func(network, address string, o *sock.Options) (sock.Socket, error)
	Go     func(work func())
	Serve  func(loop func())
}

// Package engine sets these. Its types are not named because it imports this package.
var (
	// NewGroup takes an engine.Config, and returns a *engine.Group.
	NewGroup func(r Rig, config any) (group any, err error)
	// Accept has such a group serve s, as if it had accepted it, with an engine.Init.
	Accept func(group any, s sock.Socket, init any)
)
