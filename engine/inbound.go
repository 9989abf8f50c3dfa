package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/whorl-engine/whorl/bufpool"
)

// FireRead lends msg to the next [ReadHandler]. Once the channel is closing it does nothing.
func (c *Context) FireRead(msg any) {
	c.checkedLoop()
	if held, ok := msg.(*bufpool.Held); ok {
		msg = &held.Buf
	}
	next := c.next
	if next == nil || next.reader == nil || c.state&removed|next.state&(busy|fresh) != 0 || c.ch.is(closing|dead) {
		if c.state&removed != 0 {
			c.ch.noteRead() // what a handler leaves behind can come at any time
		}
		c.ch.readAt(c.after(hookRead), msg)
		return
	}
	// This is readAt again, since a call less on each hop is worth it.
	next.state |= busy
	defer func() {
		if next.state&busy != 0 {
			next.crashed(recover())
		}
	}()
	next.leave(next.reader.OnRead(next, msg))
}

// FireEvent passes an event to the next [EventHandler].
func (c *Context) FireEvent(event any) {
	c.checkedLoop()
	c.ch.eventAt(c.after(hookEvent), event)
}

// FireError has the effect of returning err from a callback, for a timer or a future's listener.
// Inside OnError it passes err on.
func (c *Context) FireError(err error) {
	c.checkedLoop()
	c.raise(err)
}

// readAt delivers msg to c, or to the end of the pipeline if that is nil. The same goes for eventAt
// and errorAt.
func (ch *Channel) readAt(c *Context, msg any) {
	if c == nil || c.state&(busy|fresh) != 0 || ch.is(closing|dead) {
		ch.readSlowly(c, msg)
		return
	}
	// This is invoke, spelled out for the call that matters most.
	c.state |= busy
	defer c.contain()
	c.leave(c.reader.OnRead(c, msg))
}

func (ch *Channel) readSlowly(c *Context, msg any) {
	c = ready(c, hookRead)
	incoming, isIncoming := msg.(*Incoming)
	switch {
	case ch.is(closing | dead):
	case c != nil:
		c.invoke(hookRead, msg)
	case isIncoming:
		incoming.admit(ch.loop())
	case ch.loop().group.config.rig.End != nil:
		ch.loop().group.config.rig.End.Message(msg)
	default:
		ch.fail(fmt.Errorf("whorl: no handler took a message of type %T", msg))
	}
}

// ready returns the context that is to get what is bound for c. A handler may fire something from
// its OnAdd or OnOpen, and those behind it must have had theirs before they get it.
func ready(c *Context, hook hooks) *Context {
	for c != nil && c.state&fresh != 0 {
		c.ch.pipeline.introduce(c, hookAdd)
		if c.ch.is(opened) {
			c.ch.pipeline.introduce(c, hookOpen)
		}
		if c.state&removed == 0 {
			break
		}
		c = c.after(hook)
	}
	return c
}

// introduce makes a life-cycle callback on the handlers up to last that have not had it.
func (p *Pipeline) introduce(last *Context, hook hooks) {
	for c := p.first; c != nil && last.told&hook == 0 && last.state&removed == 0; c = c.successor() {
		c.once(hook)
	}
}

func (ch *Channel) eventAt(c *Context, event any) {
	if c = ready(c, hookEvent); ch.is(dead) {
		return
	}
	if c != nil {
		c.invoke(hookEvent, event)
		return
	}
	if end := ch.loop().group.config.rig.End; end != nil {
		end.Event(event)
	}
	switch event.(type) {
	case Draining:
		ch.pause(forDraining)
		ch.set(closeWhenDone)
	case InputClosed:
		ch.set(closeWhenDone)
	}
}

func (ch *Channel) fireEvent(event any) { ch.eventAt(nextWith(ch.pipeline.first, hookEvent), event) }

// A fault is an error on its way through the pipeline.
type fault struct {
	err    error
	source *Context // nil if it is the engine's
}

// raise starts an error on its way, at the handler that had it.
func (c *Context) raise(err error) {
	if err == nil {
		return
	}
	first := c
	if c.hooks&hookError == 0 || c.state&(removed|handlingError) != 0 {
		first = c.after(hookError)
	}
	c.ch.errorAt(first, &fault{err, c})
}

func (ch *Channel) errorAt(c *Context, f *fault) {
	switch c = ready(c, hookError); {
	case ch.followsFromEnd(f.err):
	case c != nil && !ch.is(dead):
		c.invoke(hookError, f)
	case f.source != nil:
		ch.fail(f.err, "handler", describe(f.source.handler))
	default:
		ch.fail(f.err)
	}
}

// followsFromEnd reports whether err is only an echo of the channel's own end, as from work that
// was cancelled by it. That is no news, and must not turn an orderly close into a reset.
func (ch *Channel) followsFromEnd(err error) bool {
	return ch.isOwnEnd(err) || ch.is(closing|dead) && (errors.Is(err, context.Canceled) || errors.Is(err, ch.cause))
}

// once makes a life-cycle callback without arguments, unless c has had it or is gone.
func (c *Context) once(hook hooks) {
	if c.told&hook == 0 && c.state&removed == 0 {
		c.tell(hook)
	}
}

func (c *Context) tell(hook hooks) {
	if c.told |= hook; c.hooks&^c.told&(hookAdd|hookOpen) == 0 {
		c.state &^= fresh
	}
	if c.hooks&hook != 0 {
		c.invoke(hook, nil)
	}
}

// retire ends the life of a handler that has been unlinked.
func (c *Context) retire() {
	c.ResumeRead()
	if c.told&hookAdd != 0 {
		c.tell(hookRemove)
	}
}
