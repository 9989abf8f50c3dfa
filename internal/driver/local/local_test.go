package local_test

import (
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/drivertest"
	"github.com/whorl-engine/whorl/internal/driver/local"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A sleeper polls the driver only when notified, as a loop does.
type sleeper struct {
	driver.Driver
	notified chan struct{}
}

func newSleeper(t *testing.T) *sleeper {
	s := &sleeper{notified: make(chan struct{}, 1)}
	s.Driver = local.New(func() {
		select {
		case s.notified <- struct{}{}:
		default:
			t.Error("notified twice between two Polls")
		}
	})
	return s
}

func (s *sleeper) Poll(timeout time.Duration) error {
	var expired <-chan time.Time
	if timeout >= 0 && len(s.notified) == 0 {
		expired = time.After(timeout)
	}
	select {
	case <-s.notified:
		return s.Driver.Poll(0)
	case <-expired:
		return nil
	}
}

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Subject{
		New: func() (driver.Driver, error) { return newSleeper(t), nil },
		Transports: []drivertest.Transport{{
			Network: local.Network,
			Listen:  func(*testing.T, *sock.Options) (sock.Socket, error) { return local.Listen("") },
			Dial:    func(name string, _ *sock.Options) (sock.Socket, error) { return local.Dial(name) },
		}},
		SendsAtOnce: true,
	})
}

func TestNameIsTakenUntilClosed(t *testing.T) {
	for range 2 {
		l, err := local.Listen(t.Name())
		require.NoError(t, err)
		_, err = local.Listen(t.Name())
		assert.ErrorIs(t, err, syscall.EADDRINUSE)
		l.Close()
	}
}

func TestFullBacklogRefuses(t *testing.T) {
	l, err := local.Listen(t.Name())
	require.NoError(t, err)
	defer l.Close()
	for range 4096 {
		c, err := local.Dial(t.Name())
		require.NoError(t, err)
		c.Close()
	}
	_, err = local.Dial(t.Name())
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func (s *sleeper) await() *driver.Event {
	for {
		if e := s.Next(); e != nil {
			return e
		}
		_ = s.Poll(driver.Forever)
	}
}

// connect returns a connection from one loop to another, with the second receiving.
func connect(t *testing.T, from, to *sleeper) (client, server driver.ID) {
	attach := func(d driver.Driver, s sock.Socket) driver.ID {
		id, err := d.Attach(s)
		require.NoError(t, err)
		return id
	}
	l, err := local.Listen("")
	require.NoError(t, err)
	c, err := local.Dial(l.Names.Local.String())
	require.NoError(t, err)
	listener := attach(to, l)
	to.Receive(listener, driver.On)
	client, server = attach(from, c), attach(to, *to.await().Socket)
	to.Close(listener, false)
	require.Equal(t, driver.Closed, to.await().Kind)
	to.Receive(server, driver.On)
	return client, server
}

func TestBetweenLoops(t *testing.T) {
	from, to := newSleeper(t), newSleeper(t)
	client, server := connect(t, from, to)
	data := make([]byte, 8<<20)
	for i := range data {
		data[i] = byte(i % 251)
	}
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() {
		for rest, size := data, 1; len(rest) > 0; size = size*7%400_009 + 1 {
			piece := rest[:min(size, len(rest))]
			from.Send(client, &driver.Payload{Pieces: [][]byte{piece}, Length: len(piece)})
			rest = rest[from.await().N:]
		}
		from.Close(client, false)
	})
	var got []byte
	e := to.await()
	for ; e.Kind == driver.Received; e = to.await() {
		got = append(got, e.Buf.Bytes()...)
	}
	assert.Equal(t, driver.EOF, e.Kind)
	assert.True(t, string(data) == string(got))
	to.Close(server, false)
}

func TestMessagesAllocateNothing(t *testing.T) {
	if build.Debug || build.Race {
		t.Skip("pools allocate in this build")
	}
	d := newSleeper(t)
	client, _ := connect(t, d, d)
	for _, size := range []int{64, 64 << 10} {
		p := &driver.Payload{Pieces: [][]byte{make([]byte, size)}, Length: size}
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			d.Send(client, p)
			d.await() // Sent
			d.await() // Received
		}))
	}
}
