package drivertest

import (
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
)

// The send is the socket's only request, and must not go to whoever has the descriptor next.
func sendAndCloseBeforeTheFirstPoll(r *rig) {
	e, _ := r.withPeer()
	e.write(sample(10))
	e.wantClosed(false)
	next, peer := r.pair()
	peer.receive(driver.On)
	next.write(sample(20)[10:])
	peer.wantData(sample(20)[10:])
}

// A duplicate, such as a child has between fork and exec, keeps the socket and its wake-ups alive.
func closeWhileADuplicateIsOpen(r *rig) {
	e, peer := r.withPeer()
	e.receive(driver.On)
	r.turn(0)
	var duplicate int
	require.NoError(r, r.driver.Control(e.id, func(fd uintptr) (err error) {
		duplicate, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		return err
	}))
	defer unix.Close(duplicate)
	e.wantClosed(false)
	r.put(peer, sample(10))
	r.settle()
	n, err := unix.Read(duplicate, make([]byte, 20))
	require.NoError(r, err)
	require.Equal(r, 10, n)
}
