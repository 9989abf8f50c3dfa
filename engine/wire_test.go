package engine_test

import (
	"bytes"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
)

// wireNoise is more than the kernel's buffers take. Tests share it, so none may change it.
var wireNoise = sync.OnceValue(func() []byte { return testbed.Noise(32 * miB) })

// narrowWire keeps the kernel from taking more than a few hundred KiB for a peer that is not reading.
func narrowWire(limits engine.Limits) *engine.ListenConfig {
	return &engine.ListenConfig{Limits: limits, Socket: engine.SocketOptions{SendBuffer: 64 * kiB, ReceiveBuffer: 128 * kiB}}
}

var dropInput = engine.OnRead(func(*engine.Context, *bufpool.Buf) error { return nil })

// keepHalfOpen takes InputClosed over, so that it closes nothing.
var keepHalfOpen = engine.OnEvent(func(*engine.Context, engine.InputClosed) error { return nil })

// openStalled returns a connection with size bytes queued, of which the client has read none.
func openStalled(b *testbed.Bed, g *engine.Group, limits engine.Limits, size int, handlers ...engine.Handler) (*net.TCPConn, *engine.Context) {
	conn, c := b.Open(g, narrowWire(limits), handlers...)
	require.NoError(b.T, testbed.On(b.T, c, func() error { return c.WriteBytes(wireNoise()[:size]) }))
	return conn, c
}

func putWire(t testing.TB, conn net.Conn, data []byte) {
	t.Helper()
	_, err := conn.Write(data)
	require.NoError(t, err)
}

func wantWire(t testing.TB, conn io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, min(len(want), 256*kiB))
	for at := 0; at < len(want); at += len(got) {
		got = got[:min(len(got), len(want)-at)]
		_, err := io.ReadFull(conn, got)
		require.NoError(t, err, "after %d of %d bytes", at, len(want))
		require.True(t, bytes.HasPrefix(want[at:], got), "the stream differs after %d bytes", at)
	}
}

func wantWireEOF(t testing.TB, conn io.Reader) {
	t.Helper()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

// wantWireReset returns what came before the reset.
func wantWireReset(t testing.TB, conn io.Reader) []byte {
	t.Helper()
	got, err := io.ReadAll(conn)
	require.ErrorIs(t, err, syscall.ECONNRESET)
	return got
}

func wantWireEcho(t testing.TB, conn net.Conn) {
	t.Helper()
	putWire(t, conn, []byte("ping"))
	wantWire(t, conn, []byte("ping"))
}

func resetWire(t testing.TB, conn *net.TCPConn) {
	t.Helper()
	require.NoError(t, conn.SetLinger(0))
	require.NoError(t, conn.Close())
}

func causeOfClose(t testing.TB, c *engine.Context) error {
	t.Helper()
	_, err := testbed.Outcome(t, c.Channel().Closed())
	return err
}

func stillPending[T any](f *engine.Future[T]) bool {
	select {
	case <-f.Done():
		return false
	default:
		return true
	}
}

// passTurns returns once c's loop has been round a few times, and so has acted on all it knows.
func passTurns(t testing.TB, c *engine.Context) {
	for range 3 {
		ran := make(chan struct{})
		c.Channel().Loop().Schedule(0, func() { close(ran) })
		testbed.Receive(t, ran)
	}
}

// inBackground runs f on a goroutine, and delivers its error.
func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}
