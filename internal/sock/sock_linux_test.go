package sock_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/sock"
)

// listen returns a listener that is a bare descriptor.
func listen(t *testing.T, network, address string, o *sock.Options, share sock.Sharing) sock.Socket {
	l, err := sock.Listen(network, address, o, share)
	require.NoError(t, err)
	require.NoError(t, l.Detach())
	t.Cleanup(l.Close)
	return l
}

// connect returns both ends of a connection as bare descriptors.
func connect(t *testing.T, l sock.Socket, address string, o *sock.Options) (dialled, accepted sock.Socket) {
	dialled, err := sock.Dial(t.Context(), l.Names.Local.Network(), address, nil, o)
	require.NoError(t, err)
	require.NoError(t, dialled.Detach())
	t.Cleanup(dialled.Close)
	await(l.FD, unix.POLLIN)
	accepted, err = sock.NewAcceptor(l).Accept()
	require.NoError(t, err)
	t.Cleanup(accepted.Close)
	return dialled, accepted
}

func await(fd int, events int16) {
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 10_000)
	}
}

type settings struct{ noDelay, keepAlive, idle, interval, probes int }

func option(t *testing.T, fd, level, name int) int {
	value, err := unix.GetsockoptInt(fd, level, name)
	require.NoError(t, err)
	return value
}

func settingsOf(t *testing.T, fd int) settings {
	s := settings{noDelay: option(t, fd, unix.IPPROTO_TCP, unix.TCP_NODELAY), keepAlive: option(t, fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)}
	if s.keepAlive != 0 {
		s.idle = option(t, fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE)
		s.interval = option(t, fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL)
		s.probes = option(t, fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT)
	}
	return s
}

func TestOptionsHoldHoweverASocketIsMade(t *testing.T) {
	setIdle := func(fd uintptr) error { return unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 77) }
	for name, c := range map[string]struct {
		options sock.Options
		want    settings
	}{
		"default": {want: settings{1, 1, 15, 15, 9}},
		"off":     {options: sock.Options{Nagle: true, KeepAlive: net.KeepAliveConfig{Idle: -1}}},
		"chosen": {
			sock.Options{KeepAlive: net.KeepAliveConfig{Enable: true, Idle: 1500 * time.Millisecond, Count: 3}, SendBuffer: 20_000},
			settings{1, 1, 2, 15, 3},
		},
		"hook":           {sock.Options{Control: setIdle}, settings{1, 1, 77, 15, 9}},
		"hook and Nagle": {sock.Options{Control: setIdle, Nagle: true}, settings{0, 1, 77, 15, 9}},
	} {
		t.Run(name, func(t *testing.T) {
			l := listen(t, "tcp", "127.0.0.1:0", &c.options, sock.Sharing{})
			address := l.Names.Local.String()
			dialled, accepted := connect(t, l, address, &c.options)
			started, err := sock.StartConnect(netip.MustParseAddrPort(address), &c.options)
			require.NoError(t, err)
			defer started.Close()
			for how, s := range map[string]sock.Socket{"dialled": dialled, "accepted": accepted, "started": started} {
				assert.Equal(t, c.want, settingsOf(t, s.FD), how)
				if size := c.options.SendBuffer; size > 0 {
					assert.Equal(t, 2*size, option(t, s.FD, unix.SOL_SOCKET, unix.SO_SNDBUF), how)
				}
			}
		})
	}
}

func TestUnixConnectionsGetTheListenersBufferSize(t *testing.T) {
	l := listen(t, "unix", filepath.Join(t.TempDir(), "s"), &sock.Options{SendBuffer: 20_000}, sock.Sharing{})
	_, accepted := connect(t, l, l.Names.Local.String(), new(sock.Options))
	assert.Equal(t, 2*20_000, option(t, accepted.FD, unix.SOL_SOCKET, unix.SO_SNDBUF))
}

func TestControlHookCanRefuse(t *testing.T) {
	address := listen(t, "tcp", "127.0.0.1:0", new(sock.Options), sock.Sharing{}).Names.Local.String()
	o := &sock.Options{Control: func(uintptr) error { return assert.AnError }}
	_, err := sock.Listen("tcp", "127.0.0.1:0", o, sock.Sharing{})
	assert.ErrorIs(t, err, assert.AnError)
	_, err = sock.Dial(t.Context(), "tcp", address, nil, o)
	assert.ErrorIs(t, err, assert.AnError)
	_, err = sock.StartConnect(netip.MustParseAddrPort(address), o)
	assert.ErrorIs(t, err, assert.AnError)
}

func TestPortIsSharedOnlyOnRequest(t *testing.T) {
	o, share := new(sock.Options), sock.Sharing{ReusePort: true, CPU: -1}
	address := listen(t, "tcp", "127.0.0.1:0", o, share).Names.Local.String()
	listen(t, "tcp", address, o, share)
	_, err := sock.Listen("tcp", address, o, sock.Sharing{})
	assert.ErrorIs(t, err, unix.EADDRINUSE)
}

func TestWildcardListenerNamesTheAddressThatWasDialled(t *testing.T) {
	l := listen(t, "tcp", ":0", new(sock.Options), sock.Sharing{})
	_, port, err := net.SplitHostPort(l.Names.Local.String())
	require.NoError(t, err)
	dialled, accepted := connect(t, l, "127.0.0.1:"+port, new(sock.Options))
	assert.Equal(t, "127.0.0.1:"+port, accepted.Names.Local.String())
	assert.Equal(t, dialled.Names.Local.String(), accepted.Peer.String())
}

func TestOnlyAStaleSocketFileIsReplaced(t *testing.T) {
	o, dir := new(sock.Options), t.TempDir()
	path, file := filepath.Join(dir, "s"), filepath.Join(dir, "f")
	stale, err := sock.Listen("unix", path, o, sock.Sharing{})
	require.NoError(t, err)
	stale.Close()
	require.FileExists(t, path)
	listen(t, "unix", path, o, sock.Sharing{})
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, taken := range []string{path, file} {
		_, err = sock.Listen("unix", taken, o, sock.Sharing{})
		assert.ErrorIs(t, err, unix.EADDRINUSE)
	}
}

func TestPeerCredentials(t *testing.T) {
	o := new(sock.Options)
	l := listen(t, "unix", filepath.Join(t.TempDir(), "s"), o, sock.Sharing{})
	_, accepted := connect(t, l, l.Names.Local.String(), o)
	got, err := sock.PeerCredentials(uintptr(accepted.FD))
	require.NoError(t, err)
	assert.Equal(t, sock.Credentials{PID: os.Getpid(), UID: os.Geteuid(), GID: os.Getegid()}, got)
	_, err = sock.PeerCredentials(uintptr(listen(t, "tcp", "127.0.0.1:0", o, sock.Sharing{}).FD))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestRawAddr(t *testing.T) {
	for _, c := range []struct {
		in, out string
		ipv6    bool
	}{
		{"127.0.0.1:258", "127.0.0.1:258", false},
		{"127.0.0.1:258", "127.0.0.1:258", true},
		{"[::ffff:127.0.0.1]:1", "127.0.0.1:1", false},
		{"[::1]:65535", "[::1]:65535", true},
		{"[fe80::1%lo]:1", "[fe80::1%1]:1", true},
		{"[::1]:1", "", false},
		{"[fe80::1%missing]:1", "", true},
	} {
		var raw sock.RawAddr
		if _, err := raw.Set(netip.MustParseAddrPort(c.in), c.ipv6); c.out == "" {
			assert.Error(t, err, c.in)
		} else if assert.NoError(t, err, c.in) {
			assert.Equal(t, c.out, raw.AddrPort().String())
		}
	}
}
