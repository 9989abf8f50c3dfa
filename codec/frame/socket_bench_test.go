package frame_test

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// A source gives a benchmark its input: total bytes of wire, over and over.
type source struct {
	name string
	// into runs a decoder and the handler behind it, and from runs a peer.
	into func(b *testing.B, wire []byte, total int, decoder, last engine.Handler)
	from func(b *testing.B, wire []byte, total int) io.Reader
}

// overTCP includes what reading costs: the engine for Whorl, and package net for its peers.
var overTCP = source{
	name: "tcp",
	into: func(b *testing.B, wire []byte, total int, decoder, last engine.Handler) {
		bed, closed := testbed.New(b, engine.Auto, "tcp"), make(chan error, 1)
		server := bed.Serve(testbed.Handlers(decoder, last, engine.OnClose(func(_ *engine.Context, cause error) { closed <- cause })))
		b.ResetTimer()
		go send(b, server.Addr(), wire, total)
		require.NoError(b, testbed.Receive(b, closed))
		b.StopTimer()
	},
	from: func(b *testing.B, wire []byte, total int) io.Reader {
		server, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(b, err)
		defer server.Close()
		b.ResetTimer()
		go send(b, server.Addr(), wire, total)
		conn, err := server.Accept()
		require.NoError(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		return conn
	},
}

func send(b *testing.B, to net.Addr, wire []byte, total int) {
	conn, err := net.Dial("tcp", to.String())
	if !assert.NoError(b, err) {
		return
	}
	defer conn.Close()
	for ; total > 0 && err == nil; total -= len(wire) {
		_, err = conn.Write(wire[:min(total, len(wire))])
	}
	assert.NoError(b, err)
}
