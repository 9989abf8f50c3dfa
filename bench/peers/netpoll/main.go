// Command netpoll is an echo server on CloudWeGo's netpoll, using its no-copy reader and writer.
package main

import (
	"context"

	"github.com/cloudwego/netpoll"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

func echo(_ context.Context, conn netpoll.Connection) error {
	reader, writer := conn.Reader(), conn.Writer()
	data, err := reader.Next(reader.Len())
	if err != nil {
		return err
	}
	if _, err := writer.WriteBinary(data); err != nil {
		return err
	}
	if err := writer.Flush(); err != nil {
		return err
	}
	return reader.Release()
}

func main() {
	ln, err := netpoll.CreateListener(peer.Flags())
	peer.Check(err)
	loop, err := netpoll.NewEventLoop(echo)
	peer.Check(err)
	peer.Ready(ln.Addr().String())
	peer.Check(loop.Serve(ln))
}
