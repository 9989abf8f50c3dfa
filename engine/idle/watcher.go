package idle

import (
	"fmt"
	"time"

	"github.com/whorl-engine/whorl/engine"
)

// looks is how many times in a limit a busy channel is looked at.
const looks = 8

// A watcher measures quiet by its timer alone. A time taken from the loop would be that of the
// turn's start, and so too early after a slow callback.
//
// While the channel is busy the timer runs for a step at a time, and messages only set a flag. After
// a step without one it runs for the rest of the limit, until a message brings it back.
type watcher struct {
	engine.Stateful
	kind   Kind
	aborts bool
	limit  time.Duration
	timer  *engine.Timer

	stepping  bool // the timer is set for one step
	touched   bool // during that step
	count     int
	delivered int64

	unwritable  bool
	inputClosed bool
	excused     bool // at the last look
}

// An outputWatcher sees writes too. Only the kinds that need to are in the way of them.
type outputWatcher struct{ watcher }

func newWatcher(kind Kind, limit time.Duration, aborts bool) engine.Handler {
	if limit <= 0 {
		panic("idle: the limit must be positive, not " + limit.String())
	}
	h := &outputWatcher{watcher{kind: kind, limit: limit, aborts: aborts, excused: true}}
	if kind == Read {
		return &h.watcher
	}
	return h
}

func (w *watcher) step() time.Duration { return w.limit / looks }

func (w *watcher) OnOpen(c *engine.Context) error {
	w.unwritable = !c.Writable()
	w.stepping, w.touched = false, false
	w.timer = c.Schedule(w.limit, func() { w.look(c) })
	return nil
}

func (w *watcher) OnRemove(*engine.Context) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *watcher) touch() {
	if w.stepping {
		w.touched = true
	} else if w.timer != nil {
		w.restart()
	}
}

func (w *watcher) restart() {
	w.stepping, w.touched, w.count = true, false, 0
	w.timer.Reset(w.step())
}

func (w *watcher) look(c *engine.Context) {
	wasStepping := w.stepping
	w.stepping = false
	held := w.kind&Read != 0 && !c.Reading() || w.kind == Read && w.inputClosed
	w.excused = !w.unwritable && (held || w.kind == stall && c.Channel().Backlog() == 0)
	moved := (w.kind != Read || held) && w.outputMoved(c)
	switch {
	case w.excused:
		w.touched, w.count = false, 0
		w.timer.Reset(w.limit)
	case w.touched || moved:
		w.restart()
	case wasStepping:
		w.timer.Reset(w.limit - w.step())
	case w.aborts:
		c.Abort(fmt.Errorf("%w: %v for %v", ErrTimeout, w.kind, w.limit))
	default:
		w.count++
		w.timer.Reset(w.limit)
		c.FireEvent(Event{w.kind, w.count})
	}
}

func (w *watcher) outputMoved(c *engine.Context) bool {
	before := w.delivered
	w.delivered = c.Delivered()
	return w.delivered > before
}

func (w *watcher) OnRead(c *engine.Context, msg any) error {
	if w.kind&Read != 0 {
		w.touch()
	}
	c.FireRead(msg)
	return nil
}

// OnResume gives the peer a whole limit from the end of a pause.
func (w *watcher) OnResume(*engine.Context) error {
	if w.kind&Read != 0 {
		w.touch()
	}
	return nil
}

func (w *watcher) OnEvent(c *engine.Context, event any) error {
	switch e := event.(type) {
	case engine.InputClosed:
		w.inputClosed = true
	case engine.Writability:
		// Time in which the channel had an excuse must not count against it.
		if w.unwritable = !e.Writable; !c.Reading() || w.inputClosed {
			w.touch()
		}
	}
	c.FireEvent(event)
	return nil
}

// OnWrite does not count a write that only adds to a backlog.
func (w *outputWatcher) OnWrite(c *engine.Context, msg any) error {
	if !w.unwritable && (w.kind != stall || w.excused) {
		w.touch()
	}
	return c.Write(msg)
}

func (w *outputWatcher) OnWriteFile(c *engine.Context, region *engine.FileRegion) error {
	return w.OnWrite(c, region)
}
