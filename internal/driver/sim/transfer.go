package sim

import (
	"sync"

	"github.com/whorl-engine/whorl/internal/driver"
)

type transferrer struct{ *Driver }

func (transferrer) CanTransfer() {}

// pipes is the home of a driver's pipes.
type pipes struct {
	mu   sync.Mutex
	data map[*driver.Pipe][]byte
}

func (h *pipes) fill(data []byte) *driver.Pipe {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.data == nil {
		h.data = map[*driver.Pipe][]byte{}
	}
	p := &driver.Pipe{Len: len(data), Home: h}
	h.data[p] = data
	return p
}

func (h *pipes) drain(p *driver.Pipe, n int) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	data, out := h.data[p]
	demand(out, "a pipe is not used after its release")
	h.data[p], p.Len = data[n:], p.Len-n
	return data[:n]
}

func (h *pipes) Read(p *driver.Pipe, dst []byte) error {
	copy(dst, h.drain(p, p.Len))
	return nil
}

func (h *pipes) Return(p *driver.Pipe) {
	h.drain(p, p.Len)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.data, p)
}

// Pipes returns how many of d's pipes have yet to be released.
func (d *Driver) Pipes() int {
	d.pipes.mu.Lock()
	defer d.pipes.mu.Unlock()
	return len(d.pipes.data)
}

// transferred takes up to n bytes from a payload's pipe or file.
func transferred(p *driver.Payload, n int) []byte {
	if p.Pipe != nil {
		return p.Pipe.Home.(*pipes).drain(p.Pipe, n)
	}
	data := make([]byte, n)
	n, err := readFile(p.File, data, p.Offset)
	demand(err == nil, "a file is readable while it is being sent")
	return data[:n]
}
