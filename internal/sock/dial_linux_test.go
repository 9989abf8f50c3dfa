package sock_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/sock"
)

func listenTCP(t *testing.T) *net.TCPListener {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	require.NoError(t, l.SetDeadline(time.Now().Add(20*time.Second)))
	return l
}

func TestDialThatIsGivenUpOnceAcceptedIsReset(t *testing.T) {
	l := listenTCP(t)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var peer net.Conn
	acceptAndGiveUp := func(fd uintptr) (err error) {
		_ = unix.Connect(int(fd), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: l.Addr().(*net.TCPAddr).Port})
		peer, err = l.Accept()
		cancel()
		return err
	}
	_, err := sock.Dial(ctx, "tcp", l.Addr().String(), nil, &sock.Options{Control: acceptAndGiveUp})
	require.ErrorIs(t, err, context.Canceled)
	defer peer.Close()
	_, err = peer.Read(make([]byte, 1))
	assert.ErrorIs(t, err, unix.ECONNRESET)
}

func TestDialledSocketLingersAsItsHookSays(t *testing.T) {
	l := listenTCP(t)
	for _, want := range []unix.Linger{{}, {Onoff: 1}, {Onoff: 1, Linger: 7}} {
		s, err := sock.Dial(context.Background(), "tcp", l.Addr().String(), nil, &sock.Options{Control: func(fd uintptr) error {
			return unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &want)
		}})
		require.NoError(t, err)
		require.NoError(t, s.Detach())
		got, err := unix.GetsockoptLinger(s.FD, unix.SOL_SOCKET, unix.SO_LINGER)
		s.Close()
		require.NoError(t, err)
		assert.Equal(t, want, *got)
	}
}
