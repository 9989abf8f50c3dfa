package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/whorl-engine/whorl/engine"
)

type report struct {
	System     string         `json:"system"`
	Backend    engine.Backend `json:"backend"` // empty if the engine cannot start
	Why        string         `json:"why"`
	GOMAXPROCS int            `json:"gomaxprocs"`
	Loops      int            `json:"loops"`
	Pins       []int          `json:"pins"`
	Unpinned   string         `json:"unpinned,omitempty"`
	Linux      *linuxHost     `json:"linux,omitempty"`
	Problems   []problem      `json:"problems"`

	fallback error
}

// In a linuxHost, a limit of -1 is no limit, and a setting of -1 could not be read.
type linuxHost struct {
	Kernel       string          `json:"kernel"`
	RingFeatures map[string]bool `json:"ring_features"` // nil if there is no ring to ask
	RingDisabled int64           `json:"io_uring_disabled"`
	Seccomp      bool            `json:"seccomp"`
	CPUs         []int           `json:"cpus"`
	Cores        int             `json:"cores"`
	Nodes        int             `json:"numa_nodes"`
	Quota        float64         `json:"cpu_quota"` // 0 for none
	Descriptors  int64           `json:"descriptor_limit"`
	Memlock      int64           `json:"memlock_limit"`
	Backlog      int64           `json:"listen_backlog"`
}

// examine starts and stops a real group, so that it cannot disagree with the engine.
func examine() *report {
	r := &report{System: runtime.GOOS + "/" + runtime.GOARCH, GOMAXPROCS: runtime.GOMAXPROCS(0)}
	group, err := engine.NewGroup(engine.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		r.Why, r.fallback = err.Error(), err
	} else {
		info := group.Info()
		_ = group.Shutdown(context.Background()) // it has nothing to wait for
		r.Backend, r.Loops, r.Pins, r.Unpinned, r.fallback = info.Backend, info.Loops, info.CPUs, info.Unpinned, info.Fallback
		switch {
		case info.Fallback != nil:
			r.Why = info.Fallback.Error()
		case strings.TrimSpace(os.Getenv("WHORL_BACKEND")) != "":
			r.Why = "WHORL_BACKEND asks for it"
		default:
			r.Why = "io_uring works here"
		}
	}
	r.Linux = examineLinux(r.Backend == engine.Uring)
	return r
}

func (r *report) writeText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name, format string, args ...any) { fmt.Fprintf(table, name+"\t"+format+"\n", args...) }
	row("system", "%s", r.System)
	row("backend", "%s: %s", cmp.Or(r.Backend, "none"), r.Why)
	if r.Pins != nil {
		row("loops", "%d, pinned to CPUs %v; GOMAXPROCS is %d", r.Loops, r.Pins, r.GOMAXPROCS)
	} else if r.Backend != "" {
		row("loops", "%d, unpinned: %s", r.Loops, r.Unpinned)
	}
	if h := r.Linux; h != nil {
		row("kernel", "%s", h.Kernel)
		for _, name := range slices.Sorted(maps.Keys(h.RingFeatures)) {
			row("ring feature", "%s: %s", name, map[bool]string{true: "yes", false: "no"}[h.RingFeatures[name]])
		}
		row("CPUs", "%v; cores %d, NUMA nodes %d", h.CPUs, h.Cores, h.Nodes)
		if h.Quota > 0 {
			row("CPU quota", "%.3g CPUs", h.Quota)
		} else {
			row("CPU quota", "none")
		}
		row("descriptors", "%s", number(h.Descriptors, "unlimited"))
		row("memlock bytes", "%s", number(h.Memlock, "unlimited"))
		row("listen backlog", "%s", number(h.Backlog, "unknown"))
	}
	if len(r.Problems) == 0 {
		fmt.Fprintln(table, "\nNo problems found.")
	}
	for _, p := range r.Problems {
		fmt.Fprintf(table, "\nProblem: %s\n   Cure: %s\n", p.What, p.Cure)
	}
	return table.Flush()
}

func number(n int64, negative string) string {
	if n < 0 {
		return negative
	}
	return strconv.FormatInt(n, 10)
}
