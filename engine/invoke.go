package engine

// A postponedCall is a callback that arose while its handler was in another.
type postponedCall struct {
	hook hooks
	arg  Held
}

// invoke makes an inbound callback, now if the handler is not in one and else right after that.
func (c *Context) invoke(hook hooks, arg any) {
	if c.state&busy != 0 {
		c.postpone(hook, arg)
		return
	}
	c.state |= busy
	defer c.contain()
	c.leave(c.call(hook, arg))
}

func (c *Context) postpone(hook hooks, arg any) {
	held := Held{Msg: arg}
	if hook == hookRead { // only messages are lent; an event passes as it is
		held = Hold(arg)
	}
	l := c.ch.loop()
	if l.postponed == nil {
		l.postponed = map[*Context][]postponedCall{}
	}
	l.postponed[c] = append(l.postponed[c], postponedCall{hook, held})
	c.state |= behind
}

// leave ends a callback that has returned err.
func (c *Context) leave(err error) {
	if err != nil || c.state&behind != 0 {
		c.catchUp(err)
	}
	c.state &^= busy
}

// contain is deferred around a callback. If that did not leave, it has panicked or called Goexit.
func (c *Context) contain() {
	if c.state&busy != 0 {
		c.crashed(recover())
	}
}

func (c *Context) crashed(value any) {
	c.state &^= handlingError
	c.ch.fail(panicked(value), "handler", describe(c.handler))
	c.leave(nil)
}

// catchUp raises a callback's error, and then makes the calls that were postponed, the oldest
// first. The handler counts as busy throughout, so that nothing can overtake them.
func (c *Context) catchUp(err error) {
	c.raise(err)
	l := c.ch.loop()
	for c.state&behind != 0 {
		c.state &^= behind
		mine := l.postponed[c]
		delete(l.postponed, c)
		for _, p := range mine {
			c.callLate(p)
		}
	}
}

func (c *Context) callLate(p postponedCall) {
	defer p.arg.Release()
	if p.hook == hookRead && c.ch.is(closing|dead) {
		return
	}
	guarded(func() error {
		c.raise(c.call(p.hook, p.arg.Msg))
		return nil
	}, func(crash error) {
		if crash != nil {
			c.state &^= handlingError
			c.ch.fail(crash, "handler", describe(c.handler))
		}
	})
}

func (c *Context) call(hook hooks, arg any) error {
	switch h := c.handler; hook {
	case hookRead:
		return c.reader.OnRead(c, arg)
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
		if n, ok := h.(*lane); ok && n.delays(f) {
			break
		}
		c.state |= handlingError
		f.err = h.(ErrorHandler).OnError(c, f.err)
		if c.state &^= handlingError; f.err != nil {
			c.ch.errorAt(c.after(hookError), f)
		}
	}
	return nil
}
