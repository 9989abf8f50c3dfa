package metrics_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/metrics"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestCollectorPassesLintAndFollowsTheGroup(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		collector := metrics.NewCollector(g)
		conn := bed.Dial(bed.Listen(g, testbed.Handlers(testbed.Echo), nil))
		_, err := io.WriteString(conn, "hello")
		require.NoError(t, err)

		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		assert.Empty(t, problems)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.NoError(t, testutil.CollectAndCompare(collector, strings.NewReader(`
# HELP whorl_channels Open channels, listening sockets included.
# TYPE whorl_channels gauge
whorl_channels{loop="whorl-loop-0"} 2
# HELP whorl_written_bytes_total Bytes that the kernel has taken for sending.
# TYPE whorl_written_bytes_total counter
whorl_written_bytes_total{loop="whorl-loop-0"} 5
`), "whorl_channels", "whorl_written_bytes_total"))
		}, testbed.Patience, time.Millisecond)
	})
}

func TestTwoGroupsShareARegistry(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		registry := prometheus.NewPedanticRegistry()
		for _, name := range []string{"front", "back"} {
			collector := metrics.NewCollector(bed.Group(engine.Config{Loops: 2}))
			require.NoError(t, prometheus.WrapRegistererWith(prometheus.Labels{"group": name}, registry).Register(collector))
		}
		series, err := testutil.GatherAndCount(registry, "whorl_turn_duration_seconds")
		require.NoError(t, err)
		assert.Equal(t, 4, series)
	})
}
