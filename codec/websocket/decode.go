package websocket

import (
	"unicode/utf8"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// maxEmptyFragments bounds the frames of a message that the limit on its size does not.
const maxEmptyFragments = 1<<16 - 1

// An assembly is a message that does not come as one whole frame in one read.
type assembly struct {
	payload *bufpool.Held // nil between messages
	missing int           // bytes of the current frame
	key     uint32        // for the next of those
	empties uint16        // fragments without a payload so far
	first   byte          // of the first frame, with finalBit once the last has begun
	pending uint8         // bytes of a character that is not whole yet
}

func (a *assembly) reset() {
	if a.payload != nil {
		a.payload.Release()
	}
	*a = assembly{}
}

// Decode implements [codec.Decoder].
func (w *conn) Decode(c *engine.Context, in *bufpool.Buf) error {
	var need int
	var v *violation
	switch {
	case w.is(inputEnded):
		in.Discard(in.Len())
	case w.partial.missing > 0:
		v = w.gather(c, in)
	default:
		need, v = w.decodeFrame(c, in)
	}
	if v != nil {
		w.fail(c, v)
	} else if need > 0 {
		return w.Need(need)
	}
	return nil
}

// decodeFrame starts on a frame, unless it needs more bytes first.
func (w *conn) decodeFrame(c *engine.Context, in *bufpool.Buf) (need int, v *violation) {
	p := in.Bytes()
	if len(p) < 2 {
		return 2, nil
	}
	if v := w.checkStart(p[0], p[1]); v != nil {
		return 0, v
	}
	h := parseHeader(p)
	if len(p) < h.size {
		return h.size, nil
	}
	if !wellFormedLength(p[1], h.length) {
		return 0, violate(ProtocolError, "a frame's length is not in its proper form")
	}
	whole := uint64(len(p)-h.size) >= h.length
	switch {
	case h.opcode() >= opClose && !whole:
		return h.size + int(h.length), nil
	case h.opcode() >= opClose:
		return 0, w.control(c, h.opcode(), takePayload(in, h))
	case whole && (h.first == finalBit|opText || h.first == finalBit|opBinary):
		return 0, w.lend(c, in, h)
	}
	if v := w.beginFragment(c, h); v != nil {
		return 0, v
	}
	in.Discard(h.size)
	return 0, w.gather(c, in)
}

// checkStart judges a frame by its first two bytes.
func (w *conn) checkStart(first, second byte) *violation {
	opcode, inMessage := first&opcodeBits, w.partial.payload != nil
	starts := opcode == opText || opcode == opBinary
	var problem string
	switch {
	case first&reservedBits != 0, first&compressedBit != 0 && (w.windowBits == 0 || !starts):
		problem = "a reserved bit is set"
	case second&maskedBit == 0 && !w.client:
		problem = "a client's frame is not masked"
	case second&maskedBit != 0 && w.client:
		problem = "a server's frame is masked"
	case starts && !inMessage, opcode == opContinuation && inMessage:
		return nil
	case starts:
		problem = "a message starts inside another"
	case opcode == opContinuation:
		problem = "a continuation frame has no message to continue"
	case opcode < opClose || opcode > opPong:
		return violate(ProtocolError, "opcode %d is reserved", opcode)
	case first&finalBit == 0:
		problem = "a control frame is fragmented"
	case second&^maskedBit > maxControl:
		problem = "a control frame is longer than 125 bytes"
	default:
		return nil
	}
	return violate(ProtocolError, "%s", problem)
}

// unmask unmasks the whole frame at the front of in, where it is.
func unmask(in *bufpool.Buf, h header) {
	// A payload that is held or written is copied if short, and otherwise shares the buffer, whose
	// next change would then copy all the rest. So the frames behind it are unmasked along with it.
	const short = 1 << 10
	switch {
	case h.key == 0:
	case h.length > short:
		unmaskFrames(in.Mutable())
	default:
		payload := in.Mutable()[h.size:][:h.length]
		mask(payload, payload, h.key)
	}
}

func takePayload(in *bufpool.Buf, h header) []byte {
	unmask(in, h)
	frame, _ := in.Next(h.size + int(h.length))
	return frame[h.size:]
}

// lend passes on the whole frame at the front of in, without a copy.
func (w *conn) lend(c *engine.Context, in *bufpool.Buf, h header) *violation {
	if h.length > uint64(w.maxMessage) {
		return tooBig(w.maxMessage)
	}
	unmask(in, h)
	text, end := h.opcode() == opText, h.size+int(h.length)
	if text && !utf8.Valid(in.Bytes()[h.size:end]) {
		return badText()
	}
	m := newMessage(text, true)
	m.data = m.view.Of(in, h.size, end)
	w.deliver(c, m)
	in.Discard(end)
	return nil
}

func (w *conn) deliver(c *engine.Context, m *pooledMessage) {
	if !w.is(closing) {
		c.FireRead(&m.Message)
	}
	m.Release()
}

func (w *conn) beginFragment(c *engine.Context, h header) *violation {
	a := &w.partial
	if a.payload == nil {
		a.payload = c.Alloc(0)
	}
	a.first |= h.first
	limit := w.maxMessage
	if a.first&compressedBit != 0 {
		limit = deflatedLimit(limit)
	}
	if h.length > uint64(limit-a.payload.Len()) {
		return tooBig(w.maxMessage)
	}
	if h.length == 0 {
		if a.empties == maxEmptyFragments {
			return violate(PolicyViolation, "a message has more than %d empty fragments", maxEmptyFragments)
		}
		a.empties++
	}
	a.missing, a.key = int(h.length), h.key
	return nil
}

// gather unmasks what there is of the current frame into the message.
func (w *conn) gather(c *engine.Context, in *bufpool.Buf) *violation {
	a := &w.partial
	piece, _ := in.Next(min(a.missing, in.Len()))
	had := a.payload.Len()
	if size := had + len(piece); size > a.payload.Footprint() {
		// Room ahead saves moving the message, but follows what has come and not what is announced.
		a.payload.Grow(min(a.missing, 4*size-had))
	}
	if len(piece) > 0 {
		a.key = mask(a.payload.Spare(len(piece)), piece, a.key)
		a.payload.Commit(len(piece))
		a.missing -= len(piece)
	}
	if a.first&^finalBit == opText {
		unchecked := a.payload.Bytes()[had-int(a.pending):]
		whole, ok := checkText(unchecked)
		if !ok {
			return badText()
		}
		a.pending = uint8(len(unchecked) - whole)
	}
	if a.missing > 0 || a.first&finalBit == 0 {
		return nil
	}
	return w.complete(c)
}

func (w *conn) complete(c *engine.Context) *violation {
	a := &w.partial
	text := a.first&opcodeBits == opText
	if a.first&compressedBit != 0 {
		packed := a.payload
		defer packed.Release()
		a.payload = c.Alloc(min(4*packed.Len(), w.maxMessage))
		if v := inflate(&a.payload.Buf, &packed.Buf, w.maxMessage); v != nil {
			return v
		}
		if text && !utf8.Valid(a.payload.Bytes()) {
			return badText()
		}
	}
	if a.pending > 0 {
		return badText()
	}
	m := newMessage(text, true)
	m.own(a.payload)
	*a = assembly{}
	w.deliver(c, m)
	return nil
}

func (w *conn) control(c *engine.Context, opcode byte, payload []byte) *violation {
	switch opcode {
	case opPing:
		w.answerPing(c, payload)
	case opPong:
		c.FireEvent(Pong{string(payload)})
	case opClose:
		theirs, v := parseClose(payload)
		if v != nil {
			return v
		}
		w.decideGoodbye(Close{Code: theirs.Code})
		w.endInput(c, Ended{Code: theirs.Code, Reason: theirs.Reason})
	}
	return nil
}

// answerPing owes a peer that is not reading only its latest answer (RFC 6455, section 5.5.3).
func (w *conn) answerPing(c *engine.Context, data []byte) {
	switch {
	case w.is(outputEnded):
	case c.Writable():
		if w.rare != nil {
			w.rare.pong = nil
		}
		_ = w.writeControl(c, opPong, data) // a failure has aborted the channel
	default:
		latest := string(data)
		w.rareState().pong = &latest
	}
}
