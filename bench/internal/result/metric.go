package result

import (
	"fmt"
	"math"
)

// A Metric names a figure by its unit, as benchstat does.
type Metric string

// The metrics. All are the server's, except ClientBusy.
const (
	CPU        Metric = "cpu-ns/req"
	Throughput Metric = "req/s"
	P50        Metric = "p50-ns"
	P90        Metric = "p90-ns"
	P99        Metric = "p99-ns"
	P999       Metric = "p99.9-ns"
	Lateness   Metric = "late-p99-ns"
	Resident   Metric = "rss-B"
	IdleBytes  Metric = "B/conn"
	Switches   Metric = "switches/req"
	ServerBusy Metric = "server-busy" // the share of its CPUs' time that it used
	ClientBusy Metric = "client-busy"
)

// columns is the order of the metrics in a table, with their headings and formats.
var columns = []struct {
	metric  Metric
	heading string
	format  func(float64) string
}{
	{Lateness, "p99 lateness", nanoseconds},
	{IdleBytes, "bytes/conn", Bytes},
	{CPU, "CPU/req", nanoseconds},
	{Throughput, "req/s", Count},
	{P50, "p50", nanoseconds},
	{P99, "p99", nanoseconds},
	{P999, "p99.9", nanoseconds},
	{Resident, "RSS", Bytes},
	{Switches, "switches/req", func(v float64) string { return fmt.Sprintf("%.3f", v) }},
	{ServerBusy, "server", percent},
	{ClientBusy, "client", percent},
}

// Format returns v with its unit.
func (m Metric) Format(v float64) string {
	if math.IsNaN(v) {
		return "-"
	}
	for _, c := range columns {
		if c.metric == m {
			return c.format(v)
		}
	}
	return fmt.Sprint(v)
}

// Describe returns the name of the figure, and v.
func (m Metric) Describe(v float64) string { return m.heading() + " " + m.Format(v) }

func (m Metric) heading() string {
	for _, c := range columns {
		if c.metric == m {
			return c.heading
		}
	}
	return string(m)
}

// Count returns v to three digits, with k or M.
func Count(v float64) string { return scaled(v, 1000, "", "k", "M") }

// Bytes returns v to three digits, with a binary unit.
func Bytes(v float64) string { return scaled(v, 1024, " B", " KiB", " MiB", " GiB") }

func nanoseconds(v float64) string { return scaled(v, 1000, " ns", " µs", " ms", " s") }

func percent(v float64) string { return fmt.Sprintf("%.0f%%", 100*v) }

func scaled(v, step float64, units ...string) string {
	for len(units) > 1 && math.Abs(v) >= step {
		v, units = v/step, units[1:]
	}
	if math.Abs(v) >= 100 {
		return fmt.Sprintf("%.0f%s", v, units[0])
	}
	return fmt.Sprintf("%.3g%s", v, units[0])
}
