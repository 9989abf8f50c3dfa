package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/whorl-engine/whorl/bench/internal/load"
	"github.com/whorl-engine/whorl/bench/internal/proc"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

var percentiles = map[result.Metric]float64{result.P50: 50, result.P90: 90, result.P99: 99, result.P999: 99.9}

// driveEcho sends the row's load and checks the replies.
func driveEcho(ctx context.Context, t *turn) error {
	generator, err := load.Dial(ctx, t.server.addr, t.match.load)
	if err != nil {
		return err
	}
	defer generator.Close()
	var last load.Stats
	err = t.measure(ctx, func(d time.Duration) (int64, error) {
		if last, err = generator.Run(ctx, d); err != nil {
			return 0, err
		}
		return last.Latency.TotalCount(), nil
	})
	if err != nil {
		return err
	}
	for metric, p := range percentiles {
		t.figures[metric] = float64(last.Latency.ValueAtPercentile(p))
	}
	t.figures[result.ClientBusy] = max(t.figures[result.ClientBusy]-last.Spun, 0)
	return nil
}

// driveMixed is driveEcho while two more connections echo a MiB at a time.
func driveMixed(ctx context.Context, t *turn) error {
	bulk, err := load.Dial(ctx, t.server.addr, load.Spec{Conns: 2, Size: 1 << 20, Background: true})
	if err != nil {
		return err
	}
	defer bulk.Close()
	t.match.load.Spin = false // it would leave the other generator no time
	var over atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		for err == nil && !over.Load() {
			_, err = bulk.Run(ctx, t.warmUp)
		}
		return err
	})
	group.Go(func() error {
		defer over.Store(true)
		return driveEcho(ctx, t)
	})
	return group.Wait()
}

// driveIdle measures how much the server grows with the row's connections, each of which makes one request.
// A few connections come first, so that what a server sets up on first use is not spread over the rest.
func driveIdle(ctx context.Context, t *turn) error {
	few := t.match.load
	few.Conns = 64
	first, err := load.Dial(ctx, t.server.addr, few)
	if err != nil {
		return err
	}
	defer first.Close()
	before, err := proc.Resident(t.server.Pid())
	if err != nil {
		return err
	}
	var rest *load.Generator
	_, err = t.observe(ctx, func(time.Duration) (int64, error) {
		rest, err = load.Dial(ctx, t.server.addr, t.match.load)
		return int64(t.match.load.Conns), err
	})
	if rest != nil {
		defer rest.Close()
	}
	if err != nil {
		return err
	}
	after, err := proc.Resident(t.server.Pid())
	t.figures[result.Resident] = float64(after)
	t.figures[result.IdleBytes] = float64(after-before) / float64(t.match.load.Conns)
	return err
}

// driveTasks lets a program on package tasks make its own load.
func driveTasks(ctx context.Context, t *turn) error {
	return t.measure(ctx, func(d time.Duration) (int64, error) {
		reply, err := t.server.Ask(ctx, d.String())
		if err != nil {
			return 0, err
		}
		return strconv.ParseInt(reply, 10, 64)
	})
}
