package uring

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/direct"
	"github.com/whorl-engine/whorl/internal/sock"
	"github.com/whorl-engine/whorl/ring"
)

// Since Linux 6.5 a multishot receive stops reading once the socket counts no more bytes. If a TCP
// reset, or the EOF of a Unix socket, came in one wake-up with the last of them, it then waits for
// ever. Where the kernel cannot be seen to have the fix, each stream has a poll for its hang-up too.

// watchHangup keeps that poll armed. Once it has fired, the stream is left to package direct.
func (d *ringDriver) watchHangup(id driver.ID, conn *direct.Conn) {
	wanted := conn.Kind == sock.Stream && conn.Flags&(direct.Finished|hungUp) == 0
	if d.mustStart(opHangup.on(id), conn, wanted, watching, watchCancelled) {
		d.request(opHangup.on(id)).Poll(int(conn.FD), unix.POLLRDHUP)
	}
}

// receiveSeesHangups tries it on a ring of its own, for the calling thread, which must be locked.
var receiveSeesHangups = sync.OnceValue(func() bool {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	r, err := ring.New(ring.Config{Entries: 4})
	if err != nil {
		return false
	}
	defer r.Close()
	results := receiveLastBytes(r, pair[0], pair[1])
	// A kernel that does not count a Unix socket's bytes would see this EOF, and yet miss a reset.
	return len(results) > 0 && results[0].SockNonEmpty() &&
		slices.ContainsFunc(results, func(c ring.CQE) bool { return c.Res == 0 })
})

// trialRoom is where receiveLastBytes receives. It outlives the ring.
var trialRoom [4]byte

// receiveLastBytes has two bytes and the EOF reach a waiting receive together, and returns what that
// makes of them, a byte at a time.
func receiveLastBytes(r *ring.Ring, fd, peer int) []ring.CQE {
	buffers, err := r.NewBufferRing(bufferGroup, len(trialRoom))
	if err != nil {
		return nil
	}
	for id := range trialRoom {
		buffers.Add(trialRoom[id:id+1], uint16(id))
	}
	buffers.Publish()
	r.Next(0).RecvMultishot(fd, bufferGroup)
	if r.Submit() != nil || unix.Send(peer, []byte{1, 2}, 0) != nil || unix.Shutdown(peer, unix.SHUT_WR) != nil || r.Collect(1) != nil {
		return nil
	}
	return r.Completions()
}
