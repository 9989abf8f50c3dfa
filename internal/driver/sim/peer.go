package sim

import (
	"math"
	"time"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// Unlimited is the window of a peer that takes everything.
const Unlimited = math.MaxInt

// A Peer is a script at the other end of a stream, on a plain network. What it changes takes effect by
// the end of the next [Driver.Settle].
type Peer struct{ own, far *stream }

// NewPeer returns a peer that takes all that is sent, and the accepted socket that it talks to.
func (n *Network) NewPeer() (*Peer, sock.Socket) {
	n.mu.Lock()
	defer n.mu.Unlock()
	own, far := n.newConnection()
	own.room = Unlimited
	return &Peer{own, far}, sock.Socket{Handle: far, Address: names(endpoint{port: 9000}.on(serverIP), n.freeEndpoint(false).on(clientIP))}
}

// Feed has the peer send a copy of data, which the loop receives in one piece and in a turn of its own.
func (p *Peer) Feed(data []byte) {
	p.own.net.locked(func() {
		if len(data) > 0 && !p.own.outputEnded {
			p.far.arrive(data)
		}
	})
}

// EndInput has the peer end its output.
func (p *Peer) EndInput() { p.own.net.locked(func() { p.own.outputEnded = true }) }

// Fail ends the stream with err.
func (p *Peer) Fail(err error) { p.own.net.locked(func() { p.far.sever(err) }) }

// SetWindow says how many more bytes the peer takes.
func (p *Peer) SetWindow(bytes int) { p.own.net.locked(func() { p.own.room = bytes }) }

// Take returns what the peer has taken since the last call.
func (p *Peer) Take() (taken string) {
	p.own.net.locked(func() { taken = string(p.own.take(p.own.unread)) })
	return taken
}

// Unread returns how many of the bytes that the peer has sent the loop has yet to receive.
func (p *Peer) Unread() (n int) {
	p.own.net.locked(func() { n = p.far.unread })
	return n
}

// SawEnd reports whether the loop has ended its output in order.
func (p *Peer) SawEnd() (ended bool) {
	p.own.net.locked(func() { ended = p.far.outputEnded })
	return ended
}

// Settle waits until a loop that runs by itself has nothing left to do, and returns the time of its
// next timer. That is [driver.Forever] if it has none, or has stopped.
func (d *Driver) Settle() time.Duration {
	d.Wake()
	d.net.mu.Lock()
	defer d.net.mu.Unlock()
	d.awaitSleep()
	return d.wakeAt
}

// Advance moves the clock on, and stops at each timer until the loop has settled.
func (d *Driver) Advance(by time.Duration) {
	for next := d.Settle(); by > 0; next = d.Settle() {
		step := by
		if next != driver.Forever {
			step = min(next-d.net.Now(), by)
		}
		d.net.now.Add(int64(step))
		by -= step
	}
}
