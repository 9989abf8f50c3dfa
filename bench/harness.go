package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/whorl-engine/whorl/bench/internal/proc"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

// A harness builds contenders and runs their turns.
type harness struct {
	*options
	builder     *builder
	relayTarget entrant
	capacities  map[string]float64 // the best peer's requests a second, by row
	stdout      io.Writer
}

func newHarness(ctx context.Context, o *options, stdout io.Writer) (*harness, error) {
	b, err := newBuilder(ctx, o.out)
	if err != nil {
		return nil, err
	}
	exe, err := b.executable(ctx, bareEpoll, false)
	return &harness{options: o, builder: b, relayTarget: entrant{bareEpoll, exe}, capacities: map[string]float64{}, stdout: stdout}, err
}

// A heat is a match whose programs are built. Its two slices run parallel.
type heat struct {
	*match
	entrants []entrant
	result   *result.Row
}

// prepare builds m's contenders, and marks those that cannot run.
func (h *harness) prepare(ctx context.Context, m *match) heat {
	ht := heat{match: m, result: &result.Row{Name: m.name, Work: m.work(), Rate: m.load.Rate, Metric: m.metric, Target: m.target}}
	for _, c := range m.contenders {
		e, record := entrant{contender: c}, &result.Contender{Name: c.name, Role: c.role, Skipped: c.unavailable()}
		if record.Skipped == "" {
			var err error
			if e.exe, err = h.builder.executable(ctx, c, m.hook != "" || c.hook != ""); err != nil {
				record.Failed = err.Error()
			} else {
				record.Version = version(ctx, c, e.exe)
			}
		}
		ht.entrants, ht.result.Contenders = append(ht.entrants, e), append(ht.result.Contenders, record)
	}
	return ht
}

// becomeClient moves this process, which holds the load generator, to the client's CPUs until restore is called.
func (h *harness) becomeClient() (restore func(), err error) {
	allowed, err := proc.Allowed()
	if err != nil {
		return nil, err
	}
	// The generator's threads keep their Ps while they wait, so leave one over for everything else.
	procs := runtime.GOMAXPROCS(len(h.clientCPUs) + 1)
	return func() {
		runtime.GOMAXPROCS(procs)
		_ = allowed.ConfineSelf() // It was our set before.
	}, h.clientCPUs.ConfineSelf()
}

// playAll plays the matches and prints each row as it ends. After an interrupt it returns the rows that were finished,
// with the error.
func (h *harness) playAll(ctx context.Context, matches []match, stderr io.Writer) (*result.File, error) {
	file, err := h.describeRun(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(h.stdout, file.Host())
	fmt.Fprintln(stderr, "building")
	var heats []heat
	for i := range matches {
		heats = append(heats, h.prepare(ctx, &matches[i]))
	}
	restore, err := h.becomeClient()
	if err != nil {
		return nil, err
	}
	defer restore()
	meter := newProgress(stderr, h.options, matches)
	for _, ht := range heats {
		h.runHeat(ctx, ht, meter)
		meter.clear()
		if ctx.Err() != nil {
			return file, context.Cause(ctx)
		}
		file.Rows = append(file.Rows, ht.result)
		fmt.Fprintf(h.stdout, "\n%s\n", ht.result.Title())
		ht.result.Table().WriteText(h.stdout)
		for _, note := range ht.result.Notes() {
			fmt.Fprintln(h.stdout, note)
		}
	}
	return file, nil
}

// runHeat gives each contender one turn in each round. The order moves on by one each time, so that none is always
// first. A contender that fails gets no more turns.
func (h *harness) runHeat(ctx context.Context, ht heat, meter *progress) {
	if ht.percentLoad > 0 {
		if err := h.calibrate(ctx, ht); err != nil {
			for _, record := range ht.result.Contenders {
				record.Skipped = cmp.Or(record.Skipped, err.Error())
			}
		}
	}
	for round := range ht.rounds {
		for place := range ht.entrants {
			i := (round + place) % len(ht.entrants)
			record := ht.result.Contenders[i]
			if record.Skipped != "" || record.Failed != "" || ctx.Err() != nil {
				meter.skip(ht.match)
				continue
			}
			meter.begin(ht.match, round, record.Name)
			if figures, err := h.play(ctx, ht.match, ht.entrants[i]); err != nil {
				record.Failed = err.Error()
			} else {
				record.Rounds = append(record.Rounds, figures)
			}
		}
	}
}
