package load_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/lxzan/gws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bench/internal/load"
)

// answerer replies to each message with its payload and the given opcode.
type answerer struct {
	gws.BuiltinEventHandler
	opcode gws.Opcode
}

func (a answerer) OnMessage(conn *gws.Conn, m *gws.Message) {
	_ = conn.WriteMessage(a.opcode, m.Bytes())
}

func serveWebSocket(t *testing.T, opcode gws.Opcode) string {
	upgrader := gws.NewUpgrader(answerer{opcode: opcode}, &gws.ServerOption{CheckUtf8Enabled: true})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := upgrader.Upgrade(w, r); err == nil {
			conn.ReadLoop()
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestWebSocketCountsEachFrame(t *testing.T) {
	addr := serveWebSocket(t, gws.OpcodeText)
	for _, size := range []int{64, 126, 65536} {
		g, err := load.Dial(t.Context(), addr, load.Spec{Protocol: load.WebSocket{}, Conns: 3, Depth: 4, Size: size})
		require.NoError(t, err)
		stats, err := g.Run(t.Context(), 0)
		g.Close()
		require.NoError(t, err)
		assert.EqualValues(t, 3*4, stats.Latency.TotalCount())
	}
}

func TestWebSocketCatchesAWrongServer(t *testing.T) {
	spec := load.Spec{Protocol: load.WebSocket{}, Conns: 2, Size: 64}
	_, err := load.Dial(t.Context(), serveWebSocket(t, gws.OpcodeBinary), spec)
	assert.ErrorIs(t, err, load.ErrWrongBytes)

	spec.Broadcast, spec.Timeout = true, 300*time.Millisecond
	_, err = load.Dial(t.Context(), serveWebSocket(t, gws.OpcodeText), spec)
	assert.Error(t, err, "an echo is no broadcast")
}
