package tlscodec

import (
	"strconv"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// A decoder is a handler that keeps unread bytes, as all that embed a codec.Stream do.
type decoder interface{ Buffered() int }

// guardDecoders sees to it that input which got past the handler's place before it was added is never
// taken for what it has decrypted (RFC 7457, section 2.2).
//
// Such input is in the decoders behind it, one of which is running. A pause stops that after the
// current message, and once it has returned it can be asked what it has left.
func (h *handler) guardDecoders() {
	p := h.c.Pipeline()
	var guards []string
	for c := h.c.Next(); c != nil; c = c.Next() {
		if _, ok := c.Handler().(decoder); ok {
			name := h.c.Name() + " guard " + strconv.Itoa(len(guards))
			guards = append(guards, name)
			p.AddAfter(c.Name(), engine.Named(name, &guard{tls: h, decoder: c}))
		}
	}
	if guards == nil {
		return
	}
	h.c.Schedule(0, func() {
		for c := h.c.Next(); c != nil; c = c.Next() {
			if d, ok := c.Handler().(decoder); ok && d.Buffered() > 0 {
				h.fail(ErrPlaintext)
			}
		}
		for _, name := range guards {
			_ = p.Remove(name) // unless somebody has cleared the pipeline
		}
	})
}

// A guard stands behind a decoder, and pauses the channel for as long as it is there.
type guard struct {
	tls     *handler
	decoder *engine.Context
}

func (g *guard) OnAdd(c *engine.Context) error {
	c.PauseRead()
	return nil
}

// OnRead catches what a removed decoder passes on. That came from the socket, so it is the start of
// the handshake or else fails it.
func (g *guard) OnRead(c *engine.Context, msg any) error {
	if _, isBytes := msg.(*bufpool.Buf); isBytes && g.decoder.Removed() {
		return g.tls.OnRead(g.tls.c, msg)
	}
	c.FireRead(msg)
	return nil
}
