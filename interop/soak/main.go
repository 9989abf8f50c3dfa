//go:build linux

// Soak runs every example server under mixed, checked load, with resets, stalled readers,
// half-closes, signals and restarts. It fails if a byte is wrong, if a server ends a connection that
// it should have served, or if descriptors, goroutines, threads or memory stay above where they began.
//
//	go -C interop run ./soak -time 15m
//
// The seed fixes what each session does. How sessions interleave is up to the machine.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// options describe a soak.
type options struct {
	root     string // of the repository
	backends string
	only     string
	duration time.Duration
	rate     float64
	seed     uint64
	maxSize  int
	stall    time.Duration
	settle   time.Duration
	lossy    bool
}

func main() {
	var o options
	flag.StringVar(&o.root, "root", "..", "the repository's `directory`")
	flag.StringVar(&o.backends, "backends", "uring,epoll", "`list` of the backends, which run side by side")
	flag.StringVar(&o.only, "only", "", "`regexp` that selects servers by name")
	flag.DurationVar(&o.duration, "time", 15*time.Minute, "how long the load lasts")
	flag.Float64Var(&o.rate, "rate", 25, "new sessions in a second, on each backend")
	flag.Uint64Var(&o.seed, "seed", 0, "the seed of all choices; 0 picks one")
	flag.IntVar(&o.maxSize, "size", 0, "the largest message in `bytes` (default 8 MiB, or 1 MiB with -lossy)")
	flag.DurationVar(&o.stall, "stall", 2*time.Second, "the longest that a client or a server is held up")
	flag.DurationVar(&o.settle, "settle", time.Minute, "how long a server gets to give everything back")
	flag.BoolVar(&o.lossy, "lossy", false, "cross a lossy link between two new network namespaces; needs root and ip")
	flag.Parse()
	o.seed = cmp.Or(o.seed, uint64(rand.Uint32()))
	if o.lossy {
		o.maxSize = cmp.Or(o.maxSize, 1<<20)
	}
	o.maxSize = cmp.Or(o.maxSize, largest)

	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a first signal ends the load, and a second the process
	if err := soak(ctx, o); err != nil {
		fmt.Fprintf(os.Stderr, "soak: FAILED with -seed %d:\n%v\n", o.seed, err)
		os.Exit(1)
	}
	fmt.Println("soak: passed")
}

func (o options) check() error {
	switch {
	case o.duration <= 0 || o.stall <= 0 || o.settle <= 0:
		return errors.New("-time, -stall and -settle must be positive")
	case o.stall > maxStall:
		return fmt.Errorf("-stall must be at most %v, or the servers would rightly time out", maxStall)
	case !(o.rate >= 0.01 && o.rate <= 1e6):
		return errors.New("-rate must be from 0.01 to 1000000")
	case o.maxSize < 1 || o.maxSize > largest:
		return fmt.Errorf("-size must be from 1 to %d", largest)
	}
	return nil
}

// soak builds the examples and runs them on each backend.
func soak(ctx context.Context, o options) error {
	only, err := regexp.Compile(o.only)
	if err = errors.Join(err, o.check()); err != nil {
		return err
	}
	place, err := newSite(o.lossy, o.seed)
	if err != nil {
		return err
	}
	defer place.close()
	chosen := slices.DeleteFunc(place.services(), func(s *service) bool { return !only.MatchString(s.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no server's name matches %q", o.only)
	}
	if err := place.build(o.root, chosen); err != nil {
		return err
	}

	fmt.Printf("soak: %d servers on %s for %v, -seed %d\n", len(chosen), o.backends, o.duration, o.seed)
	backends := strings.Split(o.backends, ",")
	faults := make([]error, len(backends))
	var runs sync.WaitGroup
	for i, backend := range backends {
		r := &run{options: o, site: place, backend: backend, out: os.Stdout}
		runs.Go(func() { faults[i] = r.soak(ctx, chosen) })
	}
	runs.Wait()
	if place.link != nil {
		fmt.Println(place.link)
	}
	return errors.Join(faults...)
}
