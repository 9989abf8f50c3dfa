package result_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/perf/benchfmt"

	"github.com/whorl-engine/whorl/bench/internal/result"
)

func contender(name string, role result.Role, values ...float64) *result.Contender {
	c := &result.Contender{Name: name, Role: role}
	for _, v := range values {
		c.Rounds = append(c.Rounds, result.Figures{result.CPU: v, result.Throughput: 1e9 / v})
	}
	return c
}

// steady returns a contender whose rounds lie within 3% of v.
func steady(name string, role result.Role, v float64) *result.Contender {
	return contender(name, role, v*0.97, v*0.99, v, v, v*1.01, v*1.03)
}

func flat(name string, role result.Role, v float64) *result.Contender {
	return contender(name, role, v, v, v, v, v, v)
}

func row(target float64, contenders ...*result.Contender) *result.Row {
	return &result.Row{Name: "echo", Metric: result.CPU, Target: target, Contenders: contenders}
}

func TestEstimate(t *testing.T) {
	// The 3rd and 10th of 12 values hold the median 96.1% of the time.
	assert.Equal(t, result.Interval{Median: 6.5, Lo: 3, Hi: 10, N: 12}, result.Estimate([]float64{12, 1, 11, 2, 10, 3, 9, 4, 8, 5, 7, 6}))
	assert.Equal(t, result.Interval{Median: 2, Lo: 1, Hi: 3, N: 3}, result.Estimate([]float64{3, 1, 2}))
	assert.True(t, math.IsNaN(result.Estimate(nil).Median))
}

// The host drifts by a factor of two between rounds, and each turn has 3% of noise of its own.
func TestIntervalCoversTheTruthAndSeesASlowdown(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const trials = 1000
	covered, detected := 0, 0
	for range trials {
		var a, b, slow []float64
		for range 12 {
			host := 1 + random.Float64()
			turn := func() float64 { return host * math.Exp(0.03*random.NormFloat64()) }
			a, b, slow = append(a, turn()), append(b, turn()), append(slow, 1.15*turn())
		}
		r, ours := row(0), contender("a", result.Ours, a...)
		if r.Ratio(ours, contender("b", result.Peer, b...)).Contains(1) {
			covered++
		}
		if r.Ratio(ours, contender("slow", result.Peer, slow...)).Lo > 1 {
			detected++
		}
	}
	assert.InDelta(t, 0.961*trials, covered, 0.02*trials)
	assert.Equal(t, trials, detected)
}

func TestRatioFavoursLessCostAndMoreThroughput(t *testing.T) {
	r, fast, slow := row(0), flat("fast", result.Ours, 2), flat("slow", result.Peer, 3)
	assert.InDelta(t, 1.5, r.Ratio(fast, slow).Median, 1e-9)
	r.Metric = result.Throughput
	assert.InDelta(t, 1.5, r.Ratio(fast, slow).Median, 1e-9)
	assert.Equal(t, "1.00× [1.00, 1.00] ~", r.Ratio(fast, fast).String())
}

func TestVerdict(t *testing.T) {
	ours, worse, better := steady("ours", result.Ours, 100), flat("worse", result.Peer, 200), flat("better", result.Peer, 130)
	for want, r := range map[string]*result.Row{
		"met":                  row(1.25, ours, worse, better),
		"missed":               row(1.5, ours, worse, better, flat("fast other", result.Other, 1), flat("limit", result.Limit, 50)),
		"missed, within noise": row(1.31, ours, better, worse),
		"met, too few rounds":  row(1.25, contender("ours", result.Ours, 100), better),
		"FAILED":               row(1.25, ours, worse, &result.Contender{Role: result.Peer, Failed: "died"}),
		"":                     row(0, ours, better),
	} {
		assert.Equal(t, want, r.Verdict())
	}
	capped := row(1.5, ours, better, flat("limit", result.Limit, 100))
	assert.InDelta(t, 0.95*1.3, capped.Goal(), 1e-9)
	assert.Equal(t, "met", capped.Verdict())
}

func TestClientBound(t *testing.T) {
	bound := func(server, client float64) bool {
		return (&result.Contender{Rounds: []result.Figures{{result.ServerBusy: server, result.ClientBusy: client}}}).ClientBound()
	}
	assert.True(t, bound(0.8, 1))
	assert.True(t, bound(1, 1))
	assert.False(t, bound(1, 0.92))
	assert.False(t, bound(0.4, 0.5))
}

func TestCompareSeesThroughASlowerHost(t *testing.T) {
	run := func(ours, peer float64) *result.File {
		return &result.File{Rows: []*result.Row{row(0, steady("ours", result.Ours, ours), flat("peer", result.Peer, peer))}}
	}
	const change = 7
	assert.Equal(t, "~", result.Compare(run(100, 130), run(200, 260))[1][change])
	assert.Equal(t, "+25.00%", result.Compare(run(100, 130), run(160, 260))[1][change])
}

func TestBenchstatReadsEveryTurn(t *testing.T) {
	var text bytes.Buffer
	(&result.File{Kernel: "6.1", Rows: []*result.Row{row(0, contender("gnet", result.Peer, 4000, 5000))}}).WriteBenchmarks(&text)
	var seconds []float64
	for reader := benchfmt.NewReader(&text, "test"); reader.Scan(); {
		require.NotImplements(t, (*error)(nil), reader.Result())
		if r, ok := reader.Result().(*benchfmt.Result); ok {
			assert.Equal(t, "Row/row=echo/server=gnet", r.Name.String())
			assert.Equal(t, "6.1", r.GetConfig("kernel"))
			v, _ := r.Value("cpu-sec/req")
			seconds = append(seconds, v)
		}
	}
	assert.InEpsilonSlice(t, []float64{4e-6, 5e-6}, seconds, 1e-9)
}
