package engine_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestFutureListenersRunOnTheLoopInOrder(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		for range 200 {
			j := make(journal, 8)
			f, settle := engine.NewFuture[string](l)
			listener := func(n int) func(string, error) {
				return func(s string, _ error) { j.note("%d %s %v", n, s, l.InLoop()) }
			}
			f.OnDone(listener(0))
			f.OnDone(func(string, error) { panic("boom") })
			go settle("x", nil)
			f.OnDone(listener(1))
			f.OnDone(func(string, error) { f.OnDone(listener(2)) })
			j.want(t, "0 x true", "1 x true", "2 x true")
		}
	})
}

func TestFutureListenersStillRunAfterShutdown(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l, j := oneLoop(b), newJournal()
		f, settle := engine.NewFuture[int](l)
		f.OnDone(func(n int, _ error) { j.note("early %d", n) })
		l.Group().Stopped().OnDone(func(struct{}, error) { j.note("stopped") })
		shutDownCleanly(t, l.Group())
		j.want(t, "stopped")
		settle(7, nil)
		f.OnDone(func(n int, _ error) { j.note("late %d", n) })
		j.want(t, "early 7", "late 7")
	})
}

func TestFutureWaitsWithAContextOrInASelect(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		f, settle := engine.NewFuture[int](l)
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_, err := f.Wait(ended)
		assert.ErrorIs(t, err, context.Canceled)
		runOn(t, l, func() { _, err = f.Wait(context.Background()) })
		assert.ErrorIs(t, err, engine.ErrDeadlock)

		done := f.Done()
		assert.True(t, settle(7, nil), "a wait that ended has not cancelled it")
		assert.False(t, settle(8, nil))
		testbed.Receive(t, done)
		runOn(t, l, func() {
			n, err := f.Wait(ended)
			assert.NoError(t, err)
			assert.Equal(t, 7, n)
		})
	})
}

func TestFutureIsSettledOrCancelledButNotBoth(t *testing.T) {
	l := oneLoop(testbed.New(t, engine.Blocking, "local"))
	for range 2000 {
		f, settle := engine.NewFuture[int](l)
		settled := make(chan bool)
		go func() { settled <- settle(1, nil) }()
		runtime.Gosched()
		cancelled := f.Cancel()
		require.NotEqual(t, cancelled, <-settled)
		require.Equal(t, cancelled, errors.Is(failureOf(t, f), context.Canceled))
	}
}

func TestFuturesCombine(t *testing.T) {
	g := testbed.New(t, engine.Blocking, "local").Group(engine.Config{Loops: 2})
	result := func(n int, err error) *engine.Future[int] {
		return engine.Submit(g.Next(), func() (int, error) { return n, err })
	}
	never := func() *engine.Future[int] {
		f, _ := engine.NewFuture[int](g.Next())
		return f
	}
	assert.Equal(t, []int{1, 2, 3}, testbed.Await(t, engine.All(result(1, nil), result(2, nil), result(3, nil))))
	assert.Empty(t, testbed.Await(t, engine.All[int]()))
	assert.Equal(t, 2, testbed.Await(t, engine.Any(never(), result(1, io.EOF), result(2, nil))))
	assert.Error(t, failureOf(t, engine.Any[int]()))
	for _, err := range []error{
		failureOf(t, engine.All(result(1, io.EOF), result(2, nil), result(3, io.ErrNoProgress))),
		failureOf(t, engine.Any(result(1, io.EOF), result(2, io.ErrNoProgress))),
	} {
		assert.ErrorIs(t, err, io.EOF)
		assert.ErrorIs(t, err, io.ErrNoProgress)
	}

	parts := []*engine.Future[int]{never(), never()}
	all := engine.All(parts...)
	for _, l := range g.Loops() {
		runOn(t, l, func() {
			_, err := all.Wait(context.Background())
			assert.ErrorIs(t, err, engine.ErrDeadlock)
		})
	}
	assert.True(t, all.Cancel())
	for _, part := range parts {
		assert.ErrorIs(t, failureOf(t, part), context.Canceled)
	}
}

func TestFuturesForConnectFlushCloseAndShutdown(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, testbed.Handlers(swallow))
		d.send(t, "x")
		flushed := d.client.Flush()
		assert.False(t, flushed.Cancel())
		testbed.Await(t, flushed)
		assert.Zero(t, d.client.Backlog())
		assert.False(t, d.client.Closed().Cancel())
		testbed.Await(t, engine.All(d.client.Close(), d.server.Closed(), d.listener.Close()))
		assert.ErrorIs(t, failureOf(t, d.client.Flush()), net.ErrClosed)
		runOn(t, d.server.Loop(), func() { assert.ErrorIs(t, d.group.Shutdown(context.Background()), engine.ErrDeadlock) })
		testbed.Await(t, d.group.Stopped())
	})
}

func TestPromiseIsReusedFromItsListenerAcrossLoops(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Loops: 2})
		ln := b.Listen(g, testbed.Handlers(swallow), nil)
		channels := []*engine.Channel{b.Connect(g, ln, nil)}
		for len(channels) < 2 {
			if ch := b.Connect(g, ln, nil); ch.Loop() != channels[0].Loop() {
				channels = append(channels, ch)
			}
		}
		var p engine.Promise
		finished := make(chan struct{})
		var write func(n int)
		write = func(n int) {
			if n == 10 {
				close(finished)
				return
			}
			ch, returning := channels[n%2], make(chan struct{})
			defer close(returning)
			p.Reset()
			done := p.Done()
			p.OnDone(func(_ struct{}, err error) {
				<-returning
				assert.NoError(t, err)
				assert.True(t, ch.Loop().InLoop())
				write(n + 1)
			})
			assert.NoError(t, ch.WriteWith(context.Background(), "x", &p))
			<-done // so that it is settled again while the last listener still runs
		}
		write(0)
		testbed.Receive(t, finished)
	})
}

func TestPromiseRefusesMisuse(t *testing.T) {
	d := newDuplex(testbed.New(t, engine.Blocking, "local"), testbed.Handlers(swallow))
	var p engine.Promise
	release := occupy(t, d.client.Loop())
	require.NoError(t, d.client.WriteWith(context.Background(), "x", &p))
	assert.Panics(t, p.Reset)
	release()
	testbed.Await(t, &p.Future)
	assert.ErrorContains(t, d.client.WriteWith(context.Background(), "x", &p), "Reset")
}
