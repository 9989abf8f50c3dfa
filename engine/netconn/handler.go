package netconn

import (
	"cmp"
	"context"
	"io"
	"net"
	"syscall"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// New returns a connection for ch, and the handler that feeds it, for the caller to put in ch's
// pipeline: on its loop, before the connection is used, and in a place where input is bytes. The
// handlers in front of it, TLS for instance, go on working.
func New(ch *engine.Channel) (*Conn, engine.Handler) {
	c := &Conn{ch: ch}
	c.read.changed.L, c.write.changed.L = &c.mu, &c.mu
	return c, (*handler)(c)
}

// Take gives a channel away: the handler whose place is c leaves the pipeline, and the returned
// connection reads what would have come to it. First come the bytes of unread, which may be nil and
// is borrowed, and then any that the handler passes on as it is removed. Call it on the loop.
func Take(c *engine.Context, unread *bufpool.Buf) (*Conn, error) {
	conn, h := New(c.Channel())
	if unread != nil {
		conn.input.Append(unread)
	}
	if err := c.Pipeline().Replace(c.Name(), h); err != nil {
		conn.input.Reset()
		return nil, err
	}
	return conn, nil
}

// Dial is [engine.Group.Dial] for a stream, and waits for the outcome.
func Dial(ctx context.Context, g *engine.Group, network, address string, config *engine.DialConfig) (*Conn, error) {
	if err := needStream("dial", network); err != nil {
		return nil, err
	}
	var conn *Conn
	dialled := g.Dial(ctx, network, address, func(p *engine.Pipeline) { conn = addTo(p) }, config)
	if _, err := dialled.Wait(context.WithoutCancel(ctx)); err != nil { // the dial itself follows ctx
		dialled.Cancel()
		return nil, err
	}
	return conn, nil
}

func needStream(op, network string) error {
	if network == "udp" || network == "udp4" || network == "udp6" {
		return &net.OpError{Op: op, Net: network, Err: net.UnknownNetworkError(network)}
	}
	return nil
}

func addTo(p *engine.Pipeline) *Conn {
	conn, h := New(p.Channel())
	p.AddLast(h)
	return conn
}

// A handler is the loop's side of a Conn.
type handler Conn

func (h *handler) OnAdd(c *engine.Context) error {
	h.context = c
	c.SetPauseOnBacklog(false) // a reader that is never served because a writer is blocked would deadlock
	c.TakeOverEnd()
	return nil
}

func (h *handler) OnRead(c *engine.Context, msg any) error {
	b, ok := msg.(*bufpool.Buf)
	if !ok {
		c.FireRead(msg)
		return nil
	}
	h.change(&h.read, func() {
		if h.closed {
			return
		}
		if h.input.Append(b); h.input.Len() >= readAhead {
			h.paused = true
			c.PauseRead()
		}
	})
	return nil
}

func (h *handler) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.paused {
		h.context.ResumeRead()
	}
}

func (h *handler) OnEvent(c *engine.Context, event any) error {
	switch event.(type) {
	case engine.InputClosed:
		h.change(&h.read, func() { h.read.finish(io.EOF) })
	case engine.Draining:
		h.change(&h.read, func() { h.read.finish(engine.ErrShutdown) })
	case engine.Writability:
		h.change(&h.write, func() {})
	default:
		c.FireEvent(event)
	}
	return nil
}

// OnClose moves the unread input out of the pool, where it would count against the budget for good
// if the connection were then forgotten.
func (h *handler) OnClose(_ *engine.Context, cause error) {
	h.change(&h.read, func() {
		h.remnant = append(h.remnant, make([]byte, h.input.Len())...)
		_, _ = h.input.Read(h.remnant[len(h.remnant)-h.input.Len():])
		h.read.finish(cmp.Or(cause, net.ErrClosed))
		h.write.finish(cmp.Or[error](cause, syscall.EPIPE))
	})
}

func (h *handler) OnRemove(c *engine.Context) { h.OnClose(c, nil) }

// change applies f, and wakes those who wait on d.
func (h *handler) change(d *direction, f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f(); d.waiters > 0 {
		d.changed.Broadcast()
		h.context.HandOff()
	}
}
