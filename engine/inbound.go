package engine

import (
	"fmt"
	"slices"

	"github.com/whorl-engine/whorl/bufpool"
)

// FireRead lends msg to the next [ReadHandler]. Once the channel is closing it does nothing.
func (c *Context) FireRead(msg any) {
	c.checkedLoop()
	if held, ok := msg.(*bufpool.Held); ok {
		msg = &held.Buf
	}
	c.ch.readAt(c.after(hookRead), msg)
}

// FireEvent passes an event to the next [EventHandler].
func (c *Context) FireEvent(event any) {
	c.checkedLoop()
	c.ch.eventAt(c.after(hookEvent), event)
}

// FireError has the effect of returning err from a callback, for a timer or a future's listener.
func (c *Context) FireError(err error) {
	c.checkedLoop()
	c.raise(err)
}

// readAt delivers msg to c, or to the end of the pipeline if that is nil. The same goes for eventAt
// and errorAt.
func (ch *Channel) readAt(c *Context, msg any) {
	switch {
	case ch.is(closing | dead):
	case c != nil:
		c.invoke(hookRead, msg)
	default:
		if incoming, ok := msg.(*Incoming); ok {
			incoming.admit()
			return
		}
		ch.fail(fmt.Errorf("whorl: no handler took a message of type %T", msg))
	}
}

func (ch *Channel) eventAt(c *Context, event any) {
	if ch.is(dead) {
		return
	}
	if c != nil {
		c.invoke(hookEvent, event)
		return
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
	if c.hooks&hookError == 0 || c.state&removed != 0 {
		first = c.after(hookError)
	}
	c.ch.errorAt(first, &fault{err, c})
}

func (ch *Channel) errorAt(c *Context, f *fault) {
	switch {
	case ch.isOwnEnd(f.err):
	case c != nil && !ch.is(dead):
		c.invoke(hookError, f)
	case f.source != nil:
		ch.fail(f.err, "handler", describe(f.source.handler))
	default:
		ch.fail(f.err)
	}
}

// once makes a life-cycle callback without arguments, unless c has had it or is gone.
func (c *Context) once(hook hooks) {
	if c.told&hook == 0 && c.state&removed == 0 {
		c.tell(hook)
	}
}

func (c *Context) tell(hook hooks) {
	if c.told |= hook; c.hooks&hook != 0 {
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

// A postponedCall is a callback that arose while its handler was in another.
type postponedCall struct {
	context *Context
	hook    hooks
	arg     Held
}

// invoke makes an inbound callback, now if the handler is not in one and else right after that.
func (c *Context) invoke(hook hooks, arg any) {
	if c.state&busy != 0 {
		l := c.ch.loop()
		l.postponed = append(l.postponed, postponedCall{c, hook, holdArgument(hook, arg)})
		c.state |= behind
		return
	}
	if c.call(hook, arg); c.state&behind != 0 {
		c.catchUp()
	}
}

// holdArgument keeps what a callback is to get. Only messages are lent; an event passes as it is.
func holdArgument(hook hooks, arg any) Held {
	if hook == hookRead {
		return Hold(arg)
	}
	return Held{Msg: arg}
}

// catchUp makes the calls that were postponed for c, the oldest first.
func (c *Context) catchUp() {
	l := c.ch.loop()
	for c.state&behind != 0 {
		c.state &^= behind
		var mine []postponedCall
		l.postponed = slices.DeleteFunc(l.postponed, func(p postponedCall) bool {
			if p.context == c {
				mine = append(mine, p)
			}
			return p.context == c
		})
		for _, p := range mine {
			if p.hook != hookRead || !c.ch.is(closing|dead) {
				c.call(p.hook, p.arg.Msg)
			}
			p.arg.Release()
		}
	}
}

func (c *Context) call(hook hooks, arg any) {
	c.state |= busy
	defer func() {
		if c.state&busy != 0 {
			c.state &^= busy
			c.ch.fail(panicked(recover()), "handler", describe(c.handler))
		}
	}()
	var err error
	if hook == hookRead {
		err = c.reader.OnRead(c, arg)
	} else {
		err = c.callOther(hook, arg)
	}
	if err != nil {
		c.raise(err) // while still busy, so that the handler's own OnError waits its turn
	}
	c.state &^= busy
}

func (c *Context) callOther(hook hooks, arg any) error {
	switch h := c.handler; hook {
	case hookEvent:
		return h.(EventHandler).OnEvent(c, arg)
	case hookReadDone:
		return h.(ReadDoneHandler).OnReadDone(c)
	case hookResume:
		return h.(ResumeHandler).OnResume(c)
	case hookAdd:
		return h.(AddHandler).OnAdd(c)
	case hookOpen:
		return h.(OpenHandler).OnOpen(c)
	case hookClose:
		h.(CloseHandler).OnClose(c, c.ch.cause)
	case hookRemove:
		h.(RemoveHandler).OnRemove(c)
	case hookCall:
		arg.(func())()
	case hookError:
		f := arg.(*fault)
		if f.err = h.(ErrorHandler).OnError(c, f.err); f.err != nil {
			c.ch.errorAt(c.after(hookError), f)
		}
	}
	return nil
}
