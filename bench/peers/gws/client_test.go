package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/lxzan/gws"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/websocket"
	"github.com/whorl-engine/whorl/engine"
)

// A caller is one connection's share of the round trips.
type caller struct {
	gws.BuiltinEventHandler
	b       *testing.B
	payload []byte
	left    int
	done    *sync.WaitGroup
	message websocket.Message
}

// answered reports whether to send again.
func (c *caller) answered(reply []byte) bool {
	if !bytes.Equal(reply, c.payload) {
		c.b.Error("wrong bytes")
	}
	if c.left--; c.left == 0 {
		c.done.Done()
	}
	return c.left > 0
}

func (c *caller) OnMessage(conn *gws.Conn, m *gws.Message) {
	again := c.answered(m.Bytes())
	if m.Close(); again {
		if err := conn.WriteMessage(gws.OpcodeText, c.payload); err != nil {
			c.b.Error(err)
		}
	}
}

func (c *caller) OnRead(ctx *engine.Context, msg any) error {
	if c.answered(msg.(*websocket.Message).Bytes()) {
		return ctx.Write(c.message.SetText(c.payload))
	}
	return nil
}

// A dialer connects a caller, and returns what sends its first message.
type dialer func(c *caller) (begin func() error)

func whorlDialer(b *testing.B, url string) dialer {
	group, err := engine.NewGroup(engine.Config{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, group.Shutdown(context.Background())) })
	return func(c *caller) func() error {
		ch, err := websocket.Dial(b.Context(), group.Next(), url, func(p *engine.Pipeline) { p.AddLast(c) }, nil).Wait(b.Context())
		require.NoError(b, err)
		return func() error { return ch.Write(websocket.Text(string(c.payload))) }
	}
}

func gwsDialer(b *testing.B, url string) dialer {
	return func(c *caller) func() error {
		conn, _, err := gws.NewClient(c, &gws.ClientOption{Addr: url, CheckUtf8Enabled: true})
		require.NoError(b, err)
		b.Cleanup(func() { _ = conn.WriteClose(1000, nil) })
		go conn.ReadLoop()
		return func() error { return conn.WriteMessage(gws.OpcodeText, c.payload) }
	}
}

// startWeb runs examples/web on CPU 0, and returns the URL of its echo.
func startWeb(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "web")
	output, err := exec.Command("go", "-C", "../../..", "build", "-o", path, "./examples/web").CombinedOutput()
	require.NoError(b, err, "%s", output)
	cmd := exec.CommandContext(b.Context(), "taskset", "-c", "0", path, "-addr", "127.0.0.1:0")
	ready, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	var address string
	_, err = fmt.Fscanf(ready, "listening on %s", &address)
	require.NoError(b, err)
	return "ws://" + address + "/ws"
}

func cpuUsed(b *testing.B) int64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkClient compares the clients' CPU time for a round trip. Run it under taskset -c 1.
func BenchmarkClient(b *testing.B) {
	url := startWeb(b)
	for _, work := range []struct{ conns, size int }{{256, 64}, {32, 64 << 10}} {
		for name, newDialer := range map[string]func(*testing.B, string) dialer{"whorl": whorlDialer, "gws": gwsDialer} {
			b.Run(fmt.Sprintf("size=%d/client=%s", work.size, name), func(b *testing.B) {
				dial, each := newDialer(b, url), b.N/work.conns+1
				var done sync.WaitGroup
				var begins []func() error
				for range work.conns {
					done.Add(1)
					begins = append(begins, dial(&caller{b: b, payload: bytes.Repeat([]byte{'x'}, work.size), left: each, done: &done}))
				}
				before := cpuUsed(b)
				b.ResetTimer()
				for _, begin := range begins {
					require.NoError(b, begin())
				}
				done.Wait()
				b.ReportMetric(float64(cpuUsed(b)-before)/float64(each*work.conns), "cpu-ns/op")
			})
		}
	}
}
