//go:build linux

// Restart is a server that can be replaced under load without refusing or resetting a connection.
// It answers each line with its process ID.
//
// On SIGHUP it starts its binary again, hands it the listening socket, and leaves once the new
// process is serving. If that one fails to start, this one carries on. Under systemd's socket
// activation it serves the socket that it is given.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cloudflare/tableflip"
	"github.com/coreos/go-systemd/v22/activation"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

func main() {
	flag.Parse()
	upgrader, err := tableflip.New(tableflip.Options{})
	serve.Check(err)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)

	socket, err := listen(upgrader)
	serve.Check(err)
	group, err := engine.NewGroup(engine.Config{})
	serve.Check(err)
	answer := engine.OnRead(func(c *engine.Context, _ *bufpool.Buf) error { return c.Write(fmt.Sprint(os.Getpid())) })
	listener, err := group.AdoptListener(socket, func(p *engine.Pipeline) { p.AddLast(frame.New(frame.Lines{}), answer) }, nil)
	serve.Check(err)
	serve.Check(upgrader.Ready())
	fmt.Printf("listening on %v (tcp), %v\n", listener.Addr(), group.Info())

	for <-signals == syscall.SIGHUP {
		if err = upgrader.Upgrade(); err == nil {
			break
		}
		slog.Error("the new process did not take over", "error", err)
	}
	upgrader.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	serve.Check(group.Shutdown(ctx))
}

// listen takes the socket from the previous process, or else from systemd, or else opens it.
func listen(upgrader *tableflip.Upgrader) (net.Listener, error) {
	return upgrader.ListenWithCallback("tcp", *serve.Addr, func(network, address string) (net.Listener, error) {
		activated, err := activation.Listeners()
		if err != nil || len(activated) == 0 {
			return net.Listen(network, address)
		}
		if activated[0] == nil {
			return nil, errors.New("systemd's first socket is not a stream listener")
		}
		return activated[0], nil
	})
}
