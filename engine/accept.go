package engine

import (
	"net"
	"time"

	"github.com/whorl-engine/whorl/internal/sock"
)

// After a failed accept, mostly for lack of descriptors, the wait doubles from the one to the other.
const (
	firstAcceptBackoff = 5 * time.Millisecond
	lastAcceptBackoff  = 200 * time.Millisecond
)

// An Incoming is a new connection, as the handlers of [ListenConfig.Screen] see it. If it reaches
// the end of their pipeline it is served, and otherwise it is closed. It is [Reused]; holding it
// moves the connection to the copy.
type Incoming struct {
	// Loop may be set to one of the serving group's loops, for the connection to live on.
	Loop *Loop

	socket  sock.Socket
	from    *Channel // nil once the socket has a new owner
	counted bool     // towards the listener's limit
}

// LocalAddr returns the address that the client connected to.
func (in *Incoming) LocalAddr() net.Addr { return in.socket.Names.Local }

// RemoteAddr returns the client's address.
func (in *Incoming) RemoteAddr() net.Addr { return in.socket.Remote() }

// HoldMessage implements [Reused].
func (in *Incoming) HoldMessage() Held {
	moved := *in
	in.from = nil
	return Held{Msg: &moved, Owner: (*heldIncoming)(&moved)}
}

type heldIncoming Incoming

// Release refuses the connection, unless it has been admitted or moved.
func (in *heldIncoming) Release() {
	if in.from == nil {
		return
	}
	if in.socket.Close(); in.counted {
		in.from.settings.listener.vacate()
	}
	in.from = nil
}

func (ch *Channel) accepted(s *sock.Socket) {
	if ch.extra != nil {
		ch.extra.backoff = 0
	}
	in := &ch.loop().scratch.incoming
	*in = Incoming{socket: *s, from: ch}
	defer (*heldIncoming)(in).Release()
	ch.input(in)
}

// admit has the connection served. It is called on the loop here.
func (in *Incoming) admit(here *Loop) {
	from := in.from
	if from == nil {
		return
	}
	ln, l := from.settings.listener, in.Loop
	switch {
	case l != nil && l.group != ln.group:
		from.drop(errForeignLoop)
		return
	case l != nil:
	case ln.sticky:
		l = from.loop()
	default:
		l = ln.group.loopForChannel()
	}
	in.from = nil
	ln.group.members.Add(1)
	ch := l.newChannel(&in.socket, &ln.children)
	if l == here {
		ch.attach(&in.socket, nil)
		return
	}
	(&arrival{socket: in.socket, channel: ch}).deliver()
}

// hasRoomFor counts a new connection towards its listener's limit, or pauses the listener.
func (ch *Channel) hasRoomFor(msg any) bool {
	return ch.kind != sock.Listener || ch.countIn(msg.(*Incoming))
}

func (ch *Channel) countIn(in *Incoming) bool {
	ln := ch.settings.listener
	for ln.limit > 0 && !in.counted {
		open := ln.connections.Load()
		if open >= ln.limit {
			ch.pause(forConnectionLimit)
			return false
		}
		in.counted = ln.connections.CompareAndSwap(open, open+1)
	}
	return true
}

func (ln *Listener) vacate() {
	if ln.limit == 0 || ln.connections.Add(-1) != ln.limit-1 {
		return
	}
	for _, ch := range ln.channels {
		ch.loop().post(taskFunc(func() { ch.setPause(forConnectionLimit, false) }))
	}
}

// troubled takes a failure that the socket survives.
func (ch *Channel) troubled(err error) {
	if ch.is(closing | dead) {
		return
	}
	if ch.kind == sock.Listener {
		x := ch.extras()
		x.backoff = min(max(2*x.backoff, firstAcceptBackoff), lastAcceptBackoff)
		ch.pause(forBackoff)
		ch.updateMode()
		ch.loop().Schedule(x.backoff, func() { ch.setPause(forBackoff, false) })
	}
	ch.errorAt(nextWith(ch.pipeline.first, hookError), &fault{err: err})
}
