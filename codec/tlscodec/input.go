package tlscodec

import (
	"errors"
	"fmt"
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// batchSize is the most plaintext that is passed on, or sealed, at a time. It stays in the cache.
const batchSize = 4 * maxPlaintext

type input struct {
	unread             *bufpool.Held // ciphertext that waits for the handshake, or for a pause to end
	token              *engine.Token // keeps the channel open while its EOF waits here
	ending             ending
	requireCloseNotify bool
}

// An ending is how far the input has got towards its end.
type ending uint8

const (
	open        ending = iota
	socketEOF          // follows what is unread
	closeNotify        // has been read
	passedOn
)

func (h *handler) OnRead(_ *engine.Context, msg any) error {
	in, ok := msg.(*bufpool.Buf)
	switch {
	case !ok:
		h.fail(fmt.Errorf("tlscodec: input must be bytes, not a %T", msg))
	case h.failed || h.ending >= closeNotify || in.Len() == 0:
	case h.handshake != nil:
		h.handshakeInput(in.Bytes())
	case h.unread != nil:
		h.appendTo(&h.unread, in.Bytes())
		h.resume()
	default:
		h.decrypt(in)
	}
	return nil
}

func (h *handler) OnResume(*engine.Context) error {
	if h.handshake == nil {
		h.resume()
	}
	return nil
}

func (h *handler) resume() {
	in := h.unread
	if in == nil {
		h.passEnd()
		return
	}
	h.unread = nil
	defer in.Release()
	h.decrypt(&in.Buf)
}

// decrypt passes on the plaintext of in, and keeps what a pause leaves of it.
func (h *handler) decrypt(in *bufpool.Buf) {
	for in.Len() > 0 && h.ending < closeNotify && !h.failed {
		if h.c.Paused() {
			h.unread = in.Hold()
			return
		}
		h.decryptBatch(in)
	}
	h.passEnd()
}

func (h *handler) decryptBatch(in *bufpool.Buf) {
	t := &h.transport
	// Plaintext is shorter than its record. With room for all of it, none stays in crypto/tls.
	plain := h.c.Alloc(min(t.given+in.Len(), batchSize))
	defer plain.Release()
	room, size := plain.Spare(0), 0
	var err error
	for t.in = in.Bytes(); err == nil && len(t.in) > 0 && len(room)-size >= min(t.given+len(t.in), maxPlaintext); {
		var n int
		n, err = h.conn.Read(room[size:])
		size += n
	}
	in.Discard(in.Len() - len(t.in))
	t.in = nil
	plain.Commit(size)

	switch {
	case err == nil || errors.Is(err, errNoInput):
		err = nil
		h.answerKeyUpdates()
	case errors.Is(err, io.EOF):
		err, h.ending = nil, closeNotify
	default:
		h.holding = true // the alert has been sealed, and nothing can follow it
	}
	if size > 0 {
		h.c.FireRead(&plain.Buf)
	}
	if err != nil {
		h.fail(fmt.Errorf("tlscodec: %w", err))
	}
}

func (h *handler) socketEnded() {
	if h.ending != open || h.failed {
		return
	}
	if h.ending = socketEOF; h.handshake == nil {
		h.passEnd()
		return
	}
	h.token = h.c.ReplyLater()
	h.continueHandshake()
}

// passEnd tells the handlers of the end of the input, once they have had all that came before it.
func (h *handler) passEnd() {
	if h.ending == open || h.ending == passedOn || h.failed || h.unread != nil || h.c.Paused() {
		return
	}
	cut := h.ending == socketEOF
	h.ending = passedOn
	defer h.releaseToken()
	if cut && (h.requireCloseNotify || h.transport.given > 0) {
		h.fail(ErrTruncated)
		return
	}
	if cut {
		h.c.FireEvent(Truncated{})
	}
	h.c.FireEvent(engine.InputClosed{})
}

func (h *handler) releaseToken() {
	if h.token != nil {
		h.token.Release()
		h.token = nil
	}
}
