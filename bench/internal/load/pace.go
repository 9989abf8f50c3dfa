package load

import (
	"fmt"
	"time"
)

// A pacer decides when requests start. Both methods return how many they started.
type pacer interface {
	// sendDue starts what is due. next is when to call it again, or 0 if only a reply can let more start.
	sendDue(now time.Duration) (sent int, next time.Duration, err error)
	// completed is told that f has room for n more requests.
	completed(f flow, n int) (sent int, err error)
}

// closedLoop keeps every flow full until the end.
type closedLoop struct {
	flows []flow // not yet started
	depth int
	end   time.Duration
}

func (c *closedLoop) sendDue(time.Duration) (int, time.Duration, error) {
	sent := len(c.flows) * c.depth
	for _, f := range c.flows {
		if err := f.send(c.depth, clock()); err != nil {
			return 0, 0, err
		}
	}
	c.flows = nil
	return sent, 0, nil
}

func (c *closedLoop) completed(f flow, n int) (int, error) {
	now := clock()
	if now >= c.end {
		return 0, nil
	}
	return n, f.send(n, now)
}

// fixedRate follows a timetable that the server cannot slow. A request that finds no free flow waits for one with
// its clock running, so a stall is charged to every request that fell due during it.
type fixedRate struct {
	free        chan flow // a queue, with one entry for each request that a flow has room for
	start       time.Duration
	gap         float64 // nanoseconds between requests
	sent, total int
	timeout     time.Duration
}

func newFixedRate(flows []flow, spec Spec, rate float64, d time.Duration) *fixedRate {
	r := &fixedRate{
		free:    make(chan flow, len(flows)*spec.Depth),
		gap:     float64(time.Second) / rate,
		total:   max(int(rate*d.Seconds()), 1),
		timeout: spec.Timeout,
	}
	for i := range cap(r.free) {
		r.free <- flows[i%len(flows)]
	}
	r.start = clock()
	return r
}

func (r *fixedRate) sendDue(now time.Duration) (int, time.Duration, error) {
	sent := 0
	for r.sent < r.total && len(r.free) > 0 {
		due := r.start + time.Duration(float64(r.sent)*r.gap)
		if due > now {
			return sent, due, nil
		}
		if now-due > r.timeout {
			return 0, 0, fmt.Errorf("%w: requests start more than %v late", ErrOverloaded, r.timeout)
		}
		if err := (<-r.free).send(1, due); err != nil {
			return 0, 0, err
		}
		r.sent++
		sent++
	}
	return sent, 0, nil
}

func (r *fixedRate) completed(f flow, n int) (int, error) {
	for range n {
		r.free <- f
	}
	sent, _, err := r.sendDue(clock())
	return sent, err
}
