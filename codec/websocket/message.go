package websocket

import (
	"errors"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

var errNotText = errors.New("websocket: a text message must be UTF-8; send other bytes as binary")

// A Message is a whole text or binary message. One that a handler reads is borrowed, and is usually
// a view into the receive buffer: [engine.Hold] keeps it. It can be written as it is, to any
// channel and from any goroutine, offloaded or broadcast.
//
// The zero value is an empty binary message. A Message must not be copied.
type Message struct {
	text    bool
	checked bool // the text is known to be UTF-8
	data    *bufpool.Buf
	view    bufpool.View
	frames  *sharedFrames // set if the message is one of many copies
}

// Text returns a text message with a copy of s.
func Text(s string) *Message { return new(Message).SetText([]byte(s)) }

// Binary returns a binary message of p, on the terms of [Message.SetBinary].
func Binary(p []byte) *Message { return new(Message).SetBinary(p) }

// SetText is [Message.SetBinary] for text. Writing it fails unless p is UTF-8.
func (m *Message) SetText(p []byte) *Message { return m.set(true, p) }

// SetBinary makes m a binary message of p, and returns m. It neither copies nor allocates, so a
// writer can use one Message over and over. p is free again once the write has returned.
func (m *Message) SetBinary(p []byte) *Message { return m.set(false, p) }

func (m *Message) set(text bool, p []byte) *Message {
	m.text, m.checked, m.frames = text, false, nil
	m.data = m.view.OfBytes(p)
	return m
}

// IsText reports whether m is text and not binary.
func (m *Message) IsText() bool { return m.text }

// Bytes returns the payload, which is read-only and valid for as long as m is.
func (m *Message) Bytes() []byte { return m.payload().Bytes() }

// String returns a copy of the payload.
func (m *Message) String() string { return m.payload().String() }

// Buf lends out the payload of a message that was read, to pass on to a handler of bytes.
// Consuming or changing it changes m.
func (m *Message) Buf() *bufpool.Buf {
	m.checked, m.frames = false, nil
	return m.payload()
}

func (m *Message) payload() *bufpool.Buf {
	if m.data == nil {
		return m.view.OfBytes(nil)
	}
	return m.data
}

func (m *Message) opcode() byte {
	if m.text {
		return opText
	}
	return opBinary
}

func (m *Message) check() error {
	if m.text && !m.checked && !utf8.Valid(m.Bytes()) {
		return errNotText
	}
	return nil
}

// A pooledMessage is a message of this package's making.
type pooledMessage struct {
	Message
	held   *bufpool.Held // the payload, unless that is only a view
	shared *sharedFrames
}

var messages = sync.Pool{New: func() any { return new(pooledMessage) }}

func newMessage(text, checked bool) *pooledMessage {
	m := messages.Get().(*pooledMessage)
	m.text, m.checked = text, checked
	return m
}

func (m *pooledMessage) own(payload *bufpool.Held) { m.held, m.data = payload, &payload.Buf }

func (m *pooledMessage) share(frames *sharedFrames) {
	frames.users.Add(1)
	m.frames, m.shared = frames, frames
}

func (m *pooledMessage) Release() {
	if m.view.Clear(); m.held != nil {
		m.held.Release()
	}
	if m.shared != nil {
		m.shared.release()
	}
	m.data, m.frames, m.held, m.shared = nil, nil, nil, nil
	messages.Put(m)
}

func (m *Message) hold() *pooledMessage {
	kept := newMessage(m.text, m.checked)
	if kept.own(m.payload().Hold()); m.frames != nil {
		kept.share(m.frames)
	}
	return kept
}

func (m *pooledMessage) asHeld() engine.Held {
	return engine.Held{Msg: &m.Message, Size: m.held.Footprint(), Owner: m}
}

// HoldMessage implements [engine.Reused].
func (m *Message) HoldMessage() engine.Held { return m.hold().asHeld() }

// PrepareMessage implements the Preparer of package broadcast: the result is checked once, and
// framed and compressed once for each set of terms that its channels have agreed on.
func (m *Message) PrepareMessage() (engine.Held, error) {
	if err := m.check(); err != nil {
		return engine.Held{}, err
	}
	kept := m.hold()
	if kept.checked = true; kept.frames == nil {
		kept.share(frameSets.Get().(*sharedFrames))
	}
	return kept.asHeld(), nil
}

// sharedFrames is a message as servers send it, for each window size. 0 is for no compression.
type sharedFrames struct {
	users    atomic.Int64
	byWindow [maxWindowBits + 1]atomic.Pointer[bufpool.Held]
}

var frameSets = sync.Pool{New: func() any { return new(sharedFrames) }}

// frame returns a read-only frame of m. Loops that race here each make it, so that none waits.
func (s *sharedFrames) frame(m *Message, windowBits uint8) *bufpool.Buf {
	slot := &s.byWindow[windowBits]
	if slot.Load() == nil {
		first, payload := finalBit|m.opcode(), m.Bytes()
		if packed := deflate(payload, windowBits); packed != nil {
			defer packed.Release()
			first, payload = first|compressedBit, packed.Bytes()
		}
		if frame := plainFrame(first, payload); !slot.CompareAndSwap(nil, frame) {
			frame.Release()
		}
	}
	return &slot.Load().Buf
}

func (s *sharedFrames) release() {
	if s.users.Add(-1) > 0 {
		return
	}
	for i := range s.byWindow {
		if frame := s.byWindow[i].Load(); frame != nil {
			s.byWindow[i].Store(nil)
			frame.Release()
		}
	}
	frameSets.Put(s)
}
