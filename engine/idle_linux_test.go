package engine_test

import (
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/driver/uring"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/ring"
)

func TestIdleConnectionsCostNoCPUBufferOrGoroutine(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{Loops: 2})
		listener, goroutines := b.Listen(g, testbed.Handlers(testbed.Echo), nil), runtime.NumGoroutine()
		for range 50 {
			wantWireEcho(t, b.Dial(listener))
		}
		testbed.Resting(t)
		assert.Zero(t, g.Used())
		assert.Less(t, runtime.NumGoroutine(), goroutines+5)
	})
}

func TestNoPeerMakesALoopSpin(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		states := []func(*engine.Context){
			func(*engine.Context) {},
			(*engine.Context).PauseRead,
			func(c *engine.Context) { assert.NoError(t, c.CloseWrite()) },
			func(c *engine.Context) { assert.NoError(t, c.Close()) },
		}
		peers := []func(*net.TCPConn){
			func(conn *net.TCPConn) { putWire(t, conn, []byte("x")) },
			func(conn *net.TCPConn) { assert.NoError(t, conn.CloseWrite()) },
			func(conn *net.TCPConn) { assert.NoError(t, conn.Close()) },
			func(conn *net.TCPConn) { resetWire(t, conn) },
		}
		for _, queued := range []int{0, miB} {
			for _, state := range states {
				for _, peer := range peers {
					conn, c := openStalled(b, g, engine.Limits{}, queued, dropInput, keepHalfOpen)
					testbed.Do(t, c, func() { state(c) })
					peer(conn)
				}
			}
		}
		testbed.Resting(t)
	})
}

func TestBusyPollSpinsForItsDurationAndThenSleeps(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		const spell = 30 * time.Millisecond
		g := b.Group(engine.Config{BusyPoll: time.Hour})
		conn, _ := b.Open(g, nil, testbed.Echo)
		wantWireEcho(t, conn)
		for range 3 {
			testbed.Until(t, "the loop is seen to spin", func() bool { return testbed.CPUUsed(t, spell) > spell/10 })
		}
		wantWireEcho(t, conn)
		require.NoError(t, conn.Close())
		require.NoError(t, testbed.Receive(t, beginShutdown(t, g)))

		conn, _ = b.Open(b.Group(engine.Config{BusyPoll: spell}), nil, testbed.Echo)
		wantWireEcho(t, conn)
		testbed.Resting(t)
		wantWireEcho(t, conn)
	})
}

func TestWorkPostedAsTheLoopFallsAsleepIsNotLost(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		var done atomic.Int64
		count := func() { done.Add(1) }
		_, c := b.Open(b.Group(engine.Config{}), nil, engine.OnWrite(func(*engine.Context, struct{}) error { count(); return nil }))
		for i, start := int64(1), time.Now(); i <= 100_000 && time.Since(start) < 300*time.Millisecond; i++ {
			for until := time.Now().Add(rand.N(3 * time.Microsecond)); time.Now().Before(until); {
				continue
			}
			if i%2 == 0 {
				require.NoError(t, c.Channel().Loop().Execute(count))
			} else {
				require.NoError(t, c.Channel().Write(struct{}{}))
			}
			for posted := time.Now(); done.Load() < i; runtime.Gosched() { // a wait would miss the moment
				if time.Since(posted) > testbed.Patience {
					t.Fatalf("task %d has stalled", i)
				}
			}
		}
	})
}

// fewestInIOWait samples the host's count of threads that are accounted as waiting for I/O.
func fewestInIOWait(t *testing.T) int {
	testbed.Resting(t)
	fewest := 1 << 30
	for range 10 {
		stat, err := os.ReadFile("/proc/stat")
		require.NoError(t, err)
		n, err := strconv.Atoi(string(regexp.MustCompile(`procs_blocked (\d+)`).FindSubmatch(stat)[1]))
		require.NoError(t, err)
		fewest = min(fewest, n)
		time.Sleep(time.Millisecond)
	}
	return fewest
}

func TestIdleRingsAreNotAccountedAsIOWait(t *testing.T) {
	const loops = 32
	b := testbed.New(t, engine.Uring, "tcp")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	probe, err := ring.New(ring.Config{Entries: 1})
	require.NoError(t, err)
	features := probe.Features()
	require.NoError(t, probe.Close())
	if features&ring.NoIOWait == 0 {
		t.Skip("the kernel has no opt-out before Linux 6.15")
	}
	waiting := func(masked ring.Feature) int {
		g := b.Group(engine.Config{Loops: loops}.WithRing(uring.Config{Entries: 8, Disable: masked}))
		defer func() { require.NoError(t, g.Shutdown(t.Context())) }()
		return fewestInIOWait(t)
	}
	without := waiting(ring.NoIOWait)
	if without < loops {
		t.Skip("/proc/stat does not show idle rings here even without the opt-out")
	}
	assert.Less(t, waiting(0), without-loops/2)
}
