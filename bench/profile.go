package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/flame"
	"github.com/whorl-engine/whorl/bench/internal/proc"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

// A profiler takes each kind of profile in a turn of its own, so that none shows the cost of another.
type profiler struct {
	*harness
	match *match
	dir   string
}

func profileRow(ctx context.Context, flags *flag.FlagSet, args []string, stdout io.Writer) error {
	o := defaultOptions()
	o.rows, o.warmUp, o.window = names{"echo"}, 250*time.Millisecond, 3*time.Second
	flags.Var(&o.rows, "row", "`name` of the row whose load to apply")
	name := serverFlag(flags)
	hold := flags.Bool("hold", false, "take no profile: print the server's process id and keep it under load for the window")
	if err := o.parse(flags, args); err != nil {
		return err
	}
	m, err := o.planOne(*name)
	if err != nil {
		return err
	}
	h, err := newHarness(ctx, o, stdout)
	if err != nil {
		return err
	}
	p := &profiler{h, &m, filepath.Join(h.out, "profile", strings.ReplaceAll(m.name, "/", "-"), m.contenders[0].name)}
	if *hold {
		return p.hold(ctx)
	}
	if err := errors.Join(os.RemoveAll(p.dir), os.MkdirAll(p.dir, 0o755)); err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s under %s (%s), into %s\n", m.contenders[0].name, m.name, m.work(), p.dir)
	if m.contenders[0].program != "" {
		if err := p.goProfiles(ctx); err != nil {
			return err
		}
	}
	return p.perfProfiles(ctx)
}

// turn runs the server once under an observer, and prints what it made with the turn's figure.
func (p *profiler) turn(ctx context.Context, made string, hooked bool, watch observer) error {
	c := p.match.contenders[0]
	exe, err := p.builder.executable(ctx, c, hooked || p.match.hook != "")
	if err != nil {
		return err
	}
	restore, err := p.becomeClient()
	if err != nil {
		return err
	}
	defer restore()
	figures, err := p.play(ctx, p.match, entrant{c, exe}, watch)
	if err == nil {
		fmt.Fprintf(p.stdout, "  %-14s %s\n", made, p.match.metric.Describe(figures[p.match.metric]))
	}
	return err
}

func (p *profiler) hold(ctx context.Context) error {
	return p.turn(ctx, "done", false, func(_ context.Context, t *turn) (func(int64) error, error) {
		fmt.Fprintf(p.stdout, "process %d is under load for %v\n", t.server.Pid(), t.window)
		return func(requests int64) error {
			fmt.Fprintf(p.stdout, "  %d requests\n", requests)
			return nil
		}, nil
	})
}

func (p *profiler) goProfiles(ctx context.Context) error {
	for _, file := range []string{"cpu.pprof", "allocs.pprof", "trace.out"} {
		name := strings.TrimSuffix(file, filepath.Ext(file))
		if err := p.turn(ctx, file, true, hook(name, filepath.Join(p.dir, file))); err != nil {
			return err
		}
	}
	return nil
}

// perfProfiles samples on the CPU clock, which needs no hardware counters. perf often lacks permission for one thing
// or another, and the Go profiles are good without it, so its refusal is reported and is no failure.
func (p *profiler) perfProfiles(ctx context.Context) error {
	if why := (contender{command: "perf"}).unavailable(); why != "" {
		fmt.Fprintln(p.stdout, "  perf was skipped:", why)
		return nil
	}
	for _, step := range []struct {
		event string
		take  func(ctx context.Context, event string) error
	}{{"cpu-clock", p.flameGraph}, {"raw_syscalls:sys_enter", p.countSyscalls}} {
		if _, err := output(ctx, "", "perf", "stat", "-e", step.event, "true"); err != nil && ctx.Err() == nil {
			fmt.Fprintf(p.stdout, "  perf may not use %s here: %v\n", step.event, err)
		} else if err := step.take(ctx, step.event); err != nil {
			return err
		}
	}
	return nil
}

func (p *profiler) flameGraph(ctx context.Context, event string) error {
	data := filepath.Join(p.dir, "perf.data")
	record := p.perf(func(string, int64) error { return nil }, "record", "-e", event, "-F", "1999", "-g", "-o", data)
	if err := p.turn(ctx, "perf.data", false, record); err != nil {
		return err
	}
	script, err := output(ctx, "", "perf", "script", "-i", data, "-F", "comm,ip,sym", "--no-inline")
	if err != nil {
		return err
	}
	stacks := flame.Parse(script)
	if stacks.Samples() == 0 {
		fmt.Fprintln(p.stdout, "  perf took no samples; try a longer -window")
		return nil
	}
	var svg bytes.Buffer
	stacks.WriteSVG(&svg, fmt.Sprintf("%s under %s", p.match.contenders[0].name, p.match.name))
	fmt.Fprintf(p.stdout, "  %-14s %d samples\n", "flame.svg", stacks.Samples())
	return os.WriteFile(filepath.Join(p.dir, "flame.svg"), svg.Bytes(), 0o644)
}

var perfCount = regexp.MustCompile(`(?m)^(\d+),`)

func (p *profiler) countSyscalls(ctx context.Context, event string) error {
	var calls, requests int64
	count := p.perf(func(text string, n int64) (err error) {
		found := perfCount.FindStringSubmatch(text)
		if found == nil {
			return fmt.Errorf("perf stat gave no count:\n%s", text)
		}
		requests = n
		calls, err = strconv.ParseInt(found[1], 10, 64)
		return err
	}, "stat", "-e", event, "-x", ",")
	if err := p.turn(ctx, "perf stat", false, count); err != nil {
		return err
	}
	fmt.Fprintf(p.stdout, "%.3g system calls for each of %s requests\n", float64(calls)/float64(requests), result.Count(float64(requests)))
	return nil
}

// perf attaches to the server for the window, then hands its output to done.
func (p *profiler) perf(done func(output string, requests int64) error, args ...string) observer {
	return func(ctx context.Context, t *turn) (func(int64) error, error) {
		// perf starts disabled, so that its answer to "enable" shows that it is attached.
		argv := append(append([]string{"perf"}, args...), "-p", strconv.Itoa(t.server.Pid()), "-D", "-1", "--control", "fd:3,3")
		perf, err := proc.Start(p.clientCPUs, nil, argv...)
		if err != nil {
			return nil, err
		}
		if _, err := perf.Ask(ctx, "enable"); err != nil {
			perf.Kill()
			return nil, errors.Join(err, perf.Failure())
		}
		return func(requests int64) error {
			defer perf.Kill()
			if err := perf.Interrupt(ctx); err != nil {
				return err
			}
			return done(perf.Output(), requests)
		}, nil
	}
}
