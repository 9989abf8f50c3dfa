package engine_test

import (
	"math"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestBadConfigGivesOneClearErrorAndStartsNothing(t *testing.T) {
	testbed.New(t, engine.Blocking, "tcp") // for its leak check
	for want, config := range map[string]engine.Config{
		`unknown backend "kqueue"`: {Backend: "kqueue"},
		"Loops is negative":        {Loops: -1},
		"limit of 4096":            {Loops: 100_000},
		"Budget is negative":       {Budget: -1},
		"BusyPoll is negative":     {BusyPoll: -1},
		"Unpinned is set":          {Unpinned: true, CPUs: []int{0}},
		"Budget 10 is below":       {Budget: 10, Limits: engine.Limits{LowWater: 20}},
		"a limit is negative":      {Limits: engine.Limits{CloseTimeout: -1}},
		"are 20, 10 and":           {Limits: engine.Limits{LowWater: 20, HighWater: 10}},
		"20 and 10":                {Limits: engine.Limits{HighWater: 20, MaxBacklog: 10}},
	} {
		_, err := engine.NewGroup(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestEnvironmentChoosesTheBackendUnlessTheProgramHas(t *testing.T) {
	t.Setenv("WHORL_BACKEND", "Blocking")
	config, err := engine.Config{}.Resolved()
	require.NoError(t, err)
	assert.Equal(t, engine.Blocking, config.Backend)

	t.Setenv("WHORL_BACKEND", "iouring")
	_, err = engine.NewGroup(engine.Config{})
	assert.ErrorContains(t, err, `unknown WHORL_BACKEND "iouring"`)
	_, err = engine.Config{Backend: engine.Epoll}.Resolved()
	assert.NoError(t, err)
}

func TestUnsetLimitsFitThoseThatAreSet(t *testing.T) {
	limits := func(low, high, most int) engine.Limits {
		return engine.Limits{LowWater: low, HighWater: high, MaxBacklog: most, CloseTimeout: 30 * time.Second}
	}
	for given, want := range map[engine.Limits]engine.Limits{
		{}:                    limits(32*kiB, 64*kiB, 8*miB),
		{HighWater: 64 * miB}: limits(32*miB, 64*miB, 64*miB),
		{LowWater: miB}:       limits(miB, miB, 8*miB),
		{MaxBacklog: kiB}:     limits(kiB/2, kiB, kiB),
	} {
		config, err := engine.Config{Limits: given}.Resolved()
		require.NoError(t, err)
		assert.Equal(t, want, config.Limits)
	}
}

func TestDefaultBudgetFollowsTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for limit, want := range map[int64]int{math.MaxInt64: 1 << 30, 1 << 30: 1 << 29} {
		debug.SetMemoryLimit(limit)
		config, err := engine.Config{}.Resolved()
		require.NoError(t, err)
		assert.Equal(t, want, config.Budget)
	}
}
