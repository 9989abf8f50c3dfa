package simulation_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/engine/relay"
)

// Random programs seldom move enough to test a bound on memory. Here a client sends several times the
// bound, and reads nothing for the first seconds.
func TestAFloodIsHeldBack(t *testing.T) {
	const flood, bound, piece = 6 << 20, 3 << 19, 64 << 10
	echo := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return c.Write(b) })
	with := func(handlers ...engine.Handler) engine.Init {
		return func(p *engine.Pipeline) { p.AddLast(handlers...) }
	}
	for name, server := range map[string]engine.Init{
		"echo":          with(echo),
		"offloaded":     with(engine.Offload(nil, func(w *engine.Work, b *bufpool.Buf) error { return w.Write(b) })),
		"behind a lane": with(engine.Offload(nil, func(w *engine.Work, b *bufpool.Buf) error { return w.FireRead(b) }), echo),
		"relayed":       with(engine.OnOpen(func(c *engine.Context) error { relay.Dial(c, "tcp", ":7", nil, nil); return nil })),
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WHORL_SIMULATE", "")
			enginetest.Simulate(t, 1, func(s *enginetest.Simulation) {
				servers, others := s.NewGroup(engine.Config{}), s.NewGroup(engine.Config{})
				_, err := others.Listen("tcp", ":7", with(echo), nil)
				require.NoError(t, err)
				_, err = servers.Listen("tcp", ":80", server, nil)
				require.NoError(t, err)

				written, read := 0, 0
				pump := func(c *engine.Context, _ engine.Writability) (err error) {
					for ; err == nil && written < flood && c.Writable(); written += piece {
						err = c.WriteBytes(noise[:piece])
					}
					if err == nil && written == flood {
						err = c.CloseWrite()
					}
					return err
				}
				others.Dial(context.Background(), "tcp", ":80", with(
					engine.OnOpen(func(c *engine.Context) error {
						c.PauseRead()
						c.Schedule(5*time.Second, c.ResumeRead)
						return pump(c, engine.Writability{})
					}),
					engine.OnEvent(pump),
					engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error { read += b.Len(); return nil }),
				), nil)
				s.Always(func() {
					if now := servers.Stats()[0]; now.QueuedBytes+now.HeldBytes > bound {
						t.Fatalf("the server has %d bytes queued, and holds %d", now.QueuedBytes, now.HeldBytes)
					}
				})
				s.Run()
				require.Equal(t, flood, read)
			})
		})
	}
}
