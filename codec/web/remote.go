package web

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

// window is how much may wait between the loop and a goroutine, in each direction.
const window = 256 << 10

// A remote is a detached exchange. To its reply it is a stream, whose calls it queues for the loop
// to make on the real one.
type remote struct {
	exchange exchange
	request  Request
	loop     *engine.Loop
	task     func()
	cancel   context.CancelCauseFunc
	passedOn bool // by a handler under Offload, whose return then does not end the reply
	recycles bool
	holders  atomic.Int32

	serving  atomic.Bool // that handler has yet to return
	answered atomic.Bool

	// The loop's own.
	stream httpseam.Stream // nil once it takes no more calls
	spare  []step
	owed   int // bytes that the stream has taken, but had no room for

	mu         sync.Mutex
	changed    sync.Cond
	steps      []step
	firstSteps [2]step
	posted     bool
	unsent     int   // bytes that are in steps or owed
	err        error // why steps are refused
	body       inflow
}

// A step is a call of the stream.
type step struct {
	call    func(httpseam.Stream, *step) error
	final   bool
	prepare func() // comes before a final call, while the body is still there
	msg     engine.Held
	size    int
	head    *httpseam.Head // the reply's own, which no longer changes
	lines   httpseam.Lines
}

// queue takes over s. If that has data, a goroutine first waits for room.
func (m *remote) queue(s step) error {
	if s.final {
		m.answered.Store(true)
	}
	m.mu.Lock()
	for s.size > 0 && !s.final && m.unsent >= window && m.err == nil && engine.CurrentLoop() == nil {
		m.changed.Wait()
	}
	err, post := m.err, !m.posted
	if err == nil {
		m.steps, m.unsent, m.posted = append(m.steps, s), m.unsent+s.size, true
	}
	m.mu.Unlock()
	if err != nil {
		s.msg.Release()
	} else if post {
		if err = m.loop.Execute(m.task); err != nil {
			m.drop(err)
		}
	}
	return err
}

// drop releases the steps that a stopping loop will not take. That loop may still be using the stream.
func (m *remote) drop(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.steps {
		m.steps[i].msg.Release()
	}
	m.steps, m.err = nil, cause
}

// run makes the queued calls, on the loop.
func (m *remote) run() {
	m.mu.Lock()
	steps := m.steps
	m.steps, m.posted = m.spare, false
	m.mu.Unlock()
	ended := false
	for i := range steps {
		if s, stream := &steps[i], m.stream; stream != nil {
			if m.owed += s.size; s.final {
				if s.prepare != nil {
					s.prepare()
				}
				m.close(ErrEnded)
				ended = true
			}
			if err := s.call(stream, s); err != nil && !s.final {
				m.fail(clientLeft(err))
			}
		}
		steps[i].msg.Release()
	}
	clear(steps)
	if m.spare = steps[:0]; m.stream != nil {
		_ = m.stream.Flush() // a failure closes the channel, which cancels the exchange
	}
	if m.grantRoom(); ended && !m.isPosted() {
		m.letGo()
	}
}

func (m *remote) isPosted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.posted
}

func (m *remote) grantRoom() {
	if m.owed == 0 || m.stream == nil || !m.stream.Writable() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unsent >= window {
		m.wake()
	}
	m.unsent, m.owed = m.unsent-m.owed, 0
}

func (m *remote) wake() {
	m.changed.Broadcast()
	m.exchange.c.HandOff()
}

// fail aborts the reply from the loop's side.
func (m *remote) fail(cause error) {
	if stream := m.stream; stream != nil {
		m.close(cause)
		stream.Abort(cause)
	}
}

// close parts the exchange from the stream.
func (m *remote) close(cause error) {
	m.stream = nil
	m.cancel(cause)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = cause
	m.body.abandon(cause)
	m.changed.Broadcast()
}

func holding(b *bufpool.Buf, s step) step {
	s.msg, s.size = engine.Hold(b), b.Len()
	return s
}

func (s *step) buf() *bufpool.Buf { return s.msg.Msg.(*bufpool.Buf) }

// Running implements [httpseam.Worker].
func (m *remote) Running() bool { return m.serving.Load() || !m.answered.Load() }

func (m *remote) Context() *engine.Context { return m.exchange.c }

func (m *remote) Writable() bool { return true } // a write waits instead

func (m *remote) Flush() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err // each batch of steps is flushed
}

func (m *remote) WantBody(bool) {
	_ = m.queue(step{call: func(to httpseam.Stream, _ *step) error {
		to.WantBody(!m.bodyIsFull())
		return nil
	}})
}

func (m *remote) Interim(status int, fields httpseam.Lines) error {
	return m.queue(step{size: len(fields) + 1, call: func(to httpseam.Stream, _ *step) error { return to.Interim(status, fields) }})
}

func (m *remote) Send(h *httpseam.Head, body *bufpool.Buf) error {
	return m.queue(holding(body, step{final: true, head: h, call: func(to httpseam.Stream, s *step) error {
		return to.Send(s.head, s.buf())
	}}))
}

func (m *remote) Start(h *httpseam.Head) error {
	return m.queue(step{head: h, call: func(to httpseam.Stream, s *step) error { return to.Start(s.head) }})
}

func (m *remote) Write(b *bufpool.Buf) error {
	return m.queue(holding(b, step{call: func(to httpseam.Stream, s *step) error { return to.Write(s.buf()) }}))
}

func (m *remote) WriteFile(region *engine.FileRegion) error {
	held := engine.Hold(region)
	size := int(min(region.Length+int64(held.Size), window))
	return m.queue(step{msg: held, size: size, call: func(to httpseam.Stream, s *step) error {
		return to.WriteFile(s.msg.Msg.(*engine.FileRegion))
	}})
}

func (m *remote) End(trailer httpseam.Lines) error {
	return m.queue(step{final: true, lines: trailer, call: func(to httpseam.Stream, s *step) error { return to.End(s.lines) }})
}

func (m *remote) Abort(cause error) {
	_ = m.queue(step{final: true, call: func(to httpseam.Stream, _ *step) error {
		to.Abort(cause)
		return nil
	}})
}

func (m *remote) Upgrade(h *httpseam.Head, init engine.Init) error {
	var unread []byte
	return m.queue(step{final: true, prepare: func() { unread = m.takeUnread() }, call: func(to httpseam.Stream, _ *step) error {
		c := to.Context()
		return to.Upgrade(h, func(p *engine.Pipeline) {
			if init(p); len(unread) > 0 {
				c.FireRead(new(bufpool.View).OfBytes(unread))
			}
		})
	}})
}
