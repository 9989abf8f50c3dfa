package websocket

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// A ping can come after the backlog has drained, and before the event that says so.
func TestAnOwedPongDoesNotFollowALaterOne(t *testing.T) {
	const backlog = 1 << 20
	s := start(t, server)
	s.Do(func(c *engine.Context) {
		c.SetPauseOnBacklog(false)
		c.AddBacklog(backlog)
	})
	s.send(ping("earlier"))
	s.Do(func(tail *engine.Context) {
		tail.AddBacklog(-backlog)
		w, c := engine.Find[*conn](tail.Pipeline())
		require.NoError(t, w.OnRead(c, new(bufpool.View).OfBytes([]byte(masked(ping("later"))))))
	})
	assert.Equal(t, all(pong("later")), s.frames())
}
