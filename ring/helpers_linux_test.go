package ring_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/ring"
)

// patience bounds a wait for something that is certain to happen.
const patience = 10 * time.Second

// newRing locks the test's goroutine and returns a ring that closes with the test.
func newRing(tb testing.TB, config ring.Config) *ring.Ring {
	tb.Helper()
	ringtest.Require(tb)
	runtime.LockOSThread()
	tb.Cleanup(runtime.UnlockOSThread)
	r, err := ring.New(config)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, r.Close()) })
	return r
}

// await returns the next n completions.
func await(tb testing.TB, r *ring.Ring, n int) []ring.CQE {
	tb.Helper()
	var got []ring.CQE
	for deadline := time.Now().Add(patience); len(got) < n; {
		require.True(tb, time.Now().Before(deadline), "%d of %d completions arrived", len(got), n)
		require.NoError(tb, r.Wait(patience))
		batch := r.Completions()
		batch = batch[:min(len(batch), n-len(got))]
		got = append(got, batch...)
		r.Advance(len(batch))
	}
	return got
}

func awaitOne(tb testing.TB, r *ring.Ring) *ring.CQE {
	tb.Helper()
	return &await(tb, r, 1)[0]
}

// wantResults waits for one completion for each user data in want, in any order.
func wantResults(tb testing.TB, r *ring.Ring, want map[uint64]int32) {
	tb.Helper()
	got := make(map[uint64]int32)
	for _, c := range await(tb, r, len(want)) {
		got[c.UserData] = c.Res
	}
	require.Equal(tb, want, got)
}

// wantQuiet submits what is queued and checks that nothing completes.
func wantQuiet(tb testing.TB, r *ring.Ring) {
	tb.Helper()
	require.NoError(tb, r.Collect(1))
	require.Empty(tb, r.Completions())
}

func failure(errno unix.Errno) int32 { return -int32(errno) }

func closeLater(tb testing.TB, fd int) int {
	tb.Cleanup(func() { require.NoError(tb, unix.Close(fd)) })
	return fd
}

func tcpSocket(tb testing.TB) int {
	tb.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(tb, err)
	return closeLater(tb, fd)
}

// bind returns a socket that has a loopback port but does not listen yet.
func bind(tb testing.TB) (int, *unix.SockaddrInet4) {
	tb.Helper()
	fd := tcpSocket(tb)
	require.NoError(tb, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	addr, err := unix.Getsockname(fd)
	require.NoError(tb, err)
	return fd, addr.(*unix.SockaddrInet4)
}

func listen(tb testing.TB) (int, *unix.SockaddrInet4) {
	tb.Helper()
	fd, addr := bind(tb)
	require.NoError(tb, unix.Listen(fd, 16))
	return fd, addr
}

func dial(tb testing.TB, addr unix.Sockaddr) int {
	tb.Helper()
	fd := tcpSocket(tb)
	require.NoError(tb, unix.Connect(fd, addr))
	return fd
}

// tcpPair returns both ends of a loopback connection.
func tcpPair(tb testing.TB) (local, peer int) {
	tb.Helper()
	listener, addr := listen(tb)
	peer = dial(tb, addr)
	local, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	require.NoError(tb, err)
	return closeLater(tb, local), peer
}

// unixPair returns connected sockets, on which a write has arrived by the time it returns. The
// caller closes local.
func unixPair(tb testing.TB) (local, peer int) {
	tb.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(tb, err)
	return fds[0], closeLater(tb, fds[1])
}

func write(tb testing.TB, fd int, text string) {
	tb.Helper()
	n, err := unix.Write(fd, []byte(text))
	require.NoError(tb, err)
	require.Len(tb, text, n)
}

func read(tb testing.TB, fd int) string {
	tb.Helper()
	buf := make([]byte, 256)
	n, err := unix.Read(fd, buf)
	require.NoError(tb, err)
	return string(buf[:n])
}

// wantEOF checks that the other end of a Unix socket has been released already.
func wantEOF(tb testing.TB, fd int) {
	tb.Helper()
	n, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_DONTWAIT)
	require.NoError(tb, err)
	require.Zero(tb, n)
}

// pool is a buffer ring together with the memory that it lends.
type pool struct {
	*ring.BufferRing
	buffers [][]byte
}

// newPool returns a full pool, whose memory stays referenced until the test ends.
func newPool(tb testing.TB, r *ring.Ring, count, size int) *pool {
	tb.Helper()
	buffers, err := r.NewBufferRing(7, count)
	require.NoError(tb, err)
	p := &pool{BufferRing: buffers}
	tb.Cleanup(func() { require.NoError(tb, p.Close()) })
	for id := range count {
		p.buffers = append(p.buffers, make([]byte, size))
		p.Add(p.buffers[id], uint16(id))
	}
	p.Publish()
	return p
}

// take returns the data of a receive and recycles its buffer.
func (p *pool) take(tb testing.TB, c *ring.CQE) string {
	tb.Helper()
	require.NoError(tb, c.Err())
	id, ok := c.BufferID()
	require.True(tb, ok)
	data := string(p.buffers[id][:c.Res])
	p.Add(p.buffers[id], id)
	p.Publish()
	return data
}
