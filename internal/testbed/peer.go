package testbed

import (
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
)

// Open makes one TCP connection to handlers on g. It returns the client's end, and on the server's
// a place behind those handlers.
func (b *Bed) Open(g *engine.Group, config *engine.ListenConfig, handlers ...engine.Handler) (*net.TCPConn, *engine.Context) {
	opened := make(chan *engine.Context, 1)
	listener := b.Listen(g, func(p *engine.Pipeline) {
		p.AddLast(handlers...)
		p.AddLast(engine.OnOpen(func(c *engine.Context) error {
			opened <- c
			return nil
		}))
	}, config)
	conn := b.Dial(listener).(*net.TCPConn)
	c := Receive(b.T, opened)
	Await(b.T, listener.Close())
	return conn, c
}

// On runs f on c's loop, as one callback, and returns its result.
func On[T any](t testing.TB, c *engine.Context, f func() T) T {
	t.Helper()
	return Await(t, engine.Submit(c.Channel().Loop(), func() (T, error) { return f(), nil }))
}

// Do is [On] for a function without a result.
func Do(t testing.TB, c *engine.Context, f func()) {
	t.Helper()
	On(t, c, func() struct{} { f(); return struct{}{} })
}

// Until waits for a condition that no event announces.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(start), Patience, "waiting until %s", what)
	}
}

// Noise returns the first size bytes of one fixed sequence without a pattern.
func Noise(size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}

// Flood writes data until the peer holds it back, which it must do, and returns how much has gone.
func Flood(t testing.TB, conn net.Conn, data []byte) (sent int) {
	t.Helper()
	for n := -1; n != 0; sent += n {
		require.NoError(t, conn.SetWriteDeadline(time.Now().Add(25*time.Millisecond)))
		var err error
		n, err = conn.Write(data[sent:])
		require.ErrorIs(t, err, os.ErrDeadlineExceeded, "the peer took all %d bytes", len(data))
	}
	require.NoError(t, conn.SetWriteDeadline(time.Now().Add(Patience)))
	return sent
}
