// Package metrics exports a group's [engine.Stats] to Prometheus.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/whorl-engine/whorl/engine"
)

// NewCollector returns a collector with one series for each of g's loops. Collecting neither wakes
// a loop nor waits for one. To export several groups, give each a label of its own with
// [prometheus.WrapRegistererWith].
func NewCollector(g *engine.Group) prometheus.Collector { return collector{g} }

type collector struct{ group *engine.Group }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("whorl_"+name, help, append([]string{"loop"}, labels...), nil)
}

// A scalar is a metric with one value for each loop.
type scalar struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value float64
}

var (
	channels  = describe("channels", "Open channels, listening sockets included.")
	paused    = describe("paused_channels", "Channels that are not reading.")
	queued    = describe("queued_bytes", "Output that the kernel has yet to take.")
	held      = describe("held_bytes", "Pool memory that handlers keep.")
	read      = describe("read_bytes_total", "Bytes received.")
	written   = describe("written_bytes_total", "Bytes that the kernel has taken for sending.")
	tasks     = describe("tasks_total", "Tasks that have run.")
	dropped   = describe("dropped_total", "Datagrams and new connections lost to a failure.")
	stalls    = describe("stalls_total", "Turns that the watchdog has reported.")
	overflows = describe("ring_overflows_total", "Times that the io_uring completion queue was full.")
	closes    = describe("closes_total", "Channels that have closed, by cause.", "cause")
	turns     = describe("turn_duration_seconds", "Turns that had work. The sum is the loop's busy time.")
	info      = prometheus.NewDesc("whorl_info", "Always 1, with the backend in use.", []string{"backend"}, nil)
)

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	out <- prometheus.MustNewConstMetric(info, gauge, 1, string(c.group.Info().Backend))
	for _, s := range c.group.Stats() {
		for _, m := range []scalar{
			{channels, gauge, float64(s.Channels)},
			{paused, gauge, float64(s.Paused)},
			{queued, gauge, float64(s.QueuedBytes)},
			{held, gauge, float64(s.HeldBytes)},
			{read, counter, float64(s.BytesRead)},
			{written, counter, float64(s.BytesWritten)},
			{tasks, counter, float64(s.Tasks)},
			{dropped, counter, float64(s.Dropped)},
			{stalls, counter, float64(s.Stalls)},
			{overflows, counter, float64(s.RingOverflows)},
		} {
			out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.value, s.Loop)
		}
		for cause, n := range s.Closes {
			out <- prometheus.MustNewConstMetric(closes, counter, float64(n), s.Loop, string(cause))
		}
		var count uint64
		buckets := map[float64]uint64{}
		for _, bucket := range s.Turns {
			if count += uint64(bucket.Count); bucket.Below > 0 {
				buckets[bucket.Below.Seconds()] = count
			}
		}
		out <- prometheus.MustNewConstHistogram(turns, count, s.Busy.Seconds(), buckets, s.Loop)
	}
}
