package poll

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/epoll"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/direct"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	// edgesPerTurn keeps a turn short. Larger batches measure no faster.
	edgesPerTurn = 48
	watched      = epoll.In | epoll.Out | epoll.ReadHangup | unix.EPOLLPRI | epoll.Edge
)

type pollDriver struct {
	direct.Core
	poller *epoll.Poller
	edges  [edgesPerTurn]epoll.Event
}

// New returns an epoll driver.
func New() (driver.Driver, error) {
	poller, err := epoll.New()
	if err != nil {
		return nil, err
	}
	return &pollDriver{poller: poller}, nil
}

func (d *pollDriver) Attach(s sock.Socket) (driver.ID, error) {
	id, conn, err := d.Add(s, false)
	if err != nil {
		return id, err
	}
	events := watched
	if s.Kind == sock.Datagram {
		events &^= epoll.Out // see watchRoom
	}
	if err = d.poller.Add(int(conn.FD), id.Token(), events); err != nil {
		d.Abandon(id, conn)
	}
	return id, err
}

func (d *pollDriver) Receive(id driver.ID, mode driver.Mode) { d.SetMode(id, d.Conns.Get(id), mode) }

func (d *pollDriver) Send(id driver.ID, p *driver.Payload) {
	conn := d.Conns.Get(id)
	if d.SendNow(id, conn, p); conn.Kind == sock.Datagram {
		d.watchRoom(id, conn)
	}
}

func (d *pollDriver) Close(id driver.ID, reset bool) {
	conn := d.Conns.Get(id)
	conn.Finish(reset)
	_ = d.poller.Remove(int(conn.FD)) // closing would not do it while a duplicate is open
	d.Discard(id, conn)
}

func (d *pollDriver) Poll(timeout time.Duration) error {
	if d.Busy() {
		timeout = 0
	}
	n, err := d.poller.Wait(d.edges[:], timeout)
	for _, edge := range d.edges[:n] {
		id := driver.FromToken(edge.Token())
		d.Edge(id, d.Conns.Get(id), uint32(edge.Flags()))
	}
	d.BeginTurn()
	return err
}

func (d *pollDriver) Wake() { d.poller.Wake() }

func (d *pollDriver) Shutdown() {
	d.Core.Shutdown()
	_ = d.poller.Close()
}
