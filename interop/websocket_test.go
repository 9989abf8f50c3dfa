package interop

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	gorilla "github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/websocket"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

type socketMessage struct {
	text    bool
	payload string
}

// socketMessages has each form of length. Gorilla cuts what passes its buffer into fragments.
var socketMessages = []socketMessage{
	{true, ""}, {true, "κόσμε"}, {false, string(testbed.Noise(126))},
	{true, strings.Repeat("κόσμε ", 20_000)}, {false, string(testbed.Noise(300_000))},
}

func dialGorilla(t *testing.T, address string, compress bool) *gorilla.Conn {
	t.Helper()
	conn, answer, err := (&gorilla.Dialer{EnableCompression: compress}).Dial("ws://"+address+"/ws", nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.Equal(t, compress, answer.Header.Get("Sec-WebSocket-Extensions") != "")
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(testbed.Patience)))
	return conn
}

func (m socketMessage) sendOn(t *testing.T, conn *gorilla.Conn) {
	kind := gorilla.BinaryMessage
	if m.text {
		kind = gorilla.TextMessage
	}
	require.NoError(t, conn.WriteMessage(kind, []byte(m.payload)))
}

func (m socketMessage) wantOn(t *testing.T, conn *gorilla.Conn) {
	t.Helper()
	kind, payload, err := conn.ReadMessage()
	require.NoError(t, err)
	require.True(t, m == socketMessage{kind == gorilla.TextMessage, string(payload)}, "got %.60q", payload)
}

func wantCloseCode(t *testing.T, conn *gorilla.Conn, code int) {
	t.Helper()
	_, _, err := conn.ReadMessage()
	assert.True(t, gorilla.IsCloseError(err, code), "%v", err)
}

func TestWebSocketGorillaClient(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		server := startExample(t, "web", backend)
		for _, compress := range []bool{false, true} {
			conn := dialGorilla(t, server.Addr, compress)
			var pong string
			conn.SetPongHandler(func(data string) error { pong = data; return nil })
			require.NoError(t, conn.WriteMessage(gorilla.PingMessage, []byte("there?")))
			largest := socketMessage{false, strings.Repeat("0123456789abcdef", 1<<20)}
			for _, m := range append(socketMessages, largest) {
				m.sendOn(t, conn)
				m.wantOn(t, conn)
			}
			assert.Equal(t, "there?", pong)
			require.NoError(t, conn.WriteMessage(gorilla.CloseMessage, gorilla.FormatCloseMessage(4000, "done")))
			wantCloseCode(t, conn, 4000)

			conn = dialGorilla(t, server.Addr, compress)
			socketMessage{false, largest.payload + "!"}.sendOn(t, conn)
			wantCloseCode(t, conn, gorilla.CloseMessageTooBig)
		}
		silent := dialGorilla(t, server.Addr, false)
		require.NoError(t, server.Stop())
		wantCloseCode(t, silent, gorilla.CloseGoingAway)
	})
}

// gorillaEcho reports how each connection ended.
func gorillaEcho(ends chan<- error) http.HandlerFunc {
	upgrader := gorilla.Upgrader{EnableCompression: true, Subprotocols: []string{"echo"}}
	return func(w http.ResponseWriter, r *http.Request) {
		conn, err := upgrader.Upgrade(w, r, nil)
		if err == nil {
			defer conn.Close()
		}
		for err == nil {
			var kind int
			var payload []byte
			if kind, payload, err = conn.ReadMessage(); err == nil {
				err = conn.WriteMessage(kind, payload)
			}
		}
		ends <- err
	}
}

func TestWebSocketGorillaServer(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		ends, certificate := make(chan error, 1), testcert.New()
		plain, secure := httptest.NewServer(gorillaEcho(ends)), httptest.NewUnstartedServer(gorillaEcho(ends))
		defer plain.Close()
		secure.TLS = certificate.Server()
		secure.StartTLS()
		defer secure.Close()

		group := bed.Group(engine.Config{})
		for _, server := range []*httptest.Server{plain, secure} {
			for _, compress := range []bool{false, true} {
				heard, ended := make(chan socketMessage, 1), make(chan websocket.Ended, 1)
				ch := testbed.Await(t, websocket.Dial(t.Context(), group.Next(), "ws"+strings.TrimPrefix(server.URL, "http"), testbed.Handlers(
					engine.OnOpen(func(c *engine.Context) error {
						return c.Write(websocket.Ping{Data: websocket.Subprotocol(c.Channel())})
					}),
					engine.OnEvent(func(_ *engine.Context, p websocket.Pong) error { heard <- socketMessage{payload: p.Data}; return nil }),
					engine.OnEvent(func(_ *engine.Context, e websocket.Ended) error { ended <- e; return nil }),
					engine.OnRead(func(_ *engine.Context, m *websocket.Message) error {
						heard <- socketMessage{m.IsText(), m.String()}
						return nil
					}),
				), &websocket.DialConfig{
					Config: websocket.Config{Compression: compress, Subprotocols: []string{"other", "echo"}}, TLS: certificate.Client(),
				}))
				assert.Equal(t, "echo", testbed.Receive(t, heard).payload)
				for _, m := range socketMessages {
					out := websocket.Binary([]byte(m.payload))
					if m.text {
						out = websocket.Text(m.payload)
					}
					require.NoError(t, ch.Write(out))
					assert.True(t, m == testbed.Receive(t, heard))
				}
				require.NoError(t, ch.Write(websocket.Close{Code: 4000, Reason: "done"}))
				assert.Equal(t, &gorilla.CloseError{Code: 4000, Text: "done"}, testbed.Receive(t, ends))
				assert.Equal(t, websocket.Ended{Code: 4000}, testbed.Receive(t, ended))
				// Under TLS the server has gone by now, and may answer our close_notify with a reset.
				if _, err := testbed.Outcome(t, ch.Closed()); server == plain {
					assert.NoError(t, err)
				}
			}
		}
		assert.Empty(t, bed.Log.String())
	})
}
