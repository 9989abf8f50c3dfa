package stdhttp

import (
	"context"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/codec/web"
)

// A requestContext ends when the client leaves or the handler returns. Many handlers never ask, so
// the real context is made at the first question.
//
// That is no child of the web request's own, which ends at a hijack, and with a cause: an HTTP client
// returns the cause, and code that was written for net/http compares it with [context.Canceled].
type requestContext struct {
	values context.Context

	mu     sync.Mutex
	source *web.Request // nil once the connection has no say
	ended  bool
	live   *liveContext
}

type liveContext struct {
	context.Context
	cancel context.CancelFunc
	client context.Context // nil once the connection has no say
	unlink func() bool
}

func (c *requestContext) Deadline() (time.Time, bool) { return c.values.Deadline() }

func (c *requestContext) Done() <-chan struct{} { return c.current().Done() }

func (c *requestContext) Err() error { return c.current().Err() }

// Value lets package context find the real context, and so spares a child its goroutine.
func (c *requestContext) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live != nil {
		return c.live.Value(key)
	}
	return c.values.Value(key)
}

func (c *requestContext) String() string { return "stdhttp request" }

func (c *requestContext) current() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.live
	if l == nil {
		l = new(liveContext)
		if l.Context, l.cancel = context.WithCancel(c.values); c.source != nil {
			l.client = c.source.Context()
			l.unlink = context.AfterFunc(l.client, l.cancel)
		}
		c.live = l
	}
	// AfterFunc may be later than a failed read or write, after which the handler looks here.
	if c.ended || l.client != nil && l.client.Err() != nil {
		l.cancel()
	}
	return l.Context
}

// detach leaves the context to end with the handler, whatever becomes of the connection.
func (c *requestContext) detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlink()
}

func (c *requestContext) unlink() {
	if c.source = nil; c.live != nil && c.live.client != nil {
		c.live.unlink()
		c.live.client = nil
	}
}

func (c *requestContext) end() {
	c.mu.Lock()
	c.unlink()
	live := c.live
	c.ended = true
	c.mu.Unlock()
	if live != nil {
		live.cancel()
	}
}

func (c *requestContext) hasEnded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended
}
