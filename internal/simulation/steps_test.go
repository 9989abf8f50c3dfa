package simulation_test

import (
	"context"
	"errors"
	"net"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/whorl-engine/whorl/engine"
)

var errPlanned = errors.New("the program has failed on purpose")

// A step is something that a program can do. A kind of step is listed as often as it is to be common.
type step func(*party)

type stepSet struct{ polite, rude []step }

var loopSteps, remoteSteps stepSet

func init() {
	loopSteps = stepSet{
		polite: slices.Concat(slices.Repeat([]step{(*party).writeIfWritable}, 6), []step{
			(*party).flush, (*party).pause, (*party).blink, (*party).addMeddler, (*party).addMeddler, (*party).removeMeddler,
			(*party).replaceMeddler, (*party).runOffLoop, (*party).setTimer, (*party).changeTimer, (*party).replyLater,
			(*party).startFlood, (*party).writeRemotely, (*party).flushRemotely,
		}),
		rude: []step{
			(*party).write, (*party).close, (*party).close, (*party).closeWrite, (*party).abort, (*party).fail,
			(*party).refuseInput, (*party).shutDown,
		},
	}
	remoteSteps = stepSet{
		polite: []step{
			(*party).writeRemotely, (*party).writeRemotely, (*party).writeRemotely, (*party).writeRemotely,
			(*party).flushRemotely, (*party).pauseRemotely, (*party).talkAside,
		},
		rude: []step{(*party).closeRemotely, (*party).closeWriteRemotely, (*party).abortRemotely},
	}
}

func (p *party) act(from stepSet) {
	choices := from.polite
	if p.steps--; !p.polite && p.oneIn(2+p.steps) {
		choices = from.rude
	}
	next := pick(p.Rand(), choices...)
	name := runtime.FuncForPC(reflect.ValueOf(next).Pointer()).Name()
	p.note("%s", name[strings.LastIndexByte(name, '.')+1:])
	next(p)
}

func (p *party) isMute() bool { return p.isServer && p.serve != nil }

func (p *party) newRecord(v voice, size int) *record {
	p.note("write %d bytes in voice %d", size, v)
	return p.said.add(v, size)
}

func (p *party) recordSize() int { return p.scale(p.largest) }

// concluded takes the result of a write, which may fail only once the output has ended.
func (p *party) concluded(r *record, err error) {
	late := p.ending.Load()
	if p.said.conclude(r, err, !late); !late || !errors.Is(err, net.ErrClosed) {
		p.mustNotFail("a write of "+p.name, err)
	}
}

// promise returns one that, if it succeeds, vouches for r. Without r it is for a flush.
func (p *party) promise(r *record) *engine.Promise {
	promise := new(engine.Promise)
	promise.OnDone(p.listener(r))
	return promise
}

func (p *party) listener(r *record) func(struct{}, error) {
	done, late := p.expect("a promise of "+p.name), p.ending.Load()
	return func(_ struct{}, err error) {
		done()
		if p.note("promise: %v", err); r != nil && err == nil {
			p.said.conclude(r, nil, true)
		} else if r != nil && !late {
			p.mustNotFail("a promise of "+p.name, err)
		}
		if p.c.Channel().Loop().InLoop() {
			p.maybeAct()
		}
	}
}

func (p *party) write() { p.writeRecord(p.recordSize()) }

func (p *party) writeRecord(size int) {
	if p.isMute() {
		return
	}
	r := p.newRecord(mainVoice, size)
	var promise *engine.Promise
	if p.oneIn(3) {
		promise = p.promise(r)
	}
	messages, reclaim := p.wrap(p, r, true)
	defer reclaim()
	var err error
	for i := 0; i < len(messages) && err == nil; i++ {
		if i < len(messages)-1 || promise == nil {
			if err = p.c.Write(messages[i]); err != nil && promise != nil {
				_ = p.c.WriteWith(messages[i], promise) // to fail it
			}
		} else {
			err = p.c.WriteWith(messages[i], promise)
		}
	}
	p.concluded(r, err)
}

func (p *party) writeIfWritable() {
	if p.c.Writable() || p.ending.Load() && p.c.Channel().Backlog() == 0 {
		p.write()
	}
}

var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// writeRemotely does not wait for room.
func (p *party) writeRemotely() {
	ch := p.c.Channel()
	if p.isMute() || ch.Backlog() > ch.Limits().MaxBacklog {
		return
	}
	r := p.newRecord(mainVoice, p.recordSize())
	var promise *engine.Promise
	if p.oneIn(3) {
		promise = p.promise(r)
	}
	messages, reclaim := p.wrap(p, r, false)
	defer reclaim()
	p.concluded(r, ch.WriteWith(expired, messages[0], promise))
}

// talkAside has a goroutine write more than the backlog may take.
func (p *party) talkAside() {
	if p.isMute() || !p.heavy || !p.talking.CompareAndSwap(false, true) {
		return
	}
	p.mayBlock()
	p.Go(func() {
		defer p.talking.Store(false)
		for range 4 {
			r := p.newRecord(asideVoice, largestRecord)
			p.concluded(r, p.c.Channel().Write(p.plain(p, r)))
		}
	})
}

func (p *party) startFlood() {
	if p.heavy && !p.isMute() && !p.done {
		p.flood += p.scale(3 << 20)
		p.pump()
	}
}

func (p *party) pump() {
	for p.flood > 0 && p.c.Writable() {
		size := largestRecord + 1 - p.scale(largestRecord)
		p.flood = max(p.flood-size, 0)
		p.writeRecord(size)
	}
	p.tryToFinish()
}

func (p *party) flush() {
	var promise *engine.Promise
	if p.oneIn(2) {
		promise = p.promise(nil)
	}
	_ = p.c.Flush(promise)
}

func (p *party) flushRemotely() { p.c.Channel().Flush().OnDone(p.listener(nil)) }

func (p *party) pause() {
	p.paused = true
	p.c.PauseRead()
	p.wait(p.resume)
}

func (p *party) resume() {
	p.note("resume")
	p.paused = false
	p.c.ResumeRead()
}

func (p *party) blink() {
	p.c.PauseRead()
	p.resume()
}

func (p *party) pauseRemotely() {
	p.c.Channel().PauseRead()
	p.wait(p.c.Channel().ResumeRead)
}

func (p *party) runOffLoop() {
	if p.stage != opened || !p.polite { // a shutdown may stop the loop first
		engine.RunOffLoop(p.c, nil, func(context.Context) (int, error) { return 0, nil }, func(int, error) error { return nil })
		return
	}
	done := p.expect("the end of RunOffLoop")
	engine.RunOffLoop(p.c, nil, func(context.Context) (*party, error) { return p, nil }, func(got *party, err error) error {
		defer p.enter()()
		done()
		p.check(got == p || err != nil, "RunOffLoop has lost its result")
		p.maybeAct()
		return nil
	})
}

func (p *party) setTimer() {
	delay := p.moment()
	due := p.Elapsed() + delay
	var timer *engine.Timer
	timer = p.c.Schedule(delay, func() {
		defer p.enter()()
		i := slices.Index(p.timers, timer)
		p.check(i >= 0, "a timer of %s has fired that was not pending", p.name)
		p.check(p.Elapsed() >= due && p.stage == opened, "a timer of %s has fired early, or after the close", p.name)
		p.timers = slices.DeleteFunc(p.timers, func(t *engine.Timer) bool { return t == timer })
		p.maybeActFor(1)
	})
	p.timers = append(p.timers, timer)
}

func (p *party) changeTimer() {
	if len(p.timers) == 0 {
		return
	}
	pending := p.timers[0].Stop()
	p.check(pending || p.isClosing(), "a timer of %s was not pending", p.name)
	if p.oneIn(2) {
		p.timers[0].Reset(50_000_000)
	} else {
		p.timers = p.timers[1:]
	}
}

func (p *party) replyLater() {
	token := p.c.ReplyLater()
	p.wait(func() { p.Go(token.Release) })
}

func (p *party) close() {
	p.endOutput()
	p.stoppedIn = true
	_ = p.c.Close()
}

func (p *party) closeWrite() {
	p.endOutput()
	_ = p.c.CloseWrite()
}

func (p *party) closeRemotely() {
	p.endOutput()
	p.stoppedIn = true
	p.c.Channel().Close().OnDone(p.listener(nil))
}

func (p *party) closeWriteRemotely() {
	p.endOutput()
	p.c.Channel().CloseWrite()
}

func (p *party) abort()         { p.c.Abort(errPlanned) }
func (p *party) abortRemotely() { p.c.Channel().Abort(errPlanned) }
func (p *party) fail()          { p.c.FireError(errPlanned) }

func (p *party) refuseInput() {
	p.stoppedIn = true
	p.c.FireError(engine.BadInput(errPlanned))
}

// shutDown does not wait, since it is on the group's loop.
func (p *party) shutDown() {
	for _, c := range p.conversations {
		c.client.endOutput()
		c.server.endOutput()
	}
	g := pick(p.Rand(), p.groups...)
	_ = g.Next().Execute(func() { _ = g.Shutdown(context.Background()) })
}
