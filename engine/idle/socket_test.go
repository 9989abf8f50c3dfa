package idle_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/idle"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// The download is too slow to make room for another send within the limit, so only the peer's
// acknowledgements show that it moves.
func TestASlowDownloadIsNotIdleAndAStalledOneIs(t *testing.T) {
	const limit, size, piece = 300 * time.Millisecond, 8 << 20, 16 << 10
	content := make([]byte, size)
	path := filepath.Join(t.TempDir(), "content")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()

	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		causes := make(chan error, 4)
		var slow []net.Conn
		for _, body := range []any{content, &engine.FileRegion{File: file, Length: size}} {
			server := bed.Listen(g, func(p *engine.Pipeline) {
				p.AddLast(idle.Timeout(limit),
					engine.OnOpen(func(c *engine.Context) error {
						err := c.Write(body)
						assert.Len(t, p.Names(), 3, "a file needs no handler to read it")
						return err
					}),
					engine.OnClose(func(_ *engine.Context, cause error) { causes <- cause }))
			}, nil)
			bed.Dial(server)
			slow = append(slow, bed.Dial(server))
		}

		pace := time.NewTicker(limit / 30)
		defer pace.Stop()
		const pieces = 100
		for range pieces {
			<-pace.C
			for _, conn := range slow {
				_, err := io.CopyN(io.Discard, conn, piece)
				require.NoError(t, err)
			}
		}
		for _, conn := range slow {
			_, err := io.CopyN(io.Discard, conn, size-pieces*piece)
			require.NoError(t, err)
		}
		assert.GreaterOrEqual(t, len(causes), 2, "the stalled clients are gone by now")
		assert.ErrorIs(t, testbed.Receive(t, causes), idle.ErrTimeout)
		assert.ErrorIs(t, testbed.Receive(t, causes), idle.ErrTimeout)
	})
}

func TestASlowCallbackDoesNotMakeAnEventEarly(t *testing.T) {
	const limit = 40 * time.Millisecond
	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		waited := make(chan time.Duration, 1)
		var written time.Time
		server := bed.Listen(g, testbed.Handlers(engine.OnRead(func(*engine.Context, any) error { return nil })), nil)
		bed.Connect(g, server, testbed.Handlers(idle.Watch(idle.Write, limit),
			engine.OnOpen(func(c *engine.Context) error {
				time.Sleep(2 * limit)
				written = time.Now()
				return c.Write("a")
			}),
			engine.OnEvent(func(c *engine.Context, _ idle.Event) error {
				waited <- time.Since(written)
				return c.Close()
			})))
		assert.GreaterOrEqual(t, testbed.Receive(t, waited), limit)
	})
}
