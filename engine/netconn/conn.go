package netconn

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

const (
	// readAhead is how much unread input pauses the channel, until half of it has been read.
	readAhead = 256 << 10
	// writePiece is how much of a write is queued at a time, which bounds the copy.
	writePiece = 256 << 10
	// closeWait is how long Close waits for the kernel to take the output. That is plenty for a loop,
	// and is not meant for a peer that has stopped reading.
	closeWait = 250 * time.Millisecond
)

// A Conn is a channel as a [net.Conn]. Its methods are safe from any goroutine, and block, so they
// must not be called on a loop.
type Conn struct {
	ch      *engine.Channel
	context *engine.Context // the loop's own

	writing sync.Mutex // keeps the pieces of one write together
	view    bufpool.View

	mu           sync.Mutex
	read, write  direction
	input        bufpool.Composite
	remnant      []byte // the input that was unread when the channel closed
	paused       bool
	closed       bool
	writeBlocked bool
}

// A direction is the state of reading or of writing.
type direction struct {
	changed  sync.Cond
	waiters  int
	deadline time.Time
	timer    *time.Timer
	end      error // what calls return once nothing is left
}

// wait blocks until something may have changed. A timer runs only while somebody waits, since most
// deadlines are set and never needed.
func (d *direction) wait() {
	if !d.deadline.IsZero() {
		if d.timer == nil {
			d.timer = time.AfterFunc(time.Until(d.deadline), d.expire)
		} else {
			d.timer.Reset(time.Until(d.deadline))
		}
	}
	d.waiters++
	d.changed.Wait()
	if d.waiters--; d.waiters == 0 && d.timer != nil {
		d.timer.Stop()
	}
}

func (d *direction) expire() {
	d.changed.L.Lock()
	defer d.changed.L.Unlock()
	d.changed.Broadcast()
}

func (d *direction) finish(err error) {
	if d.end == nil {
		d.end = err
	}
	d.changed.Broadcast()
}

// usable returns why a call cannot go on, whatever there is to read or write.
func (c *Conn) usable(d *direction) error {
	if c.closed {
		return net.ErrClosed
	}
	if !d.deadline.IsZero() && time.Until(d.deadline) <= 0 {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *Conn) describe(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // callers compare with io.EOF, so it stays bare
		return err
	}
	return &net.OpError{Op: op, Net: c.LocalAddr().Network(), Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// Read implements [net.Conn].
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ; c.read.wait() {
		switch err := c.usable(&c.read); {
		case err != nil || len(p) == 0:
			return 0, c.describe("read", err)
		case c.input.Len() > 0:
			n, _ := c.input.Read(p)
			if c.paused && c.input.Len() <= readAhead/2 {
				c.paused = false
				_ = c.ch.Loop().Execute((*handler)(c).resume) // a loop that has stopped has closed the channel
			}
			return n, nil
		case len(c.remnant) > 0:
			n := copy(p, c.remnant)
			c.remnant = c.remnant[n:]
			return n, nil
		case c.read.end != nil:
			return 0, c.describe("read", c.read.end)
		}
	}
}

// Write implements [net.Conn]. It waits while the channel is not writable.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for err = c.awaitRoom(); err == nil && n < len(p); err = c.awaitRoom() {
		piece := p[n:min(n+writePiece, len(p))]
		err = c.ch.Write(c.view.OfBytes(piece))
		if c.view.Clear(); err != nil {
			err = withoutClosed(err)
			break
		}
		if n += len(piece); n == len(p) {
			break
		}
	}
	return n, c.describe("write", err)
}

// withoutClosed keeps net.ErrClosed for a connection that its own user has closed.
func withoutClosed(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if errors.Is(err, net.ErrClosed) {
		return syscall.EPIPE
	}
	return err
}

func (c *Conn) awaitRoom() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.usable(&c.write); err != nil {
			return err
		}
		if c.writeBlocked = c.write.end == nil && !c.ch.Writable(); !c.writeBlocked {
			return c.write.end
		}
		c.write.wait()
	}
}

// CloseWrite ends the output once what has been written has gone, as [net.TCPConn.CloseWrite] does.
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.describe("close", net.ErrClosed)
	}
	c.write.finish(syscall.EPIPE)
	c.ch.CloseWrite()
	return nil
}

// Close implements [net.Conn]. What has been written is still sent. Close returns once the kernel has
// it, so the process may then exit, unless the peer is not keeping up; the loop sends that rest.
func (c *Conn) Close() error {
	c.mu.Lock()
	again, stalled := c.closed, c.writeBlocked
	c.closed, c.remnant = true, nil
	c.input.Reset()
	c.read.changed.Broadcast()
	c.write.changed.Broadcast()
	c.mu.Unlock()
	if again {
		return c.describe("close", net.ErrClosed)
	}
	if stalled || c.ch.Backlog() == 0 || engine.CurrentLoop() != nil {
		c.ch.Close()
		return nil
	}
	flushed := c.ch.Flush()
	c.ch.Close()
	patience, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	_, _ = flushed.Wait(patience) // as with a socket, Close does not report the fate of the output
	return nil
}

// Channel returns the channel under c.
func (c *Conn) Channel() *engine.Channel { return c.ch }

// LocalAddr implements [net.Conn].
func (c *Conn) LocalAddr() net.Addr { return c.ch.LocalAddr() }

// RemoteAddr implements [net.Conn].
func (c *Conn) RemoteAddr() net.Addr { return c.ch.RemoteAddr() }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadline(t, &c.read, &c.write) }

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(t, &c.read) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(t, &c.write) }

func (c *Conn) setDeadline(t time.Time, directions ...*direction) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.describe("set", net.ErrClosed)
	}
	for _, d := range directions {
		d.deadline = t
		d.changed.Broadcast()
	}
	return nil
}
