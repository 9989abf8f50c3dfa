package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestClientDialsAgain(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		g, ponged := bed.Group(engine.Config{}), make(chan *engine.Channel, 2)
		server := bed.Listen(g, func(p *engine.Pipeline) {
			p.AddLast(frame.New(frame.Lines{}), frame.Strings(),
				engine.OnOpen(func(c *engine.Context) error { return c.Write("PING") }),
				engine.OnRead(func(c *engine.Context, line string) error {
					if line == "PONG" {
						ponged <- c.Channel()
						return nil
					}
					return c.Write(strings.ToUpper(line))
				}))
		}, nil)

		var out strings.Builder
		in, keyboard := io.Pipe()
		done := make(chan error, 1)
		go func() { done <- (&client{g, server.Addr().String(), &out}).run(t.Context(), in) }()

		testbed.Receive(t, ponged).Abort(nil)
		testbed.Receive(t, ponged)
		_, err := io.WriteString(keyboard, "one\ntwo")
		require.NoError(t, err)
		require.NoError(t, keyboard.Close())
		require.NoError(t, testbed.Receive(t, done))
		assert.Equal(t, "ONE\nTWO\n", out.String())
	})
}
