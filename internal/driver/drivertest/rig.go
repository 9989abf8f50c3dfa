package drivertest

import (
	"bytes"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	// patience is how long a scenario may take before it counts as stalled.
	patience = 20 * time.Second
	// quietPeriod is how long nothing has to happen for a driver to count as idle.
	quietPeriod = 5 * time.Millisecond
)

// A rig is the engine of one scenario.
type rig struct {
	*testing.T
	subject   Subject
	transport Transport
	options   sock.Options // of the sockets that it makes
	driver    driver.Driver
	ends      map[uint32]*end // by slot, until they are reported Closed
	deadline  time.Time

	listener *end // behind sockets
	address  string
}

func newRig(t *testing.T, s Subject, transport Transport) *rig {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	descriptors, buffers, goroutines := openDescriptors(), len(bufpool.Leaks()), goleak.IgnoreCurrent()
	d, err := s.New()
	require.NoError(t, err)
	r := &rig{T: t, subject: s, transport: transport, driver: d, ends: map[uint32]*end{}, deadline: time.Now().Add(patience)}
	watchdog := time.AfterFunc(patience, d.Wake)
	t.Cleanup(func() {
		defer watchdog.Stop()
		r.closeAll()
		goleak.VerifyNone(t, goroutines)
		d.Shutdown()
		d.Wake()
		assert.Equal(t, descriptors, openDescriptors(), "descriptors")
		assert.Len(t, bufpool.Leaks(), buffers, "buffers")
	})
	return r
}

// openDescriptors is 0 where the system does not list them.
func openDescriptors() int {
	all, _ := os.ReadDir("/proc/self/fd")
	return len(all)
}

func (r *rig) attach(s sock.Socket) *end {
	id, err := r.driver.Attach(s)
	require.NoError(r, err)
	require.NotZero(r, id)
	require.NotContains(r, r.ends, id.Slot, "a slot was reused before Closed")
	e := &end{rig: r, id: id, kind: s.Kind}
	r.ends[id.Slot] = e
	return e
}

func (r *rig) closeAll() {
	for _, e := range r.ends {
		e.close(false)
	}
	r.until("all are closed", func() bool { return len(r.ends) == 0 })
}

// turn polls once, and returns how many events that gave.
func (r *rig) turn(timeout time.Duration) int {
	require.NoError(r, r.driver.Poll(timeout))
	return r.dispatch()
}

func (r *rig) dispatch() (events int) {
	for event := r.driver.Next(); event != nil; event = r.driver.Next() {
		e := r.ends[event.ID.Slot]
		if e == nil || e.id != event.ID {
			r.Fatalf("event for a socket that is gone: %+v", *event)
		}
		e.handle(event)
		events++
	}
	return events
}

// until sleeps in the driver, so a lost wake-up shows as a stall.
func (r *rig) until(what string, done func() bool) {
	r.Helper()
	for !done() {
		r.turn(driver.Forever)
		if time.Now().After(r.deadline) {
			r.Fatalf("stalled before %s", what)
		}
	}
}

// settle runs until nothing happens any more, and fails if the driver then spins instead of sleeping.
func (r *rig) settle() {
	r.Helper()
	const mostIdleTurns = 100
	for idle, last := 0, time.Now(); time.Since(last) < quietPeriod; {
		if idle++; r.turn(quietPeriod) > 0 {
			idle, last = 0, time.Now()
		}
		if idle > mostIdleTurns || last.After(r.deadline) {
			r.Fatal("the driver spins")
		}
	}
}

// meanwhile runs the driver while f runs on another goroutine.
func (r *rig) meanwhile(f func() error) {
	r.Helper()
	result := make(chan error, 1)
	go func() {
		result <- f()
		r.driver.Wake()
	}()
	r.until("the peer is done", func() bool { return len(result) > 0 })
	require.NoError(r, <-result)
}

var noise = sync.OnceValue(func() []byte {
	p := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
})

// sample returns n read-only bytes in which a slip of any size shows.
func sample(n int) []byte { return noise()[:n:n] }

// flood is more than any transport buffers.
func flood() []byte { return noise() }

// same compares without printing megabytes.
func (r *rig) same(want, got []byte) {
	r.Helper()
	if !bytes.Equal(want, got) {
		r.Fatalf("got %d bytes that are not the %d wanted", len(got), len(want))
	}
}
