package engine_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/sock"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func tcpDefaults(t *testing.T, control func(func(uintptr) error) error) map[string]int {
	values := map[string]int{}
	assert.NoError(t, control(func(fd uintptr) (err error) {
		for name, option := range map[string][2]int{
			"no delay":   {unix.IPPROTO_TCP, unix.TCP_NODELAY},
			"keep-alive": {unix.SOL_SOCKET, unix.SO_KEEPALIVE},
			"idle":       {unix.IPPROTO_TCP, unix.TCP_KEEPIDLE},
			"interval":   {unix.IPPROTO_TCP, unix.TCP_KEEPINTVL},
			"count":      {unix.IPPROTO_TCP, unix.TCP_KEEPCNT},
		} {
			if values[name], err = unix.GetsockoptInt(int(fd), option[0], option[1]); err != nil {
				break
			}
		}
		return err
	}))
	return values
}

func TestNoDelayAndKeepAliveAreAsPackageNetSetsThem(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		found := make(chan map[string]int, 3)
		inspect := testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			found <- tcpDefaults(t, c.Control)
			return nil
		}))
		g := b.Group(engine.Config{})
		listener := b.Listen(g, inspect, nil)
		conn := b.Dial(listener).(*net.TCPConn)
		want := tcpDefaults(t, func(f func(uintptr) error) error { return sock.Control(conn, f) })
		require.Equal(t, []int{1, 1}, []int{want["no delay"], want["keep-alive"]})
		b.Connect(g, listener, inspect)
		for range cap(found) {
			assert.Equal(t, want, testbed.Receive(t, found))
		}
	})
}
