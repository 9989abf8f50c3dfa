package engine_test

import (
	"context"
	"io"
	"math"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

const million = 1 << 20

func anyBed(t *testing.T) *testbed.Bed { return testbed.New(t, engine.Auto, "tcp") }

func TestExecuteHoldsItsCallerAtAMillionTasks(t *testing.T) {
	l := oneLoop(anyBed(t))
	release := sync.OnceFunc(occupy(t, l))
	defer release()
	var queued, ran atomic.Int64
	count := func() { ran.Add(1) }
	produced := inBackground(func() (err error) {
		for ; queued.Load() < million+1000 && err == nil; queued.Add(1) {
			err = l.Execute(count)
		}
		return err
	})
	testbed.Until(t, "the caller waits", func() bool { return l.Tasks() >= million && int64(l.Tasks()) > queued.Load()+2 })
	assert.InDelta(t, million, queued.Load(), 16)
	release()
	require.NoError(t, testbed.Receive(t, produced))
	runOn(t, l, func() { assert.Equal(t, queued.Load(), ran.Load()) })

	defer occupy(t, l)()
	assert.NoError(t, testbed.Receive(t, inBackground(func() error { return l.Execute(count) })), "the burst is over")
}

// A watchedContext counts how often a writer has gone to wait.
type watchedContext struct {
	context.Context
	waits atomic.Int64
}

func (c *watchedContext) Done() <-chan struct{} {
	c.waits.Add(1)
	return nil
}

func TestRoomDoesNotWakeEveryWaitingWriter(t *testing.T) {
	const writers, size = 500, 16 * kiB
	b := anyBed(t)
	conn, c := b.Open(b.Group(engine.Config{}), narrowWire(engine.Limits{MaxBacklog: size}))
	ctx := &watchedContext{Context: t.Context()}
	release := occupy(t, c.Channel().Loop())
	var all sync.WaitGroup
	for range writers {
		all.Go(func() { assert.NoError(t, c.Channel().WriteWith(ctx, wireNoise()[:size], nil)) })
	}
	testbed.Until(t, "most writers wait", func() bool { return ctx.waits.Load() > writers/2 })
	release()
	_, err := io.CopyN(io.Discard, conn, writers*size)
	require.NoError(t, err)
	all.Wait()
	assert.Less(t, ctx.waits.Load(), int64(5*writers))
}

// A faultFinder has an error for each message, and deals with it itself.
type faultFinder struct{ errors int }

func (*faultFinder) OnRead(*engine.Context, any) error { return io.ErrNoProgress }

func (f *faultFinder) OnError(*engine.Context, error) error {
	f.errors++
	return nil
}

// If each of the inner handler's calls looked through the outer one's, this would take minutes.
func TestPostponedCallsOfOneHandlerDoNotSlowAnother(t *testing.T) {
	const calls = 200_000
	b, inner, outer := anyBed(t), new(faultFinder), new(faultFinder)
	_, c := b.Open(b.Group(engine.Config{}), nil, outer, inner)
	done := make(chan struct{})
	testbed.Do(t, c, func() {
		_, first := engine.Find[*faultFinder](c.Pipeline())
		first.Schedule(0, func() {
			for range calls {
				first.FireError(io.ErrNoProgress)
				first.FireRead("message")
			}
			close(done)
		})
	})
	testbed.Receive(t, done)
	testbed.Do(t, c, func() { assert.Equal(t, []int{calls, calls}, []int{outer.errors, inner.errors}) })
}

func TestNamingALongPipelineAllocatesInProportion(t *testing.T) {
	const handlers = 500
	b := anyBed(t)
	_, c := b.Open(b.Group(engine.Config{}), nil, slices.Repeat([]engine.Handler{testbed.Echo}, handlers)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	names := testbed.On(t, c, func() []string { return c.Pipeline().Names() })
	runtime.ReadMemStats(&after)
	assert.Less(t, after.Mallocs-before.Mallocs, uint64(30*handlers))
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(names))), len(names))
}

func TestFutureDoesNotGrowByBeingCombinedOverAndOver(t *testing.T) {
	l := oneLoop(anyBed(t))
	first, settle := engine.NewFuture[int](l)
	for range 1000 {
		other, _ := engine.NewFuture[int](l)
		first = engine.Any(first, other)
	}
	assert.Less(t, first.Bookkeeping(), 10)
	settle(7, nil)
	assert.Equal(t, 7, testbed.Await(t, first))
}

func TestFutureForgetsListenersThatKeepAddingOthers(t *testing.T) {
	f, settle := engine.NewFuture[int](oneLoop(anyBed(t)))
	calls, places := 0, make(chan int, 1)
	var again func(int, error)
	again = func(int, error) {
		if calls++; calls < 1000 {
			f.OnDone(again)
		} else if calls == 1000 {
			places <- f.Bookkeeping()
		}
	}
	f.OnDone(again)
	f.OnDone(again)
	settle(0, nil)
	assert.Less(t, testbed.Receive(t, places), 10)
}

func TestLongestCloseTimeoutWaitsForASlowPeer(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{CloseTimeout: math.MaxInt64}, miB)
		checked := make(chan struct{})
		testbed.Do(t, c, func() {
			assert.NoError(t, c.Close())
			c.Channel().Loop().Schedule(20*time.Millisecond, func() { close(checked) })
		})
		testbed.Receive(t, checked)
		n, err := io.Copy(io.Discard, conn)
		require.NoError(t, err)
		assert.EqualValues(t, miB, n)
	})
}

func TestKeepAlivePastTheKernelsLimitsIsRefusedByName(t *testing.T) {
	b := anyBed(t)
	g := b.Group(engine.Config{})
	listen := func(k net.KeepAliveConfig) error {
		k.Enable = true
		_, err := g.Listen("tcp", b.Address(), testbed.Handlers(), &engine.ListenConfig{Socket: engine.SocketOptions{KeepAlive: k}})
		return err
	}
	assert.NoError(t, listen(net.KeepAliveConfig{Idle: 32767 * time.Second, Interval: 32767 * time.Second, Count: 127}))
	for _, past := range []net.KeepAliveConfig{{Idle: 10 * time.Hour}, {Interval: math.MaxInt64}, {Count: 128}} {
		assert.ErrorContains(t, listen(past), "KeepAlive")
	}
}
