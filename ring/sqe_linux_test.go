package ring_test

import (
	"encoding/binary"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/eventfd"
	"github.com/whorl-engine/whorl/ring"
)

func TestAcceptMultishot(t *testing.T) {
	r := newRing(t, ring.Config{})
	listener, addr := listen(t)
	r.Next(1).AcceptMultishot(listener, unix.SOCK_CLOEXEC)
	for range 3 {
		peer := dial(t, addr)
		c := awaitOne(t, r)
		require.NoError(t, c.Err())
		assert.True(t, c.More())
		accepted := closeLater(t, int(c.Res))
		flags, err := unix.FcntlInt(uintptr(accepted), unix.F_GETFD, 0)
		require.NoError(t, err)
		assert.Equal(t, unix.FD_CLOEXEC, flags)
		write(t, accepted, "hello")
		assert.Equal(t, "hello", read(t, peer))
	}
}

func TestConnect(t *testing.T) {
	r := newRing(t, ring.Config{})
	listener, addr := bind(t)
	raw := unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: addr.Addr}
	binary.BigEndian.PutUint16((*[2]byte)(unsafe.Pointer(&raw.Port))[:], uint16(addr.Port))

	r.Next(1).Connect(tcpSocket(t), unsafe.Pointer(&raw), unix.SizeofSockaddrInet4)
	assert.Equal(t, unix.ECONNREFUSED, awaitOne(t, r).Err())

	require.NoError(t, unix.Listen(listener, 1))
	fd := tcpSocket(t)
	r.Next(2).Connect(fd, unsafe.Pointer(&raw), unix.SizeofSockaddrInet4)
	require.NoError(t, awaitOne(t, r).Err())
	runtime.KeepAlive(&raw)
	peer, err := unix.Getpeername(fd)
	require.NoError(t, err)
	assert.Equal(t, addr.Port, peer.(*unix.SockaddrInet4).Port)
}

func TestRecvReportsWhatIsLeft(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	buf := make([]byte, 4)
	write(t, peer, "abcdef")
	for _, want := range []string{"abcd", "ef"} {
		r.Next(1).Recv(local, buf, 0)
		c := awaitOne(t, r)
		require.NoError(t, c.Err())
		assert.Equal(t, want, string(buf[:c.Res]))
		assert.Equal(t, want == "abcd", c.SockNonEmpty())
		_, selected := c.BufferID()
		assert.False(t, selected)
	}
	r.Next(2).Recv(local, buf, unix.MSG_DONTWAIT)
	assert.Equal(t, unix.EAGAIN, awaitOne(t, r).Err())
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth%len(frame)] = growStack(depth - 1)
	}
	return frame[depth/2%len(frame)]
}

func TestLocalBufferSurvivesAStackMove(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	var buf [5]byte // nothing but Recv makes this escape
	r.Next(1).Recv(local, buf[:], 0)
	wantQuiet(t, r)
	growStack(1000)
	write(t, peer, "hello")
	require.NoError(t, awaitOne(t, r).Err())
	assert.Equal(t, "hello", string(buf[:]))
}

func TestReadEventFD(t *testing.T) {
	r := newRing(t, ring.Config{})
	wake, err := eventfd.New()
	require.NoError(t, err)
	defer wake.Close()
	counter := make([]byte, 8)
	for range 2 {
		r.Next(1).Read(wake.Fd(), counter)
		wantQuiet(t, r)
		go wake.Signal()
		wantResults(t, r, map[uint64]int32{1: 8})
		assert.EqualValues(t, 1, binary.NativeEndian.Uint64(counter))
	}
}

func TestSendAndSendmsg(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	data := []byte("one two")
	r.Next(1).Send(local, data, 0)
	wantResults(t, r, map[uint64]int32{1: 7})
	assert.Equal(t, "one two", read(t, peer))

	vectors := []unix.Iovec{{Base: &data[4], Len: 3}, {Base: &data[0], Len: 3}}
	msg := unix.Msghdr{Iov: &vectors[0], Iovlen: 2}
	r.Next(2).Sendmsg(local, &msg, 0)
	wantResults(t, r, map[uint64]int32{2: 6})
	assert.Equal(t, "twoone", read(t, peer))

	require.NoError(t, unix.Shutdown(local, unix.SHUT_WR))
	r.Next(3).Send(local, data, 0)
	assert.Equal(t, unix.EPIPE, awaitOne(t, r).Err())
	runtime.KeepAlive(&msg)
}

func TestSendCanBeShort(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, _ := tcpPair(t)
	require.NoError(t, unix.SetsockoptInt(local, unix.SOL_SOCKET, unix.SO_SNDBUF, 4096))
	data := make([]byte, 16<<20)
	r.Next(1).Send(local, data, 0)
	c := awaitOne(t, r)
	assert.Positive(t, c.Res)
	assert.Less(t, int(c.Res), len(data))
	runtime.KeepAlive(data)
}

func TestPoll(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	r.Next(1).Poll(local, unix.POLLIN)
	wantQuiet(t, r)
	write(t, peer, "x")
	c := awaitOne(t, r)
	assert.EqualValues(t, unix.POLLIN, c.Res)
	assert.False(t, c.More())
}

func TestPollMultishotReportsEachEdge(t *testing.T) {
	r := newRing(t, ring.Config{})
	wake, err := eventfd.New()
	require.NoError(t, err)
	defer wake.Close()
	r.Next(1).PollMultishot(wake.Fd(), unix.POLLIN)
	for range 3 {
		wantQuiet(t, r)
		wake.Signal()
		c := awaitOne(t, r)
		assert.EqualValues(t, unix.POLLIN, c.Res)
		assert.True(t, c.More())
	}
}

func TestCancel(t *testing.T) {
	r := newRing(t, ring.Config{})
	a, b := tcpPair(t)
	for userData, fd := range []int{a, a, a, b, b} {
		r.Next(uint64(userData)).Poll(fd, unix.POLLIN)
	}
	wantQuiet(t, r)
	canceled := failure(unix.ECANCELED)

	r.Next(10).Cancel(1)
	wantResults(t, r, map[uint64]int32{10: 0, 1: canceled})
	r.Next(11).Cancel(1)
	wantResults(t, r, map[uint64]int32{11: failure(unix.ENOENT)})
	r.Next(12).CancelFd(a)
	wantResults(t, r, map[uint64]int32{12: 2, 0: canceled, 2: canceled})
	r.Next(13).CancelAll()
	wantResults(t, r, map[uint64]int32{13: 2, 3: canceled, 4: canceled})
}

func TestCancelThenCloseEndsTheConnection(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := unixPair(t)
	r.Next(1).RecvMultishot(local, newPool(t, r, 1, 1).Group())
	wantQuiet(t, r)

	cancel := r.Next(2)
	cancel.CancelFd(local)
	cancel.HardLink()
	r.Next(3).Close(local)
	wantResults(t, r, map[uint64]int32{1: failure(unix.ECANCELED), 2: 1, 3: 0})
	wantEOF(t, peer)
}

func TestFlagsAfterAFailure(t *testing.T) {
	bad := failure(unix.EBADF)
	for name, test := range map[string]struct {
		modify func(*ring.SQE)
		want   map[uint64]int32
	}{
		"link":         {(*ring.SQE).Link, map[uint64]int32{1: bad, 2: failure(unix.ECANCELED)}},
		"hard link":    {(*ring.SQE).HardLink, map[uint64]int32{1: bad, 2: 0}},
		"skip success": {(*ring.SQE).SkipSuccess, map[uint64]int32{1: bad, 2: 0}},
		"link and skip success": {
			func(s *ring.SQE) { s.Link(); s.SkipSuccess() },
			map[uint64]int32{1: bad},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRing(t, ring.Config{})
			first := r.Next(1)
			test.modify(first)
			first.Close(-1)
			r.Next(2).Nop()
			wantResults(t, r, test.want)
			wantQuiet(t, r)
		})
	}
}

func TestLinkWaitsAndSkipSuccessIsSilent(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	first := r.Next(1)
	first.Poll(local, unix.POLLIN)
	first.Link()
	first.SkipSuccess()
	r.Next(2).Nop()
	wantQuiet(t, r)
	write(t, peer, "x")
	wantResults(t, r, map[uint64]int32{2: 0})
	wantQuiet(t, r)
}
