package engine_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestGroupHandsOutItsLoopsInTurn(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Loops: 3})
		loops := g.Loops()
		require.Len(t, loops, 3)
		for i := range 6 {
			assert.Same(t, loops[i%3], g.Next())
			assert.Same(t, g, loops[i%3].Group())
		}
	})
}

func TestChannelStaysOnTheLoopThatWasChosen(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Loops: 2})
		ln := b.Listen(g, testbed.Handlers(testbed.Echo), nil)
		for _, l := range g.Loops() {
			j := newJournal()
			ch := testbed.Await(t, l.Dial(context.Background(), b.Network, ln.Addr().String(), testbed.Handlers(
				engine.OnRead(func(c *engine.Context, _ any) error { j.note("%v", l.InLoop()); return c.Close() }),
				engine.OnClose(func(*engine.Context, error) { j.note("%v", l.InLoop()) })), nil))
			require.NoError(t, ch.Write("x"))
			j.want(t, "true", "true")
			assert.Same(t, l, ch.Loop())
			assert.False(t, l.InLoop())
		}
	})
}

func TestLocalIsMadeOnceForEachLoop(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		var made atomic.Int32
		var inner *engine.Local[error]
		local := engine.NewLocal(func(l *engine.Loop) *engine.Loop {
			made.Add(1)
			assert.NoError(t, inner.Get(l))
			return l
		})
		inner = engine.NewLocal(func(*engine.Loop) error { return nil })
		g := b.Group(engine.Config{Loops: 2})
		for range 6 {
			l := g.Next()
			runOn(t, l, func() { assert.Same(t, l, local.Get(l)) })
		}
		assert.EqualValues(t, 2, made.Load())
	})
}

func TestAttrsAreTypedAndOutliveTheChannel(t *testing.T) {
	var user, role engine.Attr[string]
	var problem engine.Attr[error]
	d := newDuplex(testbed.New(t, engine.Blocking, "local"), testbed.Handlers())
	user.Set(d.server, "ada")
	problem.Set(d.server, nil)
	testbed.Await(t, d.server.Close())

	name, ok := user.Get(d.server)
	assert.True(t, ok)
	assert.Equal(t, "ada", name)
	_, ok = problem.Get(d.server)
	assert.True(t, ok, "nil is a value")
	_, ok = role.Get(d.server)
	assert.False(t, ok, "another key of the same type")
	_, ok = user.Get(d.client)
	assert.False(t, ok, "another channel")
}

func TestTasksRunInOrderAndSurviveAPanic(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		var got, want []int
		require.NoError(t, l.Execute(func() { panic("boom") }))
		for i := range 5000 {
			want = append(want, i)
			require.NoError(t, l.Execute(func() { got = append(got, i) }))
		}
		shutDownCleanly(t, l.Group())
		assert.Equal(t, want, got)
		assert.Contains(t, b.Log.String(), "boom")
		assert.ErrorIs(t, l.Execute(func() {}), engine.ErrShutdown)
		assert.ErrorIs(t, failureOf(t, engine.Submit(l, func() (int, error) { return 1, nil })), engine.ErrShutdown)
	})
}

func TestSubmitGivesATasksResult(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		assert.True(t, testbed.Await(t, engine.Submit(l, func() (bool, error) { return l.InLoop(), nil })))
		assert.ErrorIs(t, failureOf(t, engine.Submit(l, func() (int, error) { return 0, io.EOF })), io.EOF)
		var crash *engine.PanicError
		require.ErrorAs(t, failureOf(t, engine.Submit(l, func() (int, error) { panic("boom") })), &crash)
		assert.Equal(t, "boom", crash.Value)
	})
}

func TestSubmitCanBeCancelledUntilItStarts(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		l := oneLoop(b)
		for range 2000 {
			var ran atomic.Bool
			f := engine.Submit(l, func() (int, error) { ran.Store(true); return 1, nil })
			cancelled := f.Cancel()
			runOn(t, l, func() {})
			require.NotEqual(t, cancelled, ran.Load())
			require.Equal(t, cancelled, errors.Is(failureOf(t, f), context.Canceled))
		}
	})
}

func TestWorkThatReschedulesItselfStarvesNothing(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		ln := b.Listen(g, testbed.Handlers(testbed.Echo, engine.OnOpen(func(c *engine.Context) error {
			l := c.Channel().Loop()
			settled, settle := engine.NewFuture[int](l)
			var task, timer, ownTimer func()
			var listener func(int, error)
			task = func() { _ = l.Execute(task) }
			timer = func() { l.Schedule(0, timer) }
			ownTimer = func() { c.Schedule(0, ownTimer) }
			listener = func(int, error) {
				if l.Execute(func() {}) == nil { // with no loop left, a listener runs at once
					settled.OnDone(listener)
				}
			}
			task()
			timer()
			ownTimer()
			settle(0, nil)
			listener(0, nil)
			l.ScheduleAtFixedRate(0, 1, func() {})
			return nil
		})), nil)
		conn := b.Dial(ln)
		for range 20 {
			wantEchoOf(t, conn, "still here")
		}
		shutDownCleanly(t, g)
	})
}

func TestBlockingBackendGivesEachChannelALoop(t *testing.T) {
	b := testbed.New(t, engine.Blocking, "tcp")
	g := b.Group(engine.Config{})
	loops, unblock := make(chan *engine.Loop, 2), make(chan struct{})
	defer close(unblock)
	ln := b.Listen(g, testbed.Handlers(engine.OnRead(func(c *engine.Context, msg *bufpool.Buf) error {
		if loops <- c.Channel().Loop(); msg.String() == "block" {
			<-unblock
		}
		return c.Write(msg)
	})), nil)
	_, err := io.WriteString(b.Dial(ln), "block")
	require.NoError(t, err)
	blocked := testbed.Receive(t, loops)
	wantEchoOf(t, b.Dial(ln), "x")
	assert.NotSame(t, blocked, testbed.Receive(t, loops))
	assert.NotContains(t, g.Loops(), blocked)
}

// On the blocking backend such a loop has given up its goroutine.
func TestLoopOutlivesItsChannel(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		ln := b.Listen(g, testbed.Handlers(engine.OnOpen((*engine.Context).Close)), nil)
		j, attempts := newJournal(), 0
		var reconnecting engine.Init
		reconnecting = testbed.Handlers(engine.OnClose(func(c *engine.Context, _ error) {
			l := c.Channel().Loop()
			if attempts++; attempts == 4 {
				j.note("gave up")
				return
			}
			l.Schedule(time.Millisecond, func() { l.Dial(context.Background(), b.Network, ln.Addr().String(), reconnecting, nil) })
		}))
		l := b.Connect(g, ln, reconnecting).Loop()
		j.want(t, "gave up")
		for range 100 {
			runOn(t, l, func() { assert.True(t, l.InLoop()) })
			l.Schedule(0, func() { j.note("timer") })
			j.want(t, "timer")
		}
		pending := l.Schedule(time.Hour, func() {})
		shutDownCleanly(t, g)
		assert.False(t, pending.Ran())
		assert.ErrorIs(t, l.Execute(func() {}), engine.ErrShutdown)
	})
}
