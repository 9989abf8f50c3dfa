package engine

import (
	"fmt"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/sock"
)

// Write lends msg to the previous [WriteHandler], or queues it for the socket if there is none. The
// loop sends what is queued at the end of its turn. Write never blocks, and first takes in what has
// been written through the [Channel].
//
// The socket takes bytes (a *[bufpool.Buf], *[bufpool.Held] or *[bufpool.Composite], a []byte or a
// string), a *[FileRegion], or a *[Datagram]. A buffer is neither consumed nor, unless it is small,
// copied: the caller may change or release it as soon as Write returns.
//
// Once the output is closed Write returns an error that wraps [net.ErrClosed]. Any other error has
// failed a stream already, so that it cannot go on with a hole in it.
func (c *Context) Write(msg any) error {
	if c.checkedLoop(); c.ch.outbound == 0 { // what an encoder makes of a write is admitted with it
		if err := c.admit(); err != nil {
			return err
		}
	}
	return c.ch.writeAt(prevWith(c.downstream(), hookWrite), msg)
}

// downstream returns the first place that c's output reaches, or nil for the socket. That of a
// removed handler must not overtake a file whose streamer has taken its place.
func (c *Context) downstream() *Context {
	if c.state&removed == 0 {
		return c.prev
	}
	return c.ch.pipeline.pastStreamer(prevWith(c.prev, ^hooks(0)))
}

// WriteBytes is Write for a slice, without the allocation of putting one in an interface.
func (c *Context) WriteBytes(p []byte) error {
	l := c.checkedLoop()
	view := l.borrowView()
	defer l.returnView(view)
	return c.Write(view.OfBytes(p))
}

// WriteWith is Write, and settles p once the kernel has msg or the write has failed.
func (c *Context) WriteWith(msg any, p *Promise) error {
	if err := p.bind(c.checkedLoop()); err != nil {
		return c.ch.refuseOutput(err)
	}
	if err := c.Write(msg); err != nil {
		return p.failWith(err)
	}
	return c.ch.flushLazily(c.downstream(), p)
}

// Flush sends what has been written now, rather than at the end of the turn. Unless p is nil, it is
// settled once the kernel has all of that, or with the failure.
func (c *Context) Flush(p *Promise) error {
	if err := p.bind(c.checkedLoop()); err != nil {
		return c.ch.refuseOutput(err)
	}
	c.ch.takeMail()
	return c.ch.flushFrom(c.downstream(), p)
}

// Writable reports whether the backlog is within the write marks. A producer writes while it is,
// and goes on at the next [Writability] event.
func (c *Context) Writable() bool {
	c.checkedLoop()
	return !c.ch.is(unwritable | outputEnding | dead)
}

// AddBacklog counts n more bytes as the channel's queued output, or fewer if n is negative. It is
// for a handler that holds output back, and takes off all that it has added before it is removed.
// What is held back does not count against that handler's own writes, so it can always pass it on.
func (c *Context) AddBacklog(n int) {
	c.checkedLoop()
	c.state |= holdsOutput
	c.ch.addBacklog(n)
	c.ch.weigh()
}

// Delivered returns how many bytes the peer has acknowledged. It grows for as long as a slow peer
// is reading, even while the kernel takes nothing new. It may cost a system call.
func (c *Context) Delivered() int64 {
	c.checkedLoop()
	return c.ch.delivered()
}

func (ch *Channel) delivered() int64 {
	if ch.is(dead) {
		return ch.sentTotal
	}
	return ch.sentTotal - int64(ch.port.driver.Unacknowledged(ch.id))
}

// admit decides whether a write that starts on the loop may go ahead.
func (c *Context) admit() error {
	ch := c.ch
	ch.takeMail()
	callback := ch.loop().callback
	switch {
	case ch.is(outputEnding | dead):
		return ch.closedError()
	case ch.admitted == callback && ch.kind == sock.Stream:
		return nil
	}
	if backlog := ch.Backlog(); backlog > ch.settings.limits.MaxBacklog && !c.isExcused(backlog) {
		return ch.refuseOutput(ch.backlogError())
	}
	ch.admitted = callback
	return nil
}

// isExcused reports whether c may write though the backlog is past its limit. A goroutine that keeps
// it full by waiting must not cost a handler its write, and what is held back was admitted already.
func (c *Context) isExcused(backlog int) bool {
	ch := c.ch
	if c.state&holdsOutput != 0 && ch.kind == sock.Stream {
		if backlog = 0; ch.out != nil {
			backlog = ch.out.bytes.Footprint()
		}
	}
	return backlog-ch.extras().allowance-ch.surplus() <= ch.settings.limits.MaxBacklog
}

func (ch *Channel) backlogError() error {
	return fmt.Errorf("%w of %d bytes", ErrBacklog, ch.settings.limits.MaxBacklog)
}

// A refusal is an error that its channel has acted on, so handlers can pass it up to no more effect.
type refusal struct {
	error
	ch *Channel
}

func (r *refusal) Unwrap() error { return r.error }

// refuseOutput fails the channel for output that it cannot take, and returns the writer's error.
func (ch *Channel) refuseOutput(err error, attrs ...any) error {
	ch.failNow(err, attrs...)
	return &refusal{err, ch}
}

// writeAt gives msg to c, or to the socket if that is nil, in a form that the taker knows.
func (ch *Channel) writeAt(c *Context, msg any) error {
	switch m := msg.(type) {
	case *bufpool.Buf:
		return ch.writeBuffer(c, m)
	case *bufpool.Held:
		return ch.writeBuffer(c, &m.Buf)
	case []byte:
		return ch.writeSlice(c, m)
	case string:
		return ch.writeCopy(c, len(m), func(b *bufpool.Buf) { _, _ = b.WriteString(m) })
	case *bufpool.Composite:
		return ch.writeComposite(c, m)
	case *Spliced:
		return ch.writeSpliced(c, m)
	case *FileRegion:
		return ch.writeFile(c, m)
	}
	if c != nil {
		return c.callOut(hookWrite, msg)
	}
	if datagram, ok := msg.(*Datagram); ok && ch.kind == sock.Datagram {
		return ch.queueDatagram(datagram)
	}
	return ch.refuseOutput(fmt.Errorf("whorl: no handler encodes a message of type %T", msg))
}

// writeBuffer lends a handler a view, so that it can consume the bytes and the writer keeps them.
func (ch *Channel) writeBuffer(c *Context, b *bufpool.Buf) error {
	if c == nil {
		return ch.queueBuffer(b)
	}
	l := ch.loop()
	view := l.borrowView()
	err := c.callOut(hookWrite, view.Of(b, 0, b.Len()))
	l.returnView(view)
	return err
}

func (ch *Channel) writeSlice(c *Context, p []byte) error {
	l := ch.loop()
	view := l.borrowView()
	defer l.returnView(view)
	return ch.writeBuffer(c, view.OfBytes(p))
}

func (ch *Channel) writeCopy(c *Context, size int, fill func(*bufpool.Buf)) error {
	b := bufpool.Get(size)
	defer b.Release()
	fill(&b.Buf)
	return ch.writeBuffer(c, &b.Buf)
}

// writeComposite keeps the pieces apart only for a stream's socket. To a handler they are one message.
func (ch *Channel) writeComposite(c *Context, pieces *bufpool.Composite) error {
	l := ch.loop()
	view := l.borrowView()
	defer l.returnView(view)
	if c != nil || ch.kind != sock.Stream {
		return ch.writeCopy(c, pieces.Len(), func(flat *bufpool.Buf) {
			for b := range pieces.All(view) {
				_, _ = flat.Write(b.Bytes())
			}
		})
	}
	for b := range pieces.All(view) {
		if err := ch.queueBuffer(b); err != nil {
			return err
		}
	}
	return nil
}

// flushFrom starts a flush at c, or at the socket if that is nil. The same goes for endFrom.
func (ch *Channel) flushFrom(c *Context, p *Promise) error {
	if c = prevWith(c, hookFlush); c != nil && !ch.is(dead) {
		return p.failWith(c.callOut(hookFlush, p))
	}
	return p.failWith(ch.queueFlush(p))
}

// flushLazily is a flush that leaves the sending to the end of the turn.
func (ch *Channel) flushLazily(c *Context, p *Promise) error {
	before := ch.flags & lazyFlush
	ch.flags |= lazyFlush
	err := ch.flushFrom(c, p)
	ch.flags = ch.flags&^lazyFlush | before
	return err
}

// callOut makes an outbound callback.
func (c *Context) callOut(hook hooks, arg any) (err error) {
	ch := c.ch
	ch.outbound++
	returned := false
	defer func() {
		if ch.outbound--; !returned {
			err = panicked(recover())
		}
		if err != nil && !ch.isOwnEnd(err) && !ch.isLateWrite(err) {
			err = ch.refuseOutput(err, "handler", describe(c.handler))
		}
	}()
	if c.hooks&hookFlush != 0 && hook&(hookWrite|hookFile) != 0 {
		ch.set(pendingFlush)
	}
	switch h := c.handler; hook {
	case hookWrite:
		err = h.(WriteHandler).OnWrite(c, arg)
	case hookFile:
		err = h.(FileHandler).OnWriteFile(c, arg.(*FileRegion))
	case hookFlush:
		err = h.(FlushHandler).OnFlush(c, arg.(*Promise))
	case hookEnd:
		err = h.(EndHandler).OnEnd(c, arg.(Ending))
	}
	returned = true
	return err
}
