package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// What one channel may have past its limits: a callback's writes, and the input that comes after a pause
// or waits in a lane or a decoder.
const (
	backlogSlack = 8 * largestRecord
	mostHeld     = 2 << 20
)

// A run is one seed's worth of conversations.
type run struct {
	*enginetest.Simulation
	t    *testing.T
	file *os.File // has the noise
	// Polite programs end only by CloseWrite or on EOF, and write only while they should. So unless the
	// network is disrupted, nothing may fail.
	polite  bool
	excused bool // a program has done something that may fail its channel
	// A WebSocket ends before its TLS does, so a late close_notify can find the socket closed.
	mayOutstayLinger bool
	clients, servers *engine.Group
	groups           []*engine.Group
	channels         []*engine.Channel
	conversations    []*conversation

	mu       sync.Mutex
	journal  strings.Builder
	expected map[string]int // callbacks that must come once, and how often they have
	blocked  bool           // a worker may have, so the seed need not repeat exactly
}

func newRun(t *testing.T, s *enginetest.Simulation, file *os.File) *run {
	r := &run{Simulation: s, t: t, file: file, expected: map[string]int{}}
	r.polite = r.oneIn(2)
	r.clients, r.servers = r.newGroup(), r.newGroup()
	if r.oneIn(4) {
		s.Disrupt()
	}
	s.Always(r.checkStep)
	return r
}

func (r *run) oneIn(n int) bool { return r.Rand().IntN(n) == 0 }

// scale returns a number from 1 to n, with each order of magnitude about as likely as the next.
func (r *run) scale(n int) int {
	return 1 + r.Rand().IntN(min(n, 1<<r.Rand().IntN(bits.Len(uint(n))+1)))
}

func (r *run) moment() time.Duration { return time.Duration(r.scale(50_000)) * time.Microsecond }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (r *run) newGroup() *engine.Group {
	high := 1 << (8 + r.Rand().IntN(9))
	g := r.NewGroup(engine.Config{Limits: engine.Limits{HighWater: high, LowWater: r.scale(high), MaxBacklog: 256 << 10}})
	r.groups = append(r.groups, g)
	return g
}

// watched has the memory of init's channels checked.
func (r *run) watched(init engine.Init) engine.Init {
	return func(p *engine.Pipeline) {
		r.channels = append(r.channels, p.Channel())
		init(p)
	}
}

func (r *run) listen(g *engine.Group, init engine.Init) (address string) {
	l, err := g.Listen("tcp", ":0", r.watched(init), nil)
	require.NoError(r.t, err)
	return l.Addr().String()
}

func (r *run) dial(g *engine.Group, address string, init engine.Init) *engine.Future[*engine.Channel] {
	dialled, done := g.Dial(context.Background(), "tcp", address, r.watched(init), nil), r.expect("dial")
	dialled.OnDone(func(_ *engine.Channel, err error) { done(); r.mustNotFail("a dial", err) })
	return dialled
}

func (r *run) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(&r.journal, "%12v %s\n", r.Elapsed(), fmt.Sprintf(format, args...))
}

// check may be called from any goroutine. The run ends with the step.
func (r *run) check(ok bool, format string, args ...any) {
	if r.t.Helper(); !ok && !r.t.Failed() {
		r.note("FAILED: "+format, args...)
		r.t.Errorf(format, args...)
	}
}

func (r *run) flawless() bool { return r.polite && !r.excused && !r.Disrupted() }

func (r *run) mustNotFail(what string, err error) {
	if r.t.Helper(); r.mayOutstayLinger && errors.Is(err, syscall.ECONNRESET) {
		r.excused = true
	}
	r.check(err == nil || !r.flawless(), "%s has failed for no reason: %v", what, err)
}

// expect returns a function that must be called exactly once.
func (r *run) expect(what string) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	what = fmt.Sprint(what, " at ", r.Elapsed(), " #", len(r.expected))
	r.expected[what] = 0
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.expected[what]++
	}
}

func (r *run) mayBlock() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blocked = true
}

func (r *run) checkStep() {
	for _, ch := range r.channels {
		if backlog := ch.Backlog(); backlog < 0 || backlog > ch.Limits().MaxBacklog+backlogSlack {
			r.check(false, "%v has a backlog of %d bytes", ch, backlog)
		}
	}
	for _, g := range r.groups {
		if s := g.Stats()[0]; s.HeldBytes < 0 || s.HeldBytes > mostHeld*max(s.Channels, 1) {
			r.check(false, "%d channels hold %d bytes", s.Channels, s.HeldBytes)
		}
	}
	if r.t.Failed() {
		r.t.FailNow()
	}
}

// finish runs the programs to their end, and checks what has to be so by then.
func (r *run) finish() {
	defer func() {
		if r.t.Failed() && testing.Verbose() {
			r.note("the end")
			r.t.Log("the programs did this:\n" + r.journal.String())
		}
	}()
	r.Run()
	for what, calls := range r.expected {
		r.check(calls == 1, "%s came %d times", what, calls)
	}
	for _, c := range r.conversations {
		c.client.checkEnd()
		c.server.checkEnd()
	}
	for _, g := range r.groups {
		s := g.Stats()[0]
		r.check(s.QueuedBytes == 0 && s.HeldBytes == 0 && s.Paused == 0,
			"with all closed, %d bytes are queued, %d are held and %d channels are paused", s.QueuedBytes, s.HeldBytes, s.Paused)
	}
	r.check(!r.flawless() || r.Log() == "", "something was logged")
	if leaks := bufpool.Leaks(); len(leaks) > 0 {
		r.check(false, "%d buffers were never released, such as that from\n%s", len(leaks), leaks[0].Stack)
	}
}
