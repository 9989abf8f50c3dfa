package engine

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/internal/stacks"
)

const (
	defaultStallThreshold = 250 * time.Millisecond
	// looksPerStall is how often in a row a loop must be seen in the same turn. Several looks, rather
	// than the clock, keep a process that was suspended from passing for a stalled one.
	looksPerStall = 3
	// profileInterval limits the goroutine profiles, whose cost grows with the program.
	profileInterval = time.Second

	// The pprof labels of a loop's goroutine.
	groupLabel = "whorl.group"
	loopLabel  = "whorl.loop"
)

var groupCount atomic.Int64

// A watchdog reports loops that stay in one turn for too long. It is a timer that the loops start,
// and that stops once they are all asleep.
type watchdog struct {
	group    *Group
	interval time.Duration // 0 if it is off
	armed    atomic.Bool
	timer    *time.Timer

	mu       sync.Mutex // taken by looks only
	seen     []sighting
	profiled time.Time
}

type sighting struct {
	phase uint64
	looks int // that have found it unchanged
}

func (w *watchdog) prepare(g *Group) {
	if g.config.StallThreshold < 0 || g.info.Backend == Blocking {
		return
	}
	w.group, w.interval = g, max(g.config.StallThreshold/looksPerStall, time.Millisecond)
	w.seen = make([]sighting, g.info.Loops)
	w.timer = time.AfterFunc(time.Hour, w.look)
	w.timer.Stop()
}

// beginWork makes the loop's phase odd, and endWork even. Polling and yielding lie outside.
func (l *Loop) beginWork() {
	l.phase.Store(l.phase.Load() + 2 | 1)
	l.group.watchdog.arm()
}

func (l *Loop) endWork() { l.phase.Store(l.phase.Load() + 1) }

func (w *watchdog) arm() {
	if w.interval > 0 && !w.armed.Load() && !w.armed.Swap(true) {
		w.timer.Reset(w.interval)
	}
}

func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed.Store(false) // a turn that begins from here on arms it again
	for i, l := range w.group.loops {
		phase, seen := l.phase.Load(), &w.seen[i]
		if phase != seen.phase {
			*seen = sighting{phase: phase}
		} else {
			seen.looks++
		}
		switch {
		case phase%2 == 0:
		case seen.looks < looksPerStall:
			w.arm()
		case seen.looks == looksPerStall:
			w.report(l)
		}
	}
}

func (w *watchdog) report(l *Loop) {
	attrs := []any{"loop", l.String()}
	if now := time.Now(); now.Sub(w.profiled) >= profileInterval {
		w.profiled = now
		for _, stack := range stacks.Labelled(l.labels()...) {
			attrs = append(attrs, blame(stack)...)
		}
	}
	w.group.log.report("whorl: a loop is stalled", fmt.Errorf("one turn has taken more than %v", w.interval*looksPerStall), attrs...)
	l.meter.stalls.Add(1)
}

func (l *Loop) labels() []string {
	return []string{groupLabel, strconv.FormatInt(l.group.number, 10), loopLabel, strconv.Itoa(l.index)}
}

// blame names the callback that a loop is in and the line that it is stuck at. It returns nothing
// for the stack of a goroutine that merely inherited the loop's labels.
func blame(stack stacks.Stack) []any {
	const engine = "github.com/whorl-engine/whorl/engine."
	if !strings.Contains(stack.String(), engine+"(*Loop).turn") {
		return nil
	}
	var handler, line string
	for _, frame := range stack { // from the innermost
		if strings.HasPrefix(frame.Function, engine) {
			if handler != "" {
				break
			}
			continue
		}
		if handler = frame.Function; line == "" && !frame.Standard() {
			line = frame.Line
		}
	}
	return []any{"handler", handler, "at", line, "stack", stack.String()}
}
