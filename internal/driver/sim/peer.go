package sim

import (
	"math"
	"slices"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
)

// Unlimited is the window of a peer that takes everything.
const Unlimited = math.MaxInt

// A Status is what the peer can tell about the stream.
type Status struct {
	Unread int  // bytes that it has sent and the loop has not received
	Ended  bool // it has seen the end of the output
	Reset  bool
}

type peer struct {
	Status
	input   fifo.Queue[[]byte]
	eof     bool // follows the input
	toldEOF bool
	failure error
	gone    bool // the stream has failed or is closed

	window int
	taken  []byte
}

// Feed has the peer send a copy of p, which the loop receives in one piece and in a turn of its own.
func (d *Driver) Feed(p []byte) {
	d.locked(func() {
		if len(p) > 0 && !d.peer.eof {
			d.peer.input.Push(slices.Clone(p))
			d.peer.Unread += len(p)
		}
	})
}

// EndInput has the peer end its output.
func (d *Driver) EndInput() { d.locked(func() { d.peer.eof = true }) }

// Fail ends the stream with err.
func (d *Driver) Fail(err error) { d.locked(func() { d.peer.failure = err }) }

// SetWindow says how many more bytes the peer takes.
func (d *Driver) SetWindow(bytes int) { d.locked(func() { d.peer.window = bytes }) }

// Take returns what the peer has taken since the last call.
func (d *Driver) Take() (taken string) {
	d.locked(func() { taken, d.peer.taken = string(d.peer.taken), d.peer.taken[:0] })
	return taken
}

// Status returns the state of the stream.
func (d *Driver) Status() (s Status) {
	d.locked(func() { s = d.peer.Status })
	return s
}

// gather turns the peer's next step into an event.
func (d *Driver) gather() {
	d.transmit()
	switch p, receiving := &d.peer, d.mode != driver.Off; {
	case p.gone:
	case receiving && p.input.Len() > 0:
		piece := p.input.Pop()
		p.Unread -= len(piece)
		d.lent = bufpool.Get(len(piece))
		_, _ = d.lent.Write(piece)
		d.events.Push(driver.Event{Kind: driver.Received, Buf: &d.lent.Buf})
	case p.failure != nil:
		p.gone = true
		d.events.Push(driver.Event{Kind: driver.Failed, Err: p.failure})
	case receiving && p.eof && !p.toldEOF:
		p.toldEOF = true
		d.events.Push(driver.Event{Kind: driver.EOF})
	}
}

// transmit gives the peer as much of the send in flight as it takes.
func (d *Driver) transmit() {
	p := &d.peer
	if d.sending == nil || p.window <= 0 || p.gone {
		return
	}
	sent := 0
	for _, piece := range d.sending.Pieces {
		piece = piece[:min(len(piece), p.window-sent)]
		p.taken = append(p.taken, piece...)
		sent += len(piece)
	}
	if d.sending = nil; p.window != Unlimited {
		p.window -= sent
	}
	d.events.Push(driver.Event{Kind: driver.Sent, N: sent})
}
