package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/internal/rig"
)

// A Backend is a way of talking to the kernel.
type Backend string

// The backends. One that is asked for by name never falls back to another.
const (
	// Auto follows the environment variable WHORL_BACKEND. If that is empty, it is Uring where that
	// works, else Epoll, and Blocking on systems other than Linux.
	Auto Backend = ""
	// Uring is io_uring, which needs Linux 6.1. If the process ends without a [Group.Shutdown], the
	// kernel frees its ports some milliseconds later, so a restart may have to try Listen again.
	Uring Backend = "uring"
	// Epoll needs Linux.
	Epoll Backend = "epoll"
	// Blocking is package net, with a loop and goroutines for each channel. It runs on any system.
	Blocking Backend = "blocking"
)

// maxLoops keeps well below the 10,000 threads at which the runtime ends the process.
const maxLoops = 4096

// Config describes a [Group]. The zero value works.
type Config struct {
	Backend Backend

	// Loops is the number of event loops, at most 4096. The default is the number of CPUs, if they
	// are named, and otherwise the smaller of the allowed CPUs and GOMAXPROCS.
	Loops int
	// CPUs names the CPUs to pin the loops to. By default the group chooses among the allowed ones.
	CPUs []int
	// Unpinned leaves the loops' threads to the kernel's scheduler.
	Unpinned bool
	// BusyPoll is how long a loop with nothing to do keeps polling before it sleeps. That spends a
	// CPU to save the time of a wake-up. By default an idle loop sleeps at once.
	BusyPoll time.Duration

	// Limits apply to each channel, unless its listener or its dial has its own.
	Limits Limits
	// Budget bounds the bytes that all channels have queued or their handlers hold. Past it, those
	// channels stop reading, and the largest that make no progress for five seconds are aborted.
	// The default is 1 GiB, or half of GOMEMLIMIT if that is less.
	Budget int

	// StallThreshold is how long one turn of a loop may take before the log says which handler is
	// stuck, and where. The default is 250 ms, and a negative value turns the watchdog off.
	StallThreshold time.Duration
	// Logger gets failures that no handler took, at a limited rate. The default is [slog.Default].
	Logger *slog.Logger

	ring        ringConfig    // tests shrink the rings
	budgetGrace time.Duration // and the five seconds
	rig         rig.Rig
}

// Limits bound one channel's output. Bytes count by the size of the memory that they pin.
// A zero field takes the group's value, or the default, or the nearest that fits the others.
type Limits struct {
	// Above HighWater queued bytes a channel is not writable, until it is down to LowWater. An
	// accepted channel stops reading meanwhile. The defaults are 32 KiB and 64 KiB.
	LowWater, HighWater int
	// MaxBacklog is the most that may be queued already when a write comes, which then may be of
	// any size. Past it a goroutine waits, and a write on a loop fails the channel with
	// [ErrBacklog]. All the writes of one callback count as one. The default is 8 MiB.
	MaxBacklog int
	// CloseTimeout is how long a closing channel waits for a peer that takes none of its output.
	// The default is 30 seconds.
	CloseTimeout time.Duration
}

var defaultLimits = Limits{LowWater: 32 << 10, HighWater: 64 << 10, MaxBacklog: 8 << 20, CloseTimeout: 30 * time.Second}

// over fills in the zero fields of l from base, and checks the result.
func (l Limits) over(base Limits) (Limits, error) {
	if min(l.LowWater, l.HighWater, l.MaxBacklog) < 0 || l.CloseTimeout < 0 {
		return l, fmt.Errorf("whorl: a limit is negative: %+v", l)
	}
	if l.HighWater == 0 {
		l.HighWater = max(base.HighWater, l.LowWater)
		l.HighWater = min(l.HighWater, cmp.Or(l.MaxBacklog, l.HighWater))
	}
	if l.HighWater == base.HighWater {
		l.LowWater = cmp.Or(l.LowWater, base.LowWater)
	}
	l.LowWater = cmp.Or(l.LowWater, l.HighWater/2)
	l.MaxBacklog = cmp.Or(l.MaxBacklog, max(base.MaxBacklog, l.HighWater))
	l.CloseTimeout = cmp.Or(l.CloseTimeout, base.CloseTimeout)
	if l.LowWater > l.HighWater || l.HighWater > l.MaxBacklog {
		return l, fmt.Errorf("whorl: limits must satisfy LowWater <= HighWater <= MaxBacklog, but are %d, %d and %d",
			l.LowWater, l.HighWater, l.MaxBacklog)
	}
	return l, nil
}

// resolved returns c with its defaults filled in, apart from the loops and their CPUs.
func (c Config) resolved() (Config, error) {
	source := "backend"
	if c.Backend == Auto {
		c.Backend, source = Backend(os.Getenv("WHORL_BACKEND")), "WHORL_BACKEND"
	}
	switch c.Backend = Backend(strings.ToLower(strings.TrimSpace(string(c.Backend)))); c.Backend {
	case Auto, Uring, Epoll, Blocking:
	default:
		return c, fmt.Errorf("whorl: unknown %s %q: use %s, %s or %s", source, c.Backend, Uring, Epoll, Blocking)
	}
	switch {
	case c.Loops < 0:
		return c, fmt.Errorf("whorl: Loops is negative: %d", c.Loops)
	case max(c.Loops, len(c.CPUs)) > maxLoops:
		return c, fmt.Errorf("whorl: %d loops are more than the limit of %d", max(c.Loops, len(c.CPUs)), maxLoops)
	case c.Budget < 0:
		return c, fmt.Errorf("whorl: Budget is negative: %d", c.Budget)
	case c.BusyPoll < 0:
		return c, fmt.Errorf("whorl: BusyPoll is negative: %v", c.BusyPoll)
	case c.Unpinned && len(c.CPUs) > 0:
		return c, fmt.Errorf("whorl: Unpinned is set, but CPUs names %v", c.CPUs)
	case c.Budget > 0 && c.Budget < max(c.Limits.LowWater, c.Limits.HighWater):
		return c, fmt.Errorf("whorl: Budget %d is below one channel's write marks: %+v", c.Budget, c.Limits)
	}
	c.Budget = cmp.Or(c.Budget, int(max(min(1<<30, debug.SetMemoryLimit(-1)/2), 1)))
	c.StallThreshold = cmp.Or(c.StallThreshold, defaultStallThreshold)
	c.budgetGrace = cmp.Or(c.budgetGrace, 5*time.Second)
	var err error
	c.Limits, err = c.Limits.over(defaultLimits)
	return c, err
}
