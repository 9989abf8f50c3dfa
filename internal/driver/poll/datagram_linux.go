package poll

import (
	"github.com/whorl-engine/whorl/epoll"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/direct"
)

const watchingRoom = direct.Spare

// watchRoom has a datagram socket watched for room only while it needs some. Unlike a stream, it
// announces room after every datagram that leaves.
func (d *pollDriver) watchRoom(id driver.ID, conn *direct.Conn) {
	blocked := conn.Flags&direct.Blocked != 0
	if blocked == (conn.Flags&watchingRoom != 0) {
		return
	}
	events := watched &^ epoll.Out
	if conn.Flags ^= watchingRoom; blocked {
		events = watched
	}
	_ = d.poller.Modify(int(conn.FD), id.Token(), events) // it cannot fail for a socket that was added
}
