package simulation_test

import (
	"fmt"
	"sync/atomic"

	"github.com/whorl-engine/whorl/engine"
)

// A lifeCycle checks the order of a handler's callbacks.
type lifeCycle struct {
	*run
	name    string
	stage   stage
	inside  bool // an inbound callback
	removal func()
}

type stage int

const (
	added stage = iota + 1
	opened
	closed
	removed
)

// enter is for each inbound callback, which defers the result.
func (l *lifeCycle) enter() (leave func()) {
	l.check(!l.inside, "%s was re-entered", l.name)
	l.inside = true
	return func() { l.inside = false }
}

func (l *lifeCycle) reach(next stage) {
	defer l.enter()()
	l.check(l.stage == next-1 || next == removed && l.stage >= added && l.stage < removed,
		"%s went from stage %d of its life to stage %d", l.name, l.stage, next)
	l.stage = next
}

func (l *lifeCycle) OnAdd(*engine.Context) error {
	l.reach(added)
	l.removal = l.expect("OnRemove of " + l.name)
	return nil
}

func (l *lifeCycle) OnOpen(*engine.Context) error   { l.reach(opened); return nil }
func (l *lifeCycle) OnClose(*engine.Context, error) { l.reach(closed) }
func (l *lifeCycle) OnRemove(*engine.Context)       { l.reach(removed); l.removal() }

// A party is one end of a conversation: a handler that follows a random program, and checks what it is told.
type party struct {
	lifeCycle
	*conversation
	peer          *party
	isServer      bool
	awaitsAnswers bool // before it ends its output
	c             *engine.Context
	said          transcript

	steps     int // that the program has left
	flood     int // bytes that it is to write as fast as it may
	talking   atomic.Bool
	meddlers  []string
	everLaned bool
	timers    []*engine.Timer
	token     *engine.Token // keeps the channel open after the peer's EOF

	ending            atomic.Bool // what it writes from now on need not arrive
	endedIt           bool        // by a call of its own, which does not wait for lanes
	finishing, done   bool
	paused            bool
	writability       any // the last such event
	unfinishedBatch   bool
	sawEOF, stoppedIn bool
	cause             error
}

func (p *party) note(format string, args ...any) {
	p.run.note("%s: %s", p.name, fmt.Sprintf(format, args...))
}

// join adds the party to the end of a pipeline.
func (p *party) join(pipeline *engine.Pipeline) { pipeline.AddLast(engine.Named(p.name, p)) }

func (p *party) OnOpen(c *engine.Context) error {
	p.reach(opened)
	defer p.enter()()
	p.c = c
	p.note("open")
	p.Go(p.proceed)
	p.maybeAct()
	return nil
}

func (p *party) OnRead(c *engine.Context, msg any) error {
	defer p.enter()()
	p.check(p.stage == opened, "%s got a message at stage %d of its life", p.name, p.stage)
	p.check(!p.sawEOF, "%s got a message after the end of its input", p.name)
	p.check(!p.paused || p.everLaned || !p.heedsPause, "%s got a message while it was paused", p.name)
	if p.unfinishedBatch = true; p.isMute() {
		c.FireRead(msg)
	} else if p.hear(p.unwrap(msg)); p.isServer && p.oneIn(4) {
		p.write() // as the obvious program does, without asking whether it may
	}
	p.maybeAct()
	p.tryToFinish()
	return nil
}

func (p *party) hear(data []byte, whole bool) {
	p.note("read %d bytes", len(data))
	err := p.peer.said.hear(data, whole)
	p.check(err == nil, "%s: %v", p.name, err)
}

func (p *party) OnReadDone(*engine.Context) error {
	defer p.enter()()
	p.unfinishedBatch = false
	p.maybeAct()
	return nil
}

func (p *party) OnEvent(c *engine.Context, event any) error {
	defer p.enter()()
	p.note("event %T%[1]v", brief(event))
	switch event := event.(type) {
	case engine.Writability:
		p.check(event != p.writability || p.isClosing(), "%s got %+v twice", p.name, event)
		p.writability = event
		p.pump()
	case engine.InputClosed:
		p.check(!p.sawEOF, "%s got InputClosed twice", p.name)
		if p.sawEOF = true; p.done || p.isMute() || p.oneIn(2) {
			p.ending.Store(true)
		} else {
			p.token = c.ReplyLater()
		}
	case engine.Draining:
		p.ending.Store(true)
		p.stoppedIn = true
	default:
		p.notice(event)
	}
	c.FireEvent(event)
	p.maybeAct()
	p.tryToFinish()
	return nil
}

func (p *party) OnClose(_ *engine.Context, cause error) {
	p.reach(closed)
	defer p.enter()()
	p.note("closed: %v", cause)
	p.cause = cause
	p.ending.Store(true)
	p.mustNotFail(p.name, cause)
	p.maybeAct()
}

// proceed takes the program's next step, from a goroutine.
func (p *party) proceed() {
	switch {
	case p.steps == 0:
		p.onLoop(func() { p.finishing = true; p.tryToFinish() })
	case p.oneIn(2):
		p.onLoop(func() { p.maybeActFor(1); p.Go(p.proceed) })
	case p.oneIn(8) && p.stage == opened:
		p.steps--
		p.wait(func() { p.Go(p.proceed) })
	default:
		p.act(remoteSteps)
		p.Go(p.proceed)
	}
}

// onLoop does nothing if the loop has stopped.
func (p *party) onLoop(f func()) { _ = p.c.Channel().Loop().Execute(f) }

func (p *party) wait(then func()) { p.c.Channel().Loop().Schedule(p.moment(), then) }

func (p *party) maybeAct() { p.maybeActFor(3) }

func (p *party) maybeActFor(odds int) {
	for first := true; p.steps > 0 && (first && p.oneIn(odds) || !first && p.oneIn(2)); first = false {
		p.act(loopSteps)
	}
}

// tryToFinish ends the output once the program is over.
func (p *party) tryToFinish() {
	asked, _ := p.said.count()
	_, answered := p.peer.said.count()
	if !p.finishing || p.done || p.flood > 0 && !p.endedIt || p.awaitsAnswers && !p.sawEOF && answered < asked {
		return
	}
	if p.done = true; (!p.sawEOF || p.token != nil) && !p.isMute() {
		p.note("finish")
		p.endOutput()
		_ = p.c.CloseWrite()
	}
	if p.token != nil {
		p.token.Release()
	}
}

func (p *party) endOutput() {
	p.ending.Store(true)
	p.endedIt = true
}

// checkEnd checks that the party has read all that it should have.
func (p *party) checkEnd() {
	full := []voice{laneVoice}
	switch {
	case p.serve != nil && p.flawless():
		asked, _ := p.client.said.count()
		_, answered := p.server.said.count()
		p.check(answered == asked || p.client.saidLate(), "%s: %d of %d requests were answered", p.name, answered, asked)
		full = nil
	case p.serve != nil:
		return // its messages say themselves whether they are whole
	case !p.flawless() && (!p.sawEOF || p.truncated[p] || p.stoppedIn):
		return
	case p.peer.endedIt || p.peer.stoppedIn:
		full = nil
	}
	p.check(p.sawEOF, "%s never saw the end of its input", p.name)
	err := p.peer.said.missing(full...)
	p.check(err == nil, "%s has seen a clean end, but %v", p.name, err)
	p.check(!p.unfinishedBatch || !p.flawless(), "%s got no OnReadDone after its last message", p.name)
}

// saidLate reports whether the party wrote anything that did not have to arrive.
func (p *party) saidLate() bool {
	for _, said := range p.said.said {
		for _, r := range said {
			if !r.owed {
				return true
			}
		}
	}
	return false
}
