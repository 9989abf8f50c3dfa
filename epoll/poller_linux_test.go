package epoll_test

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/epoll"
	"github.com/whorl-engine/whorl/internal/ringtest"
)

func newPoller(tb testing.TB) *epoll.Poller {
	tb.Helper()
	p, err := epoll.New()
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, p.Close()) })
	return p
}

// watch adds one of a pair of sockets to p. What is done to the peer shows at once.
func watch(t *testing.T, p *epoll.Poller, token uint64, flags epoll.Flags) (local, peer int) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, unix.Close(fds[0]))
		assert.NoError(t, unix.Close(fds[1]))
	})
	require.NoError(t, p.Add(fds[0], token, flags))
	return fds[0], fds[1]
}

func send(t *testing.T, fd int) {
	t.Helper()
	_, err := unix.Write(fd, []byte{0})
	assert.NoError(t, err)
}

type report = map[uint64]epoll.Flags

// ready returns the flags of each token that is ready now.
func ready(t *testing.T, p *epoll.Poller) report {
	t.Helper()
	events := make([]epoll.Event, 16)
	n, err := p.Wait(events, 0)
	require.NoError(t, err)
	got := report{}
	for _, e := range events[:n] {
		got[e.Token()] = e.Flags()
	}
	require.Len(t, got, n)
	return got
}

func TestEveryTokenSurvivesBesideAWakeUp(t *testing.T) {
	p := newPoller(t)
	want := report{}
	for i, token := range []uint64{0, 1, 1 << 31, 1 << 32, 0x0123456789abcdef, 1 << 63, math.MaxUint64} {
		watch(t, p, token, epoll.Out)
		want[token] = epoll.Out
		if i == 3 {
			p.Wake()
		}
	}
	assert.Equal(t, want, ready(t, p))
}

func TestLevelAndEdge(t *testing.T) {
	p := newPoller(t)
	_, level := watch(t, p, 1, epoll.In)
	_, edge := watch(t, p, 2, epoll.In|epoll.Edge)
	assert.Empty(t, ready(t, p))
	for range 2 {
		send(t, level)
		send(t, edge)
		assert.Equal(t, report{1: epoll.In, 2: epoll.In}, ready(t, p))
		assert.Equal(t, report{1: epoll.In}, ready(t, p))
	}
}

func TestModifyAndRemove(t *testing.T) {
	p := newPoller(t)
	local, _ := watch(t, p, 1, epoll.In)
	assert.ErrorIs(t, p.Add(local, 1, epoll.In), unix.EEXIST)
	require.NoError(t, p.Modify(local, 2, epoll.Out))
	assert.Equal(t, report{2: epoll.Out}, ready(t, p))
	require.NoError(t, p.Remove(local))
	assert.Empty(t, ready(t, p))
	assert.ErrorIs(t, p.Remove(local), unix.ENOENT)
	assert.EqualError(t, p.Add(-1, 1, epoll.In), "epoll: add descriptor -1: bad file descriptor")
}

func TestHangups(t *testing.T) {
	p := newPoller(t)
	_, peer := watch(t, p, 1, epoll.ReadHangup)
	require.NoError(t, unix.Shutdown(peer, unix.SHUT_WR))
	assert.Equal(t, report{1: epoll.ReadHangup}, ready(t, p))
	require.NoError(t, unix.Shutdown(peer, unix.SHUT_RD))
	assert.Equal(t, report{1: epoll.ReadHangup | epoll.Hangup}, ready(t, p))
}

func TestErrorIsReportedUnasked(t *testing.T) {
	p := newPoller(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, p.Add(int(writer.Fd()), 1, 0))
	require.NoError(t, reader.Close())
	assert.Equal(t, report{1: epoll.Error}, ready(t, p))
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

func TestClose(t *testing.T) {
	before := openDescriptors(t)
	p := newPoller(t)
	require.NoError(t, p.Close())
	assert.Equal(t, before, openDescriptors(t))

	p.Wake()
	assert.ErrorIs(t, p.Add(0, 1, epoll.In), os.ErrClosed)
	_, err := p.Wait(make([]epoll.Event, 1), -1)
	assert.ErrorIs(t, err, os.ErrClosed)
}

func TestFailedNewLeaksNothing(t *testing.T) {
	for name, call := range map[string]uint32{
		"eventfd": unix.SYS_EVENTFD2,
		"create":  unix.SYS_EPOLL_CREATE1,
		"add":     unix.SYS_EPOLL_CTL,
	} {
		t.Run(name, func(t *testing.T) {
			before := openDescriptors(t)
			ringtest.RefuseSyscall(t, call, unix.ENOMEM)
			_, err := epoll.New()
			assert.ErrorIs(t, err, unix.ENOMEM)
			assert.ErrorContains(t, err, name)
			assert.Equal(t, before, openDescriptors(t))
		})
	}
}
