package bufpool

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"

	"github.com/whorl-engine/whorl/internal/build"
)

// A Leak is a buffer or a composite that has not been released.
type Leak struct {
	// Stack is where it was taken, as a traceback prints it.
	Stack string
}

// Leaks lists every buffer that is held now, apart from those of checked ledgers. It returns nil
// unless the program was built with the tag whorldebug.
func Leaks() []Leak { return everything.leaks() }

var everything tracker

// A tracker knows the live buffers. It does not refer to them, so that a lost one is collected.
type tracker struct{ live sync.Map }

type record struct {
	tracker *tracker
	callers []uintptr
}

func trackerFor(payer *Account) *tracker {
	if payer != nil && payer.ledger.tracker != nil {
		return payer.ledger.tracker
	}
	if build.Debug {
		return &everything
	}
	return nil
}

// track records who is taking the buffer, and logs that if owner, when given, is lost unreleased.
func track(t *tracker, owner *Held) *record {
	const depth, ownFrames = 32, 3
	r := &record{tracker: t, callers: make([]uintptr, depth)}
	r.callers = r.callers[:runtime.Callers(ownFrames, r.callers)]
	t.live.Store(r, nil)
	if owner != nil && t == &everything {
		runtime.AddCleanup(owner, (*record).logIfLive, r)
	}
	return r
}

func (r *record) forget() { r.tracker.live.Delete(r) }

func (r *record) logIfLive() {
	if _, live := r.tracker.live.Load(r); live {
		slog.Error("bufpool: a buffer was never released", "taken", r.stack())
	}
}

func (r *record) stack() string {
	var text strings.Builder
	for frames, more := runtime.CallersFrames(r.callers), true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return text.String()
}

func (t *tracker) leaks() []Leak {
	if t == nil {
		return nil
	}
	var all []Leak
	for r := range t.live.Range {
		all = append(all, Leak{Stack: r.(*record).stack()})
	}
	return all
}
