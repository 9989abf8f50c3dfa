package web

import (
	"sync"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
)

var remotes sync.Pool

func takeRemote() *remote {
	m, ok := remotes.Get().(*remote)
	if !ok {
		m = new(remote)
		m.task, m.steps = m.run, m.firstSteps[:0]
	}
	m.holders.Store(2)
	return m
}

// Recycle promises that nothing will use w or its request, or any slice of that, once the handler
// that [Offload] called has returned. Their memory then serves a later request, which spares the
// collector over a kilobyte. Only that handler may call it; elsewhere it does nothing.
func (w *Reply) Recycle() {
	if m := w.x.remote; m != nil {
		m.recycles = true
	}
}

// letGo is called by the handler's goroutine and by the loop, each when it has finished with m. If
// either cannot be sure of that it makes no call, and m is left to the collector.
func (m *remote) letGo() {
	if m.holders.Add(-1) > 0 {
		return
	}
	x, w := &m.exchange, &m.exchange.reply
	*m = remote{
		task: m.task, steps: m.steps, spare: m.spare, request: Request{Header: m.request.Header[:0]},
		exchange: exchange{memory: x.memory[:0], reply: Reply{head: httpseam.Head{Fields: w.head.Fields[:0]}, pending: w.pending[:0]}},
	}
	remotes.Put(m)
}
