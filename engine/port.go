package engine

import (
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/local"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A port joins a driver to the channels that it serves.
type port struct {
	loop     *Loop
	driver   driver.Driver
	channels []*Channel // by slot
}

func (l *Loop) portOf(s *sock.Socket) *port {
	if _, inProcess := s.Names.Local.(local.Addr); inProcess {
		return &l.local
	}
	return &l.kernel
}

func (p *port) attach(s *sock.Socket) (driver.ID, error) {
	if p.driver == nil { // the local one starts with its first socket
		p.driver = local.New(func() { p.loop.post(p) })
	}
	return p.driver.Attach(*s)
}

// run is the task by which the local driver, in which a loop never sleeps, gets its turn.
func (p *port) run(*Loop) {
	_ = p.driver.Poll(0) // it makes no system call, so it cannot fail
	p.dispatch()
}

func (p *port) add(ch *Channel) {
	for int(ch.id.Slot) >= len(p.channels) {
		p.channels = append(p.channels, nil)
	}
	p.channels[ch.id.Slot] = ch
	p.loop.channels++
	p.loop.meter.channels.Add(1)
}

func (p *port) remove(ch *Channel) {
	p.channels[ch.id.Slot] = nil
	p.loop.channels--
	m := p.loop.meter
	m.countPause(ch)
	m.countClose(ch.cause)
	m.channels.Add(-1)
}

func (p *port) dispatch() {
	l := p.loop
	for e := p.driver.Next(); e != nil; e = p.driver.Next() {
		l.worked = true
		l.callback++
		switch ch := p.channels[e.ID.Slot]; e.Kind {
		case driver.Received:
			l.tally.read += int64(e.Buf.Len())
			ch.received(e)
		case driver.Sent:
			l.tally.written += int64(sentBytes(&ch.out.payload, e.N))
			l.inSent = true
			ch.sent(e.N, e.Err)
			l.inSent = false
		case driver.Spliced:
			l.tally.read += int64(e.Pipe.Len)
			ch.spliced(e.Pipe)
		case driver.EOF:
			ch.set(inputEnded | pendingEOF)
		case driver.Accepted:
			ch.accepted(e.Socket)
		case driver.Connected:
			ch.connected()
		case driver.Trouble:
			ch.troubled(e.Err)
		case driver.Failed:
			ch.abort(e.Err)
		case driver.Closed:
			ch.closed()
		}
	}
}
