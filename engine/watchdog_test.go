package engine_test

import (
	"fmt"
	"io"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

const quickStall = 30 * time.Millisecond

type stuckHandler struct {
	gate  *sync.WaitGroup
	where chan string
}

func (h *stuckHandler) OnRead(c *engine.Context, msg any) error {
	go h.gate.Wait() // it inherits the loop's labels, and must not be taken for it
	_, file, line, _ := runtime.Caller(0)
	h.where <- fmt.Sprintf("at=%s:%d ", file, line+2)
	h.gate.Wait()
	return c.Write(msg)
}

func TestWatchdogNamesTheStuckHandlerOncePerStall(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		bed.Group(engine.Config{}) // another group's loop 0 is not the one
		g := bed.Group(engine.Config{Loops: 2, StallThreshold: quickStall})
		h := &stuckHandler{new(sync.WaitGroup), make(chan string, 1)}
		h.gate.Add(1)
		open := sync.OnceFunc(h.gate.Done)
		defer open()
		conn := bed.Dial(bed.Listen(g, testbed.Handlers(h), &engine.ListenConfig{
			Screen: testbed.Handlers(engine.OnRead(func(c *engine.Context, in *engine.Incoming) error {
				in.Loop = g.Loops()[0]
				c.FireRead(in)
				return nil
			})),
		}))
		_, err := io.WriteString(conn, "x")
		require.NoError(t, err)
		where := testbed.Receive(t, h.where)
		awaitStats(t, g, func(s engine.Stats) bool { return s.Stalls > 0 })

		// The other loop's stall shows that the watchdog has looked several times more.
		release := make(chan struct{})
		defer close(release)
		require.NoError(t, g.Loops()[1].Execute(func() { <-release }))
		require.Eventually(t, func() bool { return g.Stats()[1].Stalls > 0 }, testbed.Patience, time.Millisecond)
		assert.EqualValues(t, 1, g.Stats()[0].Stalls)

		line := bed.Log.Lines()[0]
		assert.Contains(t, line, "loop=whorl-loop-0")
		assert.Contains(t, line, "engine_test.(*stuckHandler).OnRead ")
		assert.Contains(t, line, where)
		open()
		_, err = io.ReadFull(conn, make([]byte, 1))
		assert.NoError(t, err)
	})
}

func TestWatchdogLeavesSleepingAndPollingLoopsAlone(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		for _, busyPoll := range []time.Duration{0, time.Hour} {
			g := bed.Group(engine.Config{StallThreshold: 5 * quickStall, BusyPoll: busyPoll})
			fired := make(chan struct{})
			g.Next().Schedule(9*quickStall, func() { close(fired) })
			testbed.Receive(t, fired)
			assert.Zero(t, g.Stats()[0].Stalls)
		}
	})
}
