package engine_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestDialSucceedsAfterOnOpen(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d, j := newDuplex(b, testbed.Handlers(testbed.Echo)), newJournal()
		ctx, cancel := context.WithCancel(context.Background())
		f := d.group.Dial(ctx, b.Network, d.listener.Addr().String(), testbed.Handlers(witness{"a", j}, swallow), &engine.DialConfig{Timeout: time.Hour})
		ch := testbed.Await(t, f)
		assert.Len(t, j, 2)
		assert.Equal(t, d.listener.Addr().String(), ch.RemoteAddr().String())

		cancel()
		assert.False(t, f.Cancel())
		require.NoError(t, ch.Write("x"))
		j.want(t, "a add", "a open", "a read x")
	})
}

func TestDialFailsWithTheCause(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		ln := b.Listen(g, testbed.Handlers(), nil)
		dial := func(ctx context.Context, network string, config *engine.DialConfig) error {
			err := failureOf(t, g.Dial(ctx, network, ln.Addr().String(), func(*engine.Pipeline) { t.Error("init was called") }, config))
			assert.IsType(t, new(net.OpError), err)
			return err
		}
		ctx := context.Background()
		ended, cancel := context.WithCancel(ctx)
		cancel()
		assert.ErrorIs(t, dial(ended, b.Network, nil), context.Canceled)
		assert.ErrorIs(t, dial(ctx, "smoke", nil), net.UnknownNetworkError("smoke"))
		assert.ErrorContains(t, dial(ctx, b.Network, &engine.DialConfig{Timeout: -1}), "Timeout is negative")
		assert.ErrorContains(t, dial(ctx, b.Network, &engine.DialConfig{Limits: engine.Limits{LowWater: -1}}), "negative")
		assert.Error(t, dial(ctx, b.Network, &engine.DialConfig{LocalAddr: &net.UDPAddr{}}))

		testbed.Await(t, ln.Close())
		if b.Network == "unix" {
			assert.ErrorIs(t, dial(ctx, b.Network, nil), os.ErrNotExist)
		} else {
			assert.ErrorIs(t, dial(ctx, b.Network, nil), syscall.ECONNREFUSED)
		}
		shutDownCleanly(t, g)
		assert.ErrorIs(t, dial(ctx, b.Network, nil), engine.ErrShutdown)
	})
}

func TestDialFailsIfItsPipelineDoes(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, testbed.Handlers())
		dial := func(init engine.Init) error {
			return failureOf(t, d.group.Dial(context.Background(), b.Network, d.listener.Addr().String(), init, nil))
		}
		assert.ErrorContains(t, dial(func(*engine.Pipeline) { panic("boom") }), "boom")
		assert.ErrorIs(t, dial(testbed.Handlers(engine.OnOpen(func(*engine.Context) error { return io.EOF }))), io.EOF)
	})
}

func TestHandlerDialsOnItsOwnLoop(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		backend := b.Serve(testbed.Handlers(testbed.Echo))
		d := newDuplex(b, testbed.Handlers(engine.OnRead(func(front *engine.Context, _ any) error {
			l := front.Channel().Loop()
			f := l.Dial(context.Background(), b.Network, backend.Addr().String(), testbed.Handlers(
				engine.OnOpen(func(c *engine.Context) error { return c.Write("by proxy") }),
				engine.OnRead(func(c *engine.Context, msg any) error {
					assert.Same(t, l, c.Channel().Loop())
					return front.Write(msg)
				})), nil)
			_, err := f.Wait(context.Background())
			assert.ErrorIs(t, err, engine.ErrDeadlock)
			return nil
		})))
		d.send(t, "x")
		d.replies.wantText(t, "by proxy")
	})
}

// The bed counts the descriptors.
func TestDialsCancelledAsTheyFinishLeakNothing(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		ln := b.Serve(testbed.Handlers())
		var built, succeeded atomic.Int64
		init := func(*engine.Pipeline) { built.Add(1) }
		for i := range 150 {
			ctx, cancel := context.WithCancel(context.Background())
			delay := time.Duration(i) * time.Microsecond
			config := new(engine.DialConfig)
			if i%3 == 0 {
				config.Timeout = delay
			}
			f := g.Dial(ctx, b.Network, ln.Addr().String(), init, config)
			for start := time.Now(); time.Since(start) < delay; {
				runtime.Gosched()
			}
			if i%3 == 1 {
				f.Cancel()
			}
			cancel()
			if ch, err := testbed.Outcome(t, f); err == nil {
				succeeded.Add(1)
				ch.Abort(nil)
			} else if !errors.Is(err, context.DeadlineExceeded) {
				require.ErrorIs(t, err, context.Canceled)
			}
		}
		shutDownCleanly(t, g)
		assert.Equal(t, succeeded.Load(), built.Load(), "only a dial that succeeds builds a pipeline")
	})
}

func TestAdoptServesAnOpenConnection(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g, j := b.Group(engine.Config{}), newJournal()
		conn := b.Dial(b.Listen(g, testbed.Handlers(testbed.Echo), nil))
		_, err := io.WriteString(conn, "before")
		require.NoError(t, err)
		ch := testbed.Await(t, g.Adopt(conn, testbed.Handlers(j.sink()), nil))
		require.NoError(t, ch.Write(" after"))
		j.wantText(t, "before after")
		assert.Equal(t, conn.LocalAddr().String(), ch.LocalAddr().String())

		near, far := net.Pipe()
		defer far.Close()
		if _, err = testbed.Outcome(t, g.Adopt(near, testbed.Handlers(testbed.Echo), nil)); b.Backend == engine.Blocking {
			require.NoError(t, err)
			wantEchoOf(t, far, "any net.Conn")
			return
		}
		assert.ErrorContains(t, err, "cannot adopt a *net.pipe")
		_, err = far.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF, "it was closed all the same")
	})
}
