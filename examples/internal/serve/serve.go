// Package serve is the start and the end that the example servers share.
package serve

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/engine"
)

// drainTimeout is how long connections get to finish after a signal.
const drainTimeout = 30 * time.Second

// Addr is the flag that every server has.
var Addr = flag.String("addr", "127.0.0.1:9000", "`address` to listen on")

// Run serves [Addr] until SIGINT or SIGTERM, and then lets the connections finish. A second signal
// ends the process at once. If the server cannot start, Run says why and exits.
func Run(config engine.Config, network string, init engine.Init) {
	group, err := engine.NewGroup(config)
	Check(err)
	RunOn(group, network, init)
}

// RunOn is [Run] for a group that has been made already.
func RunOn(group *engine.Group, network string, init engine.Init) {
	listener, err := group.Listen(network, *Addr, init, nil)
	Check(err)
	UntilSignal(listener.Addr(), group, group.Shutdown)
}

// UntilSignal is the rest of [Run] for a server that is listening already.
func UntilSignal(addr net.Addr, group *engine.Group, shutdown func(context.Context) error) {
	signalled, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	fmt.Printf("listening on %v (%s), %v\n", addr, addr.Network(), group.Info())

	<-signalled.Done()
	restore()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := shutdown(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "some connections were cut off:", err)
	}
}

// Check ends the program with one line if err is not nil.
func Check(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}
