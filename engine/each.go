package engine

// FireEach is FireRead for each message that next returns, at about half the cost. It stops when
// next returns nil, the channel is paused or the handler is removed. next only cuts the message out
// of its input: it must not act on the pipeline, nor return a *[bufpool.Held].
func (c *Context) FireEach(next func() any) {
	for !c.Paused() && !c.Removed() {
		if to := nextWith(c.next, hookRead); to != nil && to.state&(busy|fresh) == 0 {
			if c.readRun(to, next) {
				return
			}
		} else if msg := next(); msg != nil {
			c.FireRead(msg)
		} else {
			return
		}
	}
}

// readRun delivers messages as one callback of to, for as long as none of them changes anything. It
// reports whether next has run out.
func (c *Context) readRun(to *Context, next func() any) (done bool) {
	to.state |= busy
	defer to.contain()
	var err error
	for {
		msg := next()
		if done = msg == nil; done {
			break
		}
		err = to.reader.OnRead(to, msg)
		if err != nil || to.state&behind|c.state&removed != 0 || c.Paused() || nextWith(c.next, hookRead) != to {
			break
		}
	}
	to.leave(err)
	return done
}
