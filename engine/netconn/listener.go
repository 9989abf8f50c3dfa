package netconn

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/fifo"
)

// acceptAhead is how many connections may wait for Accept before the rest are left to the kernel.
const acceptAhead = 256

// A Listener is an [engine.Listener] as a [net.Listener]. It is safe from any goroutine.
type Listener struct {
	mu      sync.Mutex
	changed sync.Cond
	under   *engine.Listener
	waiting fifo.Queue[*Conn]
	paused  bool
	closed  bool
	end     error // why no more will come
}

// Listen is [engine.Group.Listen] for a stream. Each connection that it gives is a *[Conn].
func Listen(g *engine.Group, network, address string, config *engine.ListenConfig) (*Listener, error) {
	if err := needStream("listen", network); err != nil {
		return nil, err
	}
	l := new(Listener)
	l.changed.L = &l.mu
	under, err := g.Listen(network, address, l.arrive, config)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	l.under = under
	l.mu.Unlock()
	under.Closed().OnDone(func(_ struct{}, cause error) { l.finish(cmp.Or(cause, net.ErrClosed)) })
	return l, nil
}

func (l *Listener) arrive(p *engine.Pipeline) {
	conn := addTo(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end != nil {
		conn.ch.Abort(l.end)
		return
	}
	l.waiting.Push(conn)
	l.changed.Signal()
	conn.context.HandOff()
	l.setPaused(l.paused || l.waiting.Len() >= acceptAhead)
}

func (l *Listener) setPaused(paused bool) {
	if paused == l.paused || l.under == nil {
		return
	}
	l.paused = paused
	for _, ch := range l.under.Channels() {
		if paused {
			ch.PauseRead()
		} else {
			ch.ResumeRead()
		}
	}
}

// finish resets the connections that were never accepted, as closing a socket does.
func (l *Listener) finish(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end = cmp.Or(l.end, why)
	for l.waiting.Len() > 0 {
		l.waiting.Pop().ch.Abort(why)
	}
	l.changed.Broadcast()
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.waiting.Len() == 0 {
		if l.end != nil {
			return nil, l.describe("accept", l.end)
		}
		l.changed.Wait()
	}
	l.setPaused(l.paused && l.waiting.Len() > acceptAhead/2)
	return l.waiting.Pop(), nil
}

// Close implements [net.Listener]. When it returns, the address is free.
func (l *Listener) Close() error {
	l.mu.Lock()
	again := l.closed
	l.closed = true
	l.mu.Unlock()
	if again {
		return l.describe("close", net.ErrClosed)
	}
	l.finish(net.ErrClosed)
	if closed := l.under.Close(); engine.CurrentLoop() == nil {
		_, _ = closed.Wait(context.Background()) // an earlier failure is Accept's to report
	}
	return nil
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return l.under.Addr() }

func (l *Listener) describe(op string, err error) error {
	return &net.OpError{Op: op, Net: l.Addr().Network(), Addr: l.Addr(), Err: err}
}
