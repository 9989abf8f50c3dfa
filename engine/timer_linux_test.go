package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/testbed"
)

// A wait that started afresh after each signal would never end here.
func TestTimerFiresWhileItsThreadIsSignalled(t *testing.T) {
	const delay = 50 * time.Millisecond
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		l, waited := oneLoop(b), make(chan time.Duration, 1)
		var thread int
		runOn(t, l, func() { thread = unix.Gettid() })
		start := time.Now()
		l.Schedule(delay, func() { waited <- time.Since(start) })
		for len(waited) == 0 {
			require.NoError(t, unix.Tgkill(unix.Getpid(), thread, unix.SIGURG))
			require.Less(t, time.Since(start), testbed.Patience)
			time.Sleep(delay / 50)
		}
		assert.GreaterOrEqual(t, <-waited, delay)
		assert.Empty(t, b.Log.Lines())
	})
}
