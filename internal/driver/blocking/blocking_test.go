package blocking_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/blocking"
	"github.com/whorl-engine/whorl/internal/driver/drivertest"
	"github.com/whorl-engine/whorl/internal/sock"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Subject{
		New:        func() (driver.Driver, error) { return blocking.New(), nil },
		Transports: []drivertest.Transport{drivertest.TCP, drivertest.Unix},
		Overshoot:  64 << 10,
	})
}

// adopted is one end of a connection that is not the kernel's.
type adopted struct {
	*testing.T
	driver.Driver
	id driver.ID
}

func adopt(t *testing.T, c net.Conn) adopted {
	d := blocking.New()
	id, err := d.Attach(sock.FromConn(c))
	require.NoError(t, err)
	a := adopted{t, d, id}
	t.Cleanup(func() {
		d.Close(id, true)
		a.want(driver.Closed)
	})
	return a
}

func (a adopted) want(kind driver.EventKind) *driver.Event {
	e := a.Next()
	for ; e == nil; e = a.Next() {
		require.NoError(a, a.Poll(driver.Forever))
	}
	require.Equal(a, kind, e.Kind, "%+v", *e)
	return e
}

func (a adopted) write(p []byte) { a.Send(a.id, &driver.Payload{Pieces: [][]byte{p}, Length: len(p)}) }

func TestAdoptedConnection(t *testing.T) {
	c, peer := net.Pipe()
	require.NoError(t, c.SetDeadline(time.Unix(1, 0)))
	a := adopt(t, c)
	go func() {
		_, _ = io.CopyN(peer, peer, 5)
		_ = peer.Close()
	}()
	a.write([]byte("hello"))
	assert.Equal(t, 5, a.want(driver.Sent).N)
	a.Receive(a.id, driver.On)
	assert.Equal(t, "hello", a.want(driver.Received).Buf.String())
	a.want(driver.EOF)
	a.CloseWrite(a.id)
	assert.Zero(t, a.Unacknowledged(a.id))
	assert.ErrorIs(t, a.Control(a.id, nil), errors.ErrUnsupported)
}

func TestLongWriteReportsProgress(t *testing.T) {
	c, peer := net.Pipe()
	a := adopt(t, c)
	go func() { _, _ = io.CopyN(io.Discard, peer, 100_000) }()
	a.write(make([]byte, 1<<20))
	assert.Positive(t, a.want(driver.Sent).N)
}

type unwritable struct{ net.Conn }

func (unwritable) Write([]byte) (int, error) { return 0, assert.AnError }

func TestWriteFailsWhileTheReadHangs(t *testing.T) {
	c, _ := net.Pipe()
	a := adopt(t, unwritable{c})
	a.Receive(a.id, driver.On)
	a.write([]byte("x"))
	assert.ErrorIs(t, a.want(driver.Failed).Err, assert.AnError)
}
