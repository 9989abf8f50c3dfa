package uring

import (
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/direct"
)

// reconcileDatagrams has a datagram socket polled for room only while it needs some. Unlike a stream,
// it announces room after every datagram that leaves. A poll for the wrong events is cancelled, and
// its last completion starts the right one.
func (d *ringDriver) reconcileDatagrams(id driver.ID, conn *direct.Conn) {
	blocked := conn.Flags&direct.Blocked != 0
	stale := conn.Flags&polling != 0 && blocked != (conn.Flags&pollingRoom != 0)
	if !d.mustStart(opPoll.on(id), conn, conn.Flags&direct.Finished == 0 && !stale, polling, pollCancelled) {
		return
	}
	events := uint16(unix.POLLIN)
	if conn.Flags &^= pollingRoom; blocked {
		conn.Flags |= pollingRoom
		events |= unix.POLLOUT
	}
	d.request(opPoll.on(id)).PollMultishot(int(conn.FD), events)
}
