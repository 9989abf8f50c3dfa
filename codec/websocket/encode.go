package websocket

import (
	crand "crypto/rand"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// smallPayload is the most that is copied in order to be written in one piece with its header.
const smallPayload = 1<<10 - maxHeader

var errClosing = fmt.Errorf("websocket: the close frame has been sent: %w", net.ErrClosed)

// maskKeys must not be predictable (RFC 6455, section 10.3), and crypto/rand can cost a system call.
var maskKeys = engine.NewLocal(func(*engine.Loop) *rand.ChaCha8 {
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // it never fails
	return rand.NewChaCha8(seed)
})

func (w *conn) OnWrite(c *engine.Context, msg any) error {
	if w.is(outputEnded) {
		return errClosing
	}
	switch m := msg.(type) {
	case *Message:
		return w.writeMessage(c, m)
	case *bufpool.Buf:
		return w.writeData(c, opBinary, m)
	case Ping:
		return w.writeControl(c, opPing, []byte(m.Data))
	case Pong:
		return w.writeControl(c, opPong, []byte(m.Data))
	case Close:
		if err := m.check(); err != nil {
			return err
		}
		w.rareState().goodbye = m
		c.Channel().Close() // from the end of the pipeline, so that every handler has its say
		return nil
	}
	return c.Write(msg)
}

func (w *conn) writeMessage(c *engine.Context, m *Message) error {
	if m.frames != nil && !w.client {
		switch size := m.data.Len(); {
		case size <= smallPayload && (size < leastDeflated || w.windowBits == 0):
			return c.Write(m.frames.frame(m, 0))
		case w.windowBits != 0:
			return c.Write(m.frames.frame(m, w.windowBits))
		}
	}
	if err := m.check(); err != nil {
		return err
	}
	return w.writeData(c, m.opcode(), m.payload())
}

func (w *conn) writeData(c *engine.Context, opcode byte, payload *bufpool.Buf) error {
	if packed := deflate(payload.Bytes(), w.windowBits); packed != nil {
		defer packed.Release()
		opcode, payload = opcode|compressedBit, &packed.Buf
	}
	if w.client || payload.Len() <= smallPayload {
		return w.writeCopy(c, finalBit|opcode, payload.Bytes())
	}
	head := bufpool.Get(maxHeader)
	head.Commit(len(appendHeader(head.Spare(maxHeader)[:0], finalBit|opcode, payload.Len())))
	if err := writeAndRelease(c, head); err != nil {
		return err
	}
	return c.Write(payload)
}

func (w *conn) writeControl(c *engine.Context, opcode byte, payload []byte) error {
	if len(payload) > maxControl {
		return fmt.Errorf("websocket: a ping or pong of %d bytes is past the limit of %d", len(payload), maxControl)
	}
	return w.writeCopy(c, finalBit|opcode, payload)
}

func (w *conn) writeCopy(c *engine.Context, first byte, payload []byte) error {
	if !w.client {
		return writeAndRelease(c, plainFrame(first, payload))
	}
	key := uint32(maskKeys.Get(c.Channel().Loop()).Uint64())
	size := maxHeader
	if len(payload) <= smallPayload {
		size += len(payload)
	}
	out := bufpool.Get(size)
	head := appendHeader(out.Spare(size)[:0], first, len(payload))
	head[1] |= maskedBit
	out.Commit(len(binary.LittleEndian.AppendUint32(head, key)))
	if len(payload) > smallPayload { // with its header, a round size would take a block twice as large
		if err := writeAndRelease(c, out); err != nil {
			return err
		}
		out = bufpool.Get(len(payload))
	}
	mask(out.Spare(len(payload)), payload, key)
	out.Commit(len(payload))
	return writeAndRelease(c, out)
}

// plainFrame returns a frame that is not masked.
func plainFrame(first byte, payload []byte) *bufpool.Held {
	size := maxHeader + len(payload)
	frame := bufpool.Get(size)
	frame.Commit(len(append(appendHeader(frame.Spare(size)[:0], first, len(payload)), payload...)))
	return frame
}

func writeAndRelease(c *engine.Context, b *bufpool.Held) error {
	err := c.Write(&b.Buf)
	b.Release()
	return err
}
