package sim

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"time"
)

// firstLook is how long a worker runs before it is suspected of being blocked.
const firstLook = 200 * time.Microsecond

// blockedStates are how a traceback describes a goroutine that waits for another. One that sleeps or
// is in a system call will go on by itself.
var blockedStates = []string{"select", "chan ", "sync.Cond", "sync.WaitGroup"}

// workers are the goroutines that run between the turns of the loops, one at a time. One that blocks
// is left to wait, and then runs beside the turn that wakes it.
type workers struct {
	mu      sync.Mutex
	queued  []func()
	started []*worker
	atRest  bool // all of those are known to be blocked
	isFree  bool
	dump    []byte
}

type worker struct {
	header  []byte // of its traceback; nil until it has begun
	blocked bool   // at the last look
	done    chan struct{}
}

func (ws *workers) add(f func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.isFree {
		go f()
	} else {
		ws.queued = append(ws.queued, f)
	}
}

func (ws *workers) waiting() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.queued)
}

func (ws *workers) any() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.queued)+len(ws.started) > 0
}

// start starts the i'th of those that are queued.
func (ws *workers) start(i int) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	f, w := ws.queued[i], &worker{done: make(chan struct{})}
	ws.queued, ws.started = slices.Delete(ws.queued, i, i+1), append(ws.started, w)
	go func() {
		defer ws.end(w)
		header := make([]byte, 32)
		header = header[:bytes.IndexByte(header[:runtime.Stack(header, false)], '[')+1]
		ws.mu.Lock()
		w.header = header
		ws.mu.Unlock()
		f()
	}()
}

func (ws *workers) end(w *worker) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.started = slices.DeleteFunc(ws.started, func(other *worker) bool { return other == w })
	close(w.done)
}

// recheck says that something may have woken a worker.
func (ws *workers) recheck() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.atRest = false
}

// awaitRest returns once every worker that has started has ended or is blocked. It goes by what the
// runtime says of them and not by how long they take, so a busy machine changes nothing.
func (ws *workers) awaitRest() {
	for wait, look := firstLook, false; ; wait, look = min(2*wait, time.Second), true {
		w := ws.busy(look)
		if w == nil {
			return
		}
		select {
		case <-w.done:
		case <-time.After(wait):
		}
	}
}

// busy returns a worker that is not blocked, or nil. Looking stops the world, so unless look is set a
// new worker is taken to be busy.
func (ws *workers) busy(look bool) *worker {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.atRest || len(ws.started) == 0 {
		return nil
	}
	if last := ws.started[len(ws.started)-1]; last.header == nil || !last.blocked && !look {
		return last
	}
	dump := ws.tracebacks()
	for _, w := range ws.started {
		_, state, _ := bytes.Cut(dump, w.header)
		if w.blocked = slices.ContainsFunc(blockedStates, func(s string) bool { return bytes.HasPrefix(state, []byte(s)) }); !w.blocked {
			return w
		}
	}
	ws.atRest = true
	return nil
}

func (ws *workers) tracebacks() []byte {
	for {
		if n := runtime.Stack(ws.dump, true); n < len(ws.dump) {
			return ws.dump[:n]
		}
		ws.dump = make([]byte, max(2*len(ws.dump), 32<<10))
	}
}

func (ws *workers) free() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, f := range ws.queued {
		go f()
	}
	ws.queued, ws.isFree = nil, true
}
