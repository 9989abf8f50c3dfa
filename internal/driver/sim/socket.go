package sim

import (
	"syscall"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	largestBuffer = 64 << 10
	// lateReceives is how many receives a socket may make after a pause, and also how many may wait
	// to be reported.
	lateReceives = 3
	// Overshoot is how many bytes may arrive on a stream after a pause.
	Overshoot = 3 * lateReceives * largestBuffer
)

// A socket is a stream, a listener or a datagram socket. Its methods need the network's lock.
type socket interface {
	state() *attachment
	// hasInput reports whether takeInput has something.
	hasInput() bool
	takeInput(d *Driver) outcome
	// hasRoom reports whether takeOutput can take some of a payload.
	hasRoom() bool
	takeOutput(p *driver.Payload) (n int, err error)
	close(reset bool)
}

// An outcome is an event that has yet to be reported.
type outcome struct {
	driver.Event
	data []byte // of a Received
}

// An attachment is what every socket has, and what a driver keeps for it.
type attachment struct {
	net  *Network
	id   driver.ID
	mode driver.Mode
	late int // receives that it may still make, though the mode is Off

	payload *driver.Payload // that has yet to be taken from
	sent    *outcome        // what became of it
	sending bool            // until the engine has heard that

	outcomes                        fifo.Queue[outcome] // all others, which keep their order
	outputEnded, troubled, finished bool
	closed                          bool
}

func (a *attachment) state() *attachment { return a }

// closeHandle closes a socket that no driver has taken.
func closeHandle(s socket) error {
	s.state().net.locked(func() { s.close(false) })
	return nil
}

func (a *attachment) setMode(mode driver.Mode) {
	if dice := a.net.dice; mode == driver.Off && a.mode != driver.Off && dice != nil {
		a.late = dice.IntN(lateReceives + 1)
	}
	a.mode, a.troubled = mode, a.troubled && mode != driver.Off
}

func (a *attachment) wantsInput() bool { return a.mode != driver.Off || a.late > 0 }

func (a *attachment) canSend(s socket) bool {
	return a.payload != nil && !a.closed && !a.finished && s.hasRoom()
}

func (a *attachment) send(s socket) {
	n, err := s.takeOutput(a.payload)
	a.payload, a.sent = nil, &outcome{Event: driver.Event{Kind: driver.Sent, N: n, Err: err}}
}

func (a *attachment) canReceive(s socket) bool {
	return !a.closed && !a.finished && a.outcomes.Len() < lateReceives && s.hasInput()
}

func (a *attachment) receive(s socket, d *Driver) {
	next := s.takeInput(d)
	if a.late = max(a.late-1, 0); next.Kind == driver.Received {
		d.freeBuffers--
	}
	a.finished = next.Kind == driver.Failed
	a.outcomes.Push(next)
}

// nextOutcome lets input overtake the answer to a send, and the end of a stream take its place.
func (a *attachment) nextOutcome() outcome {
	sent := a.sent
	if sent == nil || a.outcomes.Len() > 0 && a.net.dice.oneIn(2) {
		next := a.outcomes.Pop()
		if next.Kind == driver.Failed || next.Kind == driver.Closed {
			a.sent = nil
		}
		return next
	}
	a.sent = nil
	return *sent
}

type listener struct {
	attachment
	at      endpoint
	options sock.Options
	waiting fifo.Queue[sock.Socket]
}

// hasInput leaves late receives out. An accept is late only by being reported after the pause.
func (l *listener) hasInput() bool { return l.mode != driver.Off && !l.troubled && l.waiting.Len() > 0 }

func (l *listener) takeInput(*Driver) outcome {
	if l.troubled = l.net.disrupts(); l.troubled {
		return outcome{Event: driver.Event{Kind: driver.Trouble, Err: syscall.EMFILE}}
	}
	accepted := l.waiting.Pop()
	return outcome{Event: driver.Event{Kind: driver.Accepted, Socket: &accepted}}
}

func (*listener) hasRoom() bool                           { return true }
func (*listener) takeOutput(*driver.Payload) (int, error) { return 0, syscall.ENOTCONN }

func (l *listener) close(bool) {
	l.closed = true
	delete(l.net.bound, l.at)
	for l.waiting.Len() > 0 {
		l.waiting.Pop().Handle.(*stream).close(true)
	}
}

func (l *listener) Close() error { return closeHandle(l) }
