package simulation_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/whorl-engine/whorl/engine"
)

// Meddlers are handlers that come and go at any time and place, and must change nothing that passes.
const mostMeddlers = 4

// A passer passes everything on at once.
type passer struct {
	lifeCycle
	party *party
}

func (m *passer) OnRead(c *engine.Context, msg any) error {
	defer m.enter()()
	m.check(m.stage == opened, "%s got a message at stage %d of its life", m.name, m.stage)
	if m.oneIn(30) && !c.Removed() {
		m.party.dismiss(m.name)
	}
	c.FireRead(msg)
	return nil
}

func (m *passer) OnEvent(c *engine.Context, event any) error {
	defer m.enter()()
	c.FireEvent(event)
	return nil
}

func (*passer) OnWrite(c *engine.Context, msg any) error { return c.Write(msg) }

func (*passer) OnEnd(c *engine.Context, how engine.Ending) error { return c.End(how) }

// A hoarder holds output back until a flush.
type hoarder struct {
	lifeCycle
	held []engine.Held
}

func (m *hoarder) OnWrite(c *engine.Context, msg any) error {
	held := engine.Hold(msg)
	m.held = append(m.held, held)
	c.AddBacklog(held.Size)
	return nil
}

func (m *hoarder) OnFlush(c *engine.Context, p *engine.Promise) error {
	if err := m.pass(c); err != nil && p != nil {
		return c.WriteWith("", p) // which fails it
	}
	return c.Flush(p)
}

func (m *hoarder) pass(c *engine.Context) (err error) {
	for len(m.held) > 0 {
		next := m.held[0]
		m.held = m.held[1:]
		if c.AddBacklog(-next.Size); err == nil {
			err = c.Write(next.Msg)
		}
		next.Release()
	}
	return err
}

func (m *hoarder) OnRemove(c *engine.Context) {
	m.lifeCycle.OnRemove(c)
	_ = m.pass(c)
}

// lane returns an offloaded handler that passes messages on. A server's may also write, if it stands
// behind the codecs. A client's could wait for ever for a server that waits for it.
func (p *party) lane(writes bool) engine.Handler {
	p.everLaned = true
	if writes = writes && p.isServer && !p.isMute() && !p.replying && p.oneIn(2); writes {
		p.replying = true
		if p.heavy {
			p.mayBlock()
		}
	}
	return engine.Offload(p.executor, func(w *engine.Work, msg any) error {
		if writes {
			r := p.newRecord(laneVoice, 100)
			p.said.conclude(r, w.Write(p.plain(p, r)), false)
		}
		return w.FireRead(msg)
	})
}

// newMeddler makes one for the front of the pipeline, or for behind its codecs.
func (p *party) newMeddler(front bool) engine.Handler {
	p.meddled++
	name := fmt.Sprint(p.name, "'s meddler ", p.meddled)
	if front {
		name += inFront
	}
	life := lifeCycle{run: p.run, name: name}
	var h engine.Handler
	switch p.Rand().IntN(3) {
	case 0:
		h = &passer{life, p}
	case 1:
		h = &hoarder{lifeCycle: life}
	default:
		h = p.lane(!front)
	}
	p.note("%s is a %T", name, h)
	p.meddlers = append(p.meddlers, name)
	return engine.Named(name, h)
}

const inFront = " in front"

func isInFront(name string) bool { return strings.HasSuffix(name, inFront) }

func (p *party) addMeddler() {
	if p.stage != opened || p.isClosing() || len(p.meddlers) == mostMeddlers {
		return
	}
	pipeline := p.c.Pipeline()
	var err error
	switch next := pick(p.Rand(), append(slices.Clone(p.meddlers), p.name, p.name, "")...); next {
	case "":
		err = pipeline.AddFirst(p.newMeddler(true))
	default:
		err = pipeline.AddBefore(next, p.newMeddler(next != p.name && isInFront(next)))
	}
	p.note("pipeline %v", pipeline)
	p.check(err == nil, "%s cannot add a handler: %v", p.name, err)
}

func (p *party) isClosing() bool { return p.c.Channel().Context().Err() != nil }

func (p *party) forget(name string) {
	// A file that is being streamed through a handler cannot do without it.
	p.excused = p.excused || strings.Contains(p.c.Pipeline().String(), "fileStreamer")
	p.note("%s leaves", name)
	p.meddlers = slices.DeleteFunc(p.meddlers, func(other string) bool { return other == name })
}

func (p *party) dismiss(name string) {
	p.forget(name)
	err := p.c.Pipeline().Remove(name)
	p.check(err == nil, "%s cannot remove a handler: %v", p.name, err)
}

func (p *party) removeMeddler() {
	if p.stage == opened && len(p.meddlers) > 0 {
		p.dismiss(pick(p.Rand(), p.meddlers...))
	}
}

func (p *party) replaceMeddler() {
	if p.stage == opened && !p.isClosing() && len(p.meddlers) > 0 {
		name := pick(p.Rand(), p.meddlers...)
		p.forget(name)
		err := p.c.Pipeline().Replace(name, p.newMeddler(isInFront(name)))
		p.check(err == nil, "%s cannot replace a handler: %v", p.name, err)
	}
}
