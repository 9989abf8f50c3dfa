package tlscodec_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
)

// A server that chooses what to do by ALPN.
func ExampleServer() {
	config := &tls.Config{Certificates: []tls.Certificate{cert.Certificate}, NextProtos: []string{"greet"}}
	greet := engine.OnEvent(func(c *engine.Context, e tlscodec.Established) error {
		defer c.Close()
		return c.Write("you asked for " + e.State.NegotiatedProtocol)
	})
	group := must(engine.NewGroup(engine.Config{Loops: 1}))
	defer group.Shutdown(context.Background()) //nolint:errcheck // it fails only if its context ends
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) {
		p.AddLast(tlscodec.Server(config, nil), greet)
	}, nil))

	conn := must(tls.Dial("tcp", listener.Addr().String(), &tls.Config{RootCAs: cert.Pool, NextProtos: []string{"greet"}}))
	defer conn.Close()
	fmt.Printf("%s\n", must(io.ReadAll(conn)))
	// Output: you asked for greet
}

// A client may write, and even end its output, before the handshake is over.
func ExampleClient() {
	group := must(engine.NewGroup(engine.Config{Loops: 1}))
	defer group.Shutdown(context.Background()) //nolint:errcheck // it fails only if its context ends
	echo := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return c.Write(b) })
	listener := must(group.Listen("tcp", "127.0.0.1:0", secured(echo), nil))

	config := &tls.Config{RootCAs: cert.Pool, ServerName: "localhost"}
	ctx := context.Background()
	ch := must(group.Dial(ctx, "tcp", listener.Addr().String(), func(p *engine.Pipeline) {
		p.AddLast(tlscodec.Client(config, nil), engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error {
			fmt.Print(b)
			return nil
		}))
	}, nil).Wait(ctx))

	if err := ch.Write("hello\n"); err != nil {
		log.Fatal(err)
	}
	ch.CloseWrite()
	must(ch.Closed().Wait(ctx))
	fmt.Println(tls.VersionName(tlscodec.State(ch).Version))
	// Output:
	// hello
	// TLS 1.3
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
