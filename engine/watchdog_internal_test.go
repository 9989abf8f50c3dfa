//go:build linux

package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatchdogStopsWhileTheLoopsSleep(t *testing.T) {
	g, err := NewGroup(Config{Backend: Epoll, Loops: 1, StallThreshold: 30 * time.Millisecond})
	require.NoError(t, err)
	defer func() { assert.NoError(t, g.Shutdown(context.Background())) }()
	require.Eventually(t, func() bool { return g.loops[0].sleepUntil.Load() != awake && !g.watchdog.armed.Load() }, 20*time.Second, time.Millisecond)
	assert.False(t, g.watchdog.timer.Stop(), "the timer was still running")
}
