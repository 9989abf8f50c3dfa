package web

import (
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// An inflow is the part of a request's body that has left the loop and is still to be read. The
// remote's mutex guards it.
type inflow struct {
	bytes   bufpool.Composite
	trailer Header
	end     error // io.EOF after the whole body
	wanted  bool  // the server has been asked for the body, and not been asked to stop since

	interruption error
}

func (f *inflow) abandon(cause error) {
	if f.end == nil || f.bytes.Len() > 0 {
		f.end = cause
	}
	f.bytes.Reset()
}

// takeBody runs on the loop.
func (m *remote) takeBody(piece *bufpool.Buf, last bool, trailer Header) {
	m.mu.Lock()
	f := &m.body
	if f.bytes.Append(piece); last {
		f.trailer, f.end = trailer.Clone(), io.EOF
	}
	full := !last && f.bytes.Len() >= window
	f.wanted = f.wanted && !full
	m.wake()
	m.mu.Unlock()
	if full {
		m.stream.WantBody(false)
	}
}

func (m *remote) bodyIsFull() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.body.end == nil && m.body.bytes.Len() >= window
}

func (m *remote) read(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for f := &m.body; ; {
		switch {
		case f.interruption != nil:
			return 0, f.interruption
		case !f.wanted && f.end == nil && f.bytes.Len() <= window/2:
			f.wanted = true
			m.mu.Unlock()
			m.WantBody(true)
			m.mu.Lock()
		case f.bytes.Len() > 0 || len(p) == 0:
			return f.bytes.Read(p)
		case f.end != nil:
			m.request.Trailer = f.trailer
			return 0, f.end
		case engine.CurrentLoop() != nil:
			return 0, errNotGathered
		default:
			m.changed.Wait()
		}
	}
}
