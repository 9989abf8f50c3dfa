//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/whorl-engine/whorl/interop/soak/serve"
)

const (
	maxSessions = 512 // at once, on one backend
	maxFaults   = 20  // end the load early
	maxStall    = 4 * time.Second
	burst       = 12 // sessions that now and then start together
)

// A run is the soak of one backend. One process of each service lasts throughout, so that a leak adds
// up. Others come and go beside it, to be stopped under load.
type run struct {
	options
	site    *site
	backend string
	out     io.Writer

	load     context.Context
	endLoad  context.CancelFunc
	slots    chan struct{}
	sessions sync.WaitGroup
	sockets  atomic.Int64

	mu     sync.Mutex
	faults []error
}

// A tally is what has happened to one service.
type tally struct {
	sessions, cut, replies, sent, received, signals, restarts atomic.Int64

	before, after serve.Usage
}

func (r *run) soak(ctx context.Context, services []*service) error {
	var servers []*server
	r.load, r.endLoad = context.WithCancel(ctx)
	defer r.endLoad()
	for _, s := range services {
		started, err := r.start(s, "", new(tally))
		if err == nil {
			servers = append(servers, started)
			started.tally.before, err = started.usage()
		}
		if r.fail(s.name, err) {
			r.endLoad()
			break
		}
	}
	if r.load.Err() == nil {
		r.exercise(servers)
	}
	for _, s := range servers {
		r.fail(s.name, s.stop())
	}
	return errors.Join(r.faults...)
}

func (r *run) exercise(servers []*server) {
	began := time.Now()
	defer time.AfterFunc(r.duration, r.endLoad).Stop()
	r.slots = make(chan struct{}, maxSessions)
	var actors sync.WaitGroup
	for i, act := range []func(*rand.Rand, []*server){r.visit, r.pester, r.restart} {
		actors.Go(func() { act(rand.New(rand.NewPCG(r.seed, uint64(i))), servers) })
	}
	actors.Wait()
	r.sessions.Wait()
	lasted := time.Since(began)

	time.Sleep(2 * r.stall) // for the servers to return memory unasked
	for _, s := range servers {
		actors.Go(func() {
			var err error
			s.tally.after, err = s.settle(s.tally.before, r.settle)
			r.fail(s.name, err)
		})
	}
	actors.Wait()
	r.report(servers, lasted)
}

// fail records err, and reports whether there was one.
func (r *run) fail(what string, err error) bool {
	if err == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	err = fmt.Errorf("%s: %s: %w", r.backend, what, err)
	fmt.Fprintln(r.out, time.Now().Format(time.TimeOnly), err)
	if r.faults = append(r.faults, err); len(r.faults) == maxFaults {
		r.endLoad()
	}
	return true
}

// wait sleeps, and reports whether the load is still on.
func (r *run) wait(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-r.load.Done():
	}
	return r.load.Err() == nil
}

// visit starts sessions at the given rate.
func (r *run) visit(random *rand.Rand, servers []*server) {
	interval := time.Duration(float64(time.Second) / r.rate)
	for i, next := 0, time.Now(); r.wait(time.Until(next)); i++ {
		count := 1
		if random.IntN(4*burst) == 0 {
			count = burst
		}
		r.launch(random, servers[i%len(servers)], count)
		next = next.Add(interval * time.Duration(count))
	}
}

func (r *run) launch(random *rand.Rand, to *server, count int) {
	for range count {
		seed := random.Uint64()
		r.slots <- struct{}{}
		r.sessions.Go(func() {
			defer func() { <-r.slots }()
			r.fail(fmt.Sprintf("%s: session %x", to.name, seed), runSession(r, to, seed))
		})
	}
}

// pester sends the signals that a server must live through.
func (r *run) pester(random *rand.Rand, servers []*server) {
	for r.wait(upTo(random, r.stall/4)) {
		s := pick(random, servers)
		s.tally.signals.Add(1)
		switch n := random.IntN(4); {
		case n == 0:
			s.signal(syscall.SIGSTOP)
			r.wait(upTo(random, r.stall/2))
			s.signal(syscall.SIGCONT)
		case n == 1 && s.relays:
			r.launch(random, s, burst)
			r.fail(s.name, s.handOver())
			s.tally.restarts.Add(1)
		default:
			r.launch(random, s, 1)
			for range 20 {
				s.signal(pick(random, []syscall.Signal{syscall.SIGURG, syscall.SIGWINCH, syscall.SIGCHLD}))
				time.Sleep(100 * time.Microsecond)
			}
		}
	}
}

// restart stops a second process of each service in turn under load, and starts it at the same address.
func (r *run) restart(random *rand.Rand, servers []*server) {
	for i := 0; r.wait(upTo(random, 4*r.stall)); i++ {
		model, address := servers[i%len(servers)], ""
		for range 2 {
			s, err := r.start(model.service, address, model.tally)
			if r.fail(model.name+": restart", err) {
				break
			}
			r.launch(random, s, burst)
			r.wait(upTo(random, r.stall>>random.IntN(10)))
			r.fail(s.name+": restart", s.stop())
			s.tally.restarts.Add(1)
			address = s.address
		}
	}
}

func (r *run) report(servers []*server, lasted time.Duration) {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s, %v. Pairs are before>after. Memory is in KiB: at the peak, at rest, and after a collection.\n",
		r.backend, lasted.Round(time.Second))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "server\tsessions\tcut\treplies\tMiB out\tMiB in\tsignals\trestarts\tfds\tpipes\tgoroutines\tthreads\tpeak\trest\tcollected\theap\t")
	for _, s := range servers {
		t, b, a := s.tally, s.tally.before, s.tally.after
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d>%d\t%d>%d\t%d>%d\t%d>%d\t%d\t%d\t%d>%d\t%d>%d\t\n", s.name,
			t.sessions.Load(), t.cut.Load(), t.replies.Load(), t.sent.Load()>>20, t.received.Load()>>20, t.signals.Load(), t.restarts.Load(),
			b.Descriptors, a.Descriptors, b.Pipes, a.Pipes, b.Goroutines, a.Goroutines, b.Threads, a.Threads,
			a.Peak, a.Resident, b.Collected, a.Collected, b.Heap, a.Heap)
		if t.replies.Load() == 0 {
			r.fail(s.name, errors.New("no reply was checked: raise -time or -rate"))
		}
	}
	_ = table.Flush()
	fmt.Fprint(r.out, text.String())
}
