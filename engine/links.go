package engine

// A pipeline is a doubly linked list. A context that has been removed keeps its prev, so that its
// place is always "behind the nearest handler before it that remains", whatever changes later.

// forward returns the pointer to what follows c, where nil stands for the socket's end.
func (p *Pipeline) forward(c *Context) **Context {
	if c == nil {
		return &p.first
	}
	return &c.next
}

// back returns the pointer to what precedes c, where nil stands for the far end.
func (p *Pipeline) back(c *Context) **Context {
	if c == nil {
		return &p.last
	}
	return &c.prev
}

func (p *Pipeline) link(c, after *Context) {
	c.prev, c.next = after, *p.forward(after)
	*p.forward(c.prev), *p.back(c.next) = c, c
	p.ch.hooks |= c.hooks
}

func (p *Pipeline) unlink(c *Context) {
	*p.forward(c.prev), *p.back(c.next) = c.next, c.prev
	c.state |= removed
}

// broadcast makes a callback on every handler that has it, from first to last.
func (p *Pipeline) broadcast(hook hooks, call func(c *Context)) {
	if p.ch.hooks&hook == 0 {
		return
	}
	for c := nextWith(p.first, hook); c != nil; c = c.after(hook) {
		call(c)
	}
}

// nextWith returns the first context from c on that has the hook.
func nextWith(c *Context, hook hooks) *Context {
	for c != nil && c.hooks&hook == 0 {
		c = c.next
	}
	return c
}

// prevWith returns the first context from c back that has the hook and is still in the pipeline.
// Where a handler has been replaced, its replacements count.
func prevWith(c *Context, hook hooks) *Context {
	for c != nil && (c.hooks&hook == 0 || c.state&removed != 0) {
		if c.state&replaced != 0 {
			c = c.next
		} else {
			c = c.prev
		}
	}
	return c
}

// successor returns the context that follows c. If c was removed, that takes in whatever has been
// put in its place.
func (c *Context) successor() *Context {
	if c.state&removed == 0 {
		return c.next
	}
	return *c.ch.pipeline.forward(prevWith(c.prev, ^hooks(0)))
}

// after returns the next context that has the hook.
func (c *Context) after(hook hooks) *Context { return nextWith(c.successor(), hook) }
