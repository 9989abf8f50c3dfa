package drivertest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/driver"
)

var loopScenarios = []scenario{wakeBeforePoll, wakeIsNeverLost, pollTimesOut}

func wakeBeforePoll(r *rig) {
	for range 3 {
		r.driver.Wake()
		r.driver.Wake()
		require.Zero(r, r.turn(driver.Forever))
	}
	require.True(r, time.Now().Before(r.deadline), "a wake-up was lost")
	r.settle()
}

func wakeIsNeverLost(r *rig) {
	for range 500 {
		r.meanwhile(func() error { return nil })
	}
}

func pollTimesOut(r *rig) {
	require.Nil(r, r.driver.Next())
	for _, timeout := range []time.Duration{0, 1, time.Microsecond, time.Millisecond} {
		require.Zero(r, r.turn(timeout))
	}
	require.True(r, time.Now().Before(r.deadline), "a timeout was ignored")
	r.settle()
}
