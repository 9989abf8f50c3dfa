package sim

import (
	"bytes"
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

// largestWindow bounds a socket's buffers, unless they were asked for.
const largestWindow = 256 << 10

// A stream is one end of a connection. As in TCP, what it sends is on its wire until the peer has room,
// and a reset loses that.
type stream struct {
	attachment
	peer       *stream
	connecting bool

	wire         bytes.Buffer
	sendBuffer   int // how much the wire takes beyond the peer's room
	delayedUntil time.Duration

	inbox        fifo.Queue[[]byte]
	unread, room int
	growth       int // how much more room reading may earn, as a kernel tunes its window
	eof, toldEOF bool

	severed   bool  // by a reset, in or out
	resetting bool  // and that is on its way to the peer
	failure   error // for the loop
}

func (n *Network) newConnection() (a, b *stream) {
	a, b = &stream{attachment: attachment{net: n}}, &stream{attachment: attachment{net: n}}
	a.peer, b.peer = b, a
	n.streams = append(slices.DeleteFunc(n.streams, (*stream).isOver), a, b)
	return a, b
}

func (s *stream) isOver() bool { return s.closed && s.peer.closed }

func (s *stream) size(o *sock.Options) {
	s.sendBuffer, s.room = cmp.Or(o.SendBuffer, largestWindow), cmp.Or(o.ReceiveBuffer, largestWindow)
	if dice := s.net.dice; dice != nil {
		if s.sendBuffer = dice.scale(s.sendBuffer); o.ReceiveBuffer == 0 {
			s.room = dice.scale(largestWindow)
			s.growth = largestWindow - s.room
		}
	}
}

func (s *stream) space() int { return s.sendBuffer + s.peer.room - s.wire.Len() }

func (s *stream) hasRoom() bool { return !s.severed && !s.connecting && s.space() > 0 }

func (s *stream) takeOutput(p *driver.Payload) (int, error) {
	n := s.net.dice.part(min(p.Length, s.space()))
	if len(p.Pieces) == 0 {
		n, _ = s.wire.Write(transferred(p, n))
	}
	left := n
	for _, piece := range p.Pieces {
		written, _ := s.wire.Write(piece[:min(len(piece), left)])
		left -= written
	}
	if s.net.dice == nil && s.canCarry() {
		s.carry()
	}
	return n, nil
}

// canCarry reports whether anything can get from s to its peer, once any delay is over.
func (s *stream) canCarry() bool {
	switch p := s.peer; {
	case s.severed || p.severed:
		return s.resetting
	case s.wire.Len() > 0:
		return p.room > 0 || p.closed
	default:
		return s.outputEnded && !p.eof
	}
}

func (s *stream) carry() {
	switch p := s.peer; {
	case s.resetting:
		s.resetting = false
		p.sever(syscall.ECONNRESET)
	case s.wire.Len() == 0:
		p.eof = true
	case p.closed:
		p.reset()
	default:
		piece := s.wire.Next(s.net.dice.part(min(s.wire.Len(), p.room)))
		p.room -= len(piece)
		p.arrive(piece)
	}
}

func (s *stream) arrive(piece []byte) {
	s.inbox.Push(slices.Clone(piece))
	s.unread += len(piece)
}

func (s *stream) sever(err error) { s.severed, s.failure = true, cmp.Or(s.failure, err) }

// reset does nothing once both ends have had their FIN, since there is no connection left.
func (s *stream) reset() {
	if !s.severed && (!s.eof || !s.peer.eof) {
		s.severed, s.resetting = true, true
	}
}

func (s *stream) hasInput() bool {
	return s.connecting || s.failure != nil || s.wantsInput() && (s.unread > 0 || s.eof && !s.toldEOF)
}

func (s *stream) takeInput(d *Driver) (next outcome) {
	switch {
	case s.connecting && s.failure == nil:
		s.connecting, next.Kind = false, driver.Connected
	case s.wantsInput() && s.unread > 0:
		if next.data = s.read(d.readSize()); s.mode == driver.Splice && d.transfers && !s.net.dice.oneIn(4) {
			next.Kind, next.Pipe = driver.Spliced, d.pipes.fill(next.data)
		}
	case s.failure != nil:
		next.Kind, next.Err = driver.Failed, s.failure
	default:
		s.toldEOF, next.Kind = true, driver.EOF
	}
	return next
}

// read keeps to the pieces as they arrived only on a plain network.
func (s *stream) read(limit int) []byte {
	n := len(*s.inbox.At(0))
	if s.net.dice != nil {
		n = s.net.dice.part(min(s.unread, limit))
	}
	earned := min(s.growth, (n+7)/8)
	s.room, s.growth = s.room+n+earned, s.growth-earned
	return s.take(n)
}

func (s *stream) take(n int) []byte {
	data := make([]byte, 0, n)
	for s.unread -= n; len(data) < n; {
		piece := s.inbox.At(0)
		size := min(len(*piece), n-len(data))
		if data, *piece = append(data, (*piece)[:size]...), (*piece)[size:]; len(*piece) == 0 {
			s.inbox.Pop()
		}
	}
	return data
}

func (s *stream) close(reset bool) {
	if s.closed, s.outputEnded = true, s.outputEnded || !reset; reset || s.unread > 0 {
		s.reset()
	}
}

func (s *stream) Close() error { return closeHandle(s) }

// carryAll moves something on each wire that can, and reports whether there was one.
func (n *Network) carryAll() (moved bool) {
	for _, s := range n.streams {
		if s.canCarry() {
			s.carry()
			moved = true
		}
	}
	return moved
}
