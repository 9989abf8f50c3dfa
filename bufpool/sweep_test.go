package bufpool

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSweeperRunsUntilNothingIsLeftToTrim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s pageSweeper
		s.timer = time.AfterFunc(sweepInterval, s.sweep)
		s.timer.Stop()
		b := &block{mem: make([]byte, pageSize)}
		wantAfterAnInterval := func(state int64, armed bool) {
			t.Helper()
			time.Sleep(sweepInterval) // on the bubble's clock
			synctest.Wait()
			require.Equal(t, state, b.state.Load())
			require.Equal(t, armed, s.armed.Load())
		}

		b.state.Store(int64(plainClaim))
		s.watch(b)
		wantAfterAnInterval(int64(plainClaim), false)
		require.Nil(t, s.arrivals.Load())

		b.state.Store(justFreed)
		s.arm()
		wantAfterAnInterval(unused, true)
		wantAfterAnInterval(trimmed, false)
		require.False(t, s.timer.Stop(), "the timer is still set")
	})
}

func TestAReleaseArmsTheSweeper(t *testing.T) {
	h := Get(pageSize)
	sweeper.sweep()
	sweeper.sweep()
	sweeper.timer.Stop()
	require.False(t, sweeper.armed.Load())
	h.Release()
	require.True(t, sweeper.armed.Load())
}
