package engine

import (
	"context"
	"time"
)

// abortGrace is how long Shutdown waits for the loops to abort their channels, which takes no time
// unless a handler is stuck.
const abortGrace = time.Second

// Shutdown closes the group's listeners, cancels its dials and sends [Draining] through every
// pipeline. When the channels have closed it stops the loops, and returns nil. If ctx ends first,
// it aborts what remains and returns ctx's error. It may be called again.
//
// On one of the group's own loops it begins the shutdown, cannot wait, and returns [ErrDeadlock].
func (g *Group) Shutdown(ctx context.Context) error {
	if !g.draining.Swap(true) {
		g.members.Add(1) // so that the leave below notices a group that is empty already
		g.endLife()
		for _, l := range g.runningLoops() {
			l.post(taskFunc(func() { insist(func() { l.eachChannel((*Channel).drain) }) }))
		}
		g.leave()
	}
	if g.inLoop() {
		context.AfterFunc(ctx, g.stop)
		return ErrDeadlock
	}
	select {
	case <-g.stopped.Done():
		return nil
	case <-ctx.Done():
	}
	cutShort := g.members.Load() > 0
	g.stop()
	select {
	case <-g.stopped.Done():
		if !cutShort {
			return nil
		}
	case <-time.After(abortGrace):
	}
	return ctx.Err()
}

// Stopped returns a future that succeeds once a shutdown has finished.
func (g *Group) Stopped() *Future[struct{}] { return &g.stopped }

// join adds a member from outside, unless the group is shutting down.
func (g *Group) join() bool {
	if g.members.Add(1); g.draining.Load() {
		g.leave()
		return false
	}
	return true
}

func (g *Group) leave() {
	if g.members.Add(-1) == 0 && g.draining.Load() {
		g.stop()
	}
}

func (g *Group) stop() {
	if g.stopping.Swap(true) {
		return
	}
	for _, l := range g.runningLoops() {
		l.wake()
	}
	g.loopEnded(nil)
}

func (g *Group) loopEnded(l *Loop) {
	g.mu.Lock()
	delete(g.running, l)
	last := len(g.running) == 0 && g.stopping.Load()
	g.mu.Unlock()
	if last {
		g.stopped.settle(struct{}{}, nil)
	}
}
