package enginetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"
)

// The environment variables of [Simulate].
const (
	seedVariable = "WHORL_SEED"
	timeVariable = "WHORL_SIMULATE"
)

// Simulate calls test with a new [Simulation] for each of the seeds from 1 to runs. It stops at the
// first with which t fails, and prints it.
//
// With WHORL_SEED=n in the environment it runs that seed alone. With WHORL_SIMULATE set to a duration,
// such as 5m, it runs random seeds for that long.
func Simulate(t TB, runs int, test func(s *Simulation)) {
	if t == nil {
		t = printer{}
	}
	t.Helper()
	first, more, err := chooseSeeds(runs)
	if err != nil {
		t.Fatalf("enginetest: %v", err)
		return
	}
	for done := 0; more(done); done++ {
		if !newSimulation(t, first+uint64(done)).try(test) {
			return
		}
	}
}

// chooseSeeds returns the first seed, and a function that says whether to go on after so many.
func chooseSeeds(runs int) (first uint64, more func(done int) bool, err error) {
	if text := os.Getenv(seedVariable); text != "" {
		if first, err = strconv.ParseUint(text, 10, 64); err != nil {
			err = fmt.Errorf("%s: %w", seedVariable, err)
		}
		return first, func(done int) bool { return done == 0 }, err
	}
	if text := os.Getenv(timeVariable); text != "" {
		span, err := time.ParseDuration(text)
		if err != nil {
			err = fmt.Errorf("%s: %w", timeVariable, err)
		}
		start := time.Now()
		return uint64(rand.Uint32()), func(done int) bool { return done == 0 || time.Since(start) < span }, err
	}
	if runs < 1 {
		err = fmt.Errorf("%d runs would test nothing", runs)
	}
	return 1, func(done int) bool { return done < runs }, err
}

// try reports whether the test has passed.
func (s *Simulation) try(test func(*Simulation)) (passed bool) {
	s.t.Helper()
	hadFailed, returned := hasFailed(s.t), false
	watchdog := time.AfterFunc(3*patience, func() { fmt.Fprintf(os.Stderr, "enginetest: %s is taking long\n", s.name()) })
	defer func() {
		s.t.Helper()
		defer watchdog.Stop()
		s.finish()
		if passed = returned && !s.failed.Load() && hasFailed(s.t) == hadFailed; !passed {
			s.t.Errorf("enginetest: failed after %v; replay it with %s\nThe engine logged:\n%s", s.Elapsed(), s.name(), cmp.Or(s.Log(), "nothing"))
		}
	}()
	test(s)
	returned = true
	return passed
}

func (s *Simulation) name() string { return fmt.Sprintf("%s=%d", seedVariable, s.seed) }

func hasFailed(t TB) bool {
	failing, ok := t.(interface{ Failed() bool })
	return ok && failing.Failed()
}

// naming returns f, such that a panic that ends the process comes with the seed.
func (s *Simulation) naming(f func()) func() {
	return func() {
		defer func() {
			if value := recover(); value != nil {
				fmt.Fprintf(os.Stderr, "enginetest: replay this panic with %s\n", s.name())
				panic(value)
			}
		}()
		f()
	}
}
