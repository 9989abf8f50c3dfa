package engine

import (
	"time"

	"github.com/whorl-engine/whorl/bufpool"
)

// A Context is a handler's place in a pipeline. It belongs to the channel's loop, and its methods
// act at once. It is never reused, so one that outlives its channel is merely closed.
type Context struct {
	ch         *Channel
	prev, next *Context
	reader     ReadHandler // the handler again, for the call that matters most
	handler    Handler
	name       string
	hooks      hooks
	told       hooks // the callbacks that come once, and have
	state      contextState
}

type contextState uint16

const (
	busy          contextState = 1 << iota // in an inbound callback
	behind                                 // has postponed calls
	removed                                // from the pipeline
	pausing                                // has called PauseRead
	holdsOutput                            // has called AddBacklog
	fresh                                  // has OnAdd or OnOpen to come
	replaced                               // removed, and next is the last of those that took its place
	handlingError                          // in OnError
	takesSpliced                           // takes its input in pipes
)

func (c *Context) checkedLoop() *Loop {
	l := c.ch.loop()
	l.check()
	return l
}

// Channel returns the channel, which unlike c is safe from any goroutine.
func (c *Context) Channel() *Channel { return c.ch }

// Pipeline returns the pipeline that c is, or was, a place in.
func (c *Context) Pipeline() *Pipeline {
	c.checkedLoop()
	return &c.ch.pipeline
}

// Handler returns the handler whose place c is.
func (c *Context) Handler() Handler { return c.handler }

// Removed reports whether the handler has been taken out of the pipeline.
func (c *Context) Removed() bool {
	c.checkedLoop()
	return c.state&removed != 0
}

// Now returns the time at which the loop's turn began. It costs no look at the clock, and follows
// the manual clock of package enginetest.
func (c *Context) Now() time.Time {
	l := c.checkedLoop()
	return l.group.epoch.Add(l.now)
}

// Alloc returns an empty buffer with room for size bytes, which counts towards the group's budget
// as this channel's until it is released.
func (c *Context) Alloc(size int) *bufpool.Held {
	c.checkedLoop()
	return c.ch.account.Get(size)
}

// Keep is [bufpool.Buf.Hold] for a buffer from anywhere: the result counts towards the group's budget
// as this channel's, like one from [Context.Alloc].
func (c *Context) Keep(b *bufpool.Buf) *bufpool.Held {
	l := c.checkedLoop()
	view := l.borrowView()
	defer l.returnView(view)
	lent := view.Of(b, 0, b.Len())
	bufpool.Sponsor(lent, &c.ch.account)
	defer bufpool.Sponsor(lent, nil)
	return lent.Hold()
}

// Control calls f with the socket's descriptor, to get or set an option. f must not keep or close
// it. Where there is none, the error wraps [errors.ErrUnsupported].
func (c *Context) Control(f func(fd uintptr) error) error {
	if c.checkedLoop(); c.ch.is(dead) {
		return errClosed
	}
	return c.ch.port.driver.Control(c.ch.id, f)
}

// Report logs a failure that the channel survives, through the group's logger and at its limited
// rate. The attributes are as for [log/slog.Logger.Error].
func (c *Context) Report(err error, attrs ...any) {
	c.checkedLoop().group.log.report("whorl: a handler reported an error", err, append(attrs, "channel", c.ch.String())...)
}

// HandOff says that the handler has started or woken a goroutine. The loop then yields at the end of
// its turn, so that the goroutine does not have to wait for a processor.
func (c *Context) HandOff() { c.checkedLoop().handedOff = true }
