package enginetest

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/driver/sim"
	"github.com/whorl-engine/whorl/internal/rig"
)

// A run that passes either limit is taken never to end.
const (
	longestRun = time.Hour
	mostSteps  = 10_000_000
)

// A Simulation is the real engine on a network and a clock that a seed controls. Get one from [Simulate].
//
// The network cuts sends short, splits and joins reads, delivers after a pause, and reports late and
// out of order, as far as a kernel may. Its delays come to half a second at most, on top of some
// microseconds for each step. Only when nothing else can happen does the clock jump to the next timer.
//
// Nothing moves outside [Simulation.Run], so the test's own goroutine must not wait for a future. One
// thing moves at a time: a loop, the network, or a worker, which is offloaded work or a function given
// to [Simulation.Go]. So a seed repeats exactly, with these exceptions:
//
//   - A worker that has blocked runs beside the turn that wakes it.
//   - Other goroutines and the real clock are not controlled, and simulated time does not wait for
//     them. That includes the enforcement of [engine.Config.Budget], and a context that cancels a dial.
//   - TLS handshakes vary in length with ECDSA keys, though not with Ed25519 or RSA.
//
// A run fails by itself if a handler panics, or if a buffer has leaked by its end.
type Simulation struct {
	t      TB
	seed   uint64
	net    *sim.Network
	random *rand.Rand
	log    logText
	hosts  []host
	checks []func()
	failed atomic.Bool

	client, server *engine.Group // of Connect
}

type host struct {
	group  *engine.Group
	driver *sim.Driver
	ledger *bufpool.Ledger
}

func newSimulation(t TB, seed uint64) *Simulation {
	return &Simulation{t: t, seed: seed, net: sim.NewSeeded(seed), random: rand.New(rand.NewPCG(seed, 1))}
}

// Rand returns the source for the test's own choices, which follows from the seed. Handlers and workers
// may use it too, except for a worker that has blocked.
func (s *Simulation) Rand() *rand.Rand { return s.random }

// Connect has a client connect to a server, once the simulation runs, and returns the dial's future.
// Both ends have the default settings. Call it on the test's goroutine, as often as there are to be
// connections.
func (s *Simulation) Connect(client, server engine.Init) *engine.Future[*engine.Channel] {
	s.t.Helper()
	if s.client == nil {
		s.client, s.server = s.NewGroup(engine.Config{}), s.NewGroup(engine.Config{})
	}
	listener, err := s.server.Listen("tcp", ":0", server, nil)
	if err != nil {
		s.t.Fatalf("enginetest: %v", err)
	}
	return s.client.Dial(context.Background(), "tcp", listener.Addr().String(), client, nil)
}

// NewGroup returns a group of one loop, for more than [Simulation.Connect] offers. Its TCP and UDP
// sockets are all on the simulated network, where only the port of an address matters. Of config, only
// Limits and Budget apply. Call it on the test's goroutine; the end of the run stops the group.
func (s *Simulation) NewGroup(config engine.Config) *engine.Group {
	s.t.Helper()
	h := host{driver: s.net.NewDriver(), ledger: bufpool.NewCheckedLedger()}
	logger := slog.New(panicWatch{s.log.handler(), s})
	group, err := rig.NewGroup(rig.Rig{
		Driver: h.driver.Seam(), Clock: s.net.Now, Ledger: h.ledger,
		World: &rig.World{Listen: s.net.Listen, Dial: s.net.Connect, Go: s.Go, Serve: func(loop func()) { go s.naming(loop)() }},
	}, engine.Config{Limits: config.Limits, Budget: config.Budget, Logger: logger})
	if err != nil {
		h.driver.Shutdown()
		s.t.Fatalf("enginetest: %v", err)
	}
	h.group = group.(*engine.Group)
	h.driver.AwaitSleep()
	s.hosts = append(s.hosts, h)
	return h.group
}

// Go has f called on a goroutine, at a step that the seed picks. It may block on the engine, as in
// [engine.Future.Wait], though that slows the run. Go is safe from any goroutine.
func (s *Simulation) Go(f func()) { s.net.Go(s.naming(f)) }

// Disrupt lets the network fail from now on: connections are reset at any step, descriptors run out,
// and datagrams are lost or come twice. Some seeds spare the test all that.
func (s *Simulation) Disrupt() { s.net.Disrupt() }

// Disrupted reports whether the network has failed in one of those ways, or has had to drop a datagram.
func (s *Simulation) Disrupted() bool { return s.net.Disrupted() }

// Always has check called after every step, on the test's goroutine and with everything at rest.
func (s *Simulation) Always(check func()) { s.checks = append(s.checks, check) }

// Elapsed returns the simulated time since the start. It is safe from any goroutine.
func (s *Simulation) Elapsed() time.Duration { return s.net.Now() }

// Log returns all that the engine has logged, a line for each entry and without the time.
func (s *Simulation) Log() string { return s.log.String() }

// Run runs until every connection has closed, every worker has returned, and only timers are left. It
// ends the test if that takes more than a simulated hour, or can no longer happen.
func (s *Simulation) Run() {
	s.t.Helper()
	s.run(func() bool { return false }, func() bool { return s.net.OpenStreams() == 0 && !s.net.Working() })
}

// RunUntil is [Simulation.Run] up to the first step after which done reports true.
func (s *Simulation) RunUntil(done func() bool) {
	s.t.Helper()
	s.run(done, done)
}

// run asks done after each step, and doneAtRest before the clock jumps.
func (s *Simulation) run(done, doneAtRest func() bool) {
	s.t.Helper()
	limit := s.Elapsed() + longestRun
	for steps := 0; !done(); steps++ {
		switch {
		case steps == mostSteps:
			s.t.Fatalf("enginetest: still busy after %d steps", steps)
		case s.net.Step(s.Elapsed()):
		case doneAtRest():
			return
		case !s.net.Step(limit) && !eventually(releaseGrace, func() bool { return s.net.Step(limit) || doneAtRest() }):
			s.t.Fatalf("enginetest: nothing more happens within %v; open ends of connections: %d; a worker is blocked: %t",
				longestRun, s.net.OpenStreams(), s.net.Working())
		}
		for _, check := range s.checks {
			check()
		}
	}
}

func (s *Simulation) errorf(format string, args ...any) {
	s.t.Helper()
	s.failed.Store(true)
	s.t.Errorf("enginetest: "+format, args...)
}

// finish stops the groups, and reports what they leave behind.
func (s *Simulation) finish() {
	s.t.Helper()
	s.net.Free()
	for _, h := range s.hosts {
		stop(h.group)
	}
	for _, h := range s.hosts {
		reportLeaks(h.ledger, s.errorf)
		var queued, pipes int
		if !eventually(releaseGrace, func() bool {
			queued, pipes = h.group.Stats()[0].QueuedBytes, h.driver.Pipes()
			return queued == 0 && pipes == 0
		}) {
			s.errorf("%d bytes are still counted as queued, and %d pipes were never released", queued, pipes)
		}
	}
}

// A panicWatch fails the run for a panic, which the engine contains and merely logs.
type panicWatch struct {
	slog.Handler
	s *Simulation
}

func (w panicWatch) Handle(ctx context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if crash, ok := attr.Value.Any().(*engine.PanicError); ok {
			w.s.errorf("%v\n%s", crash, crash.Stack)
		}
	}
	return w.Handler.Handle(ctx, r)
}
