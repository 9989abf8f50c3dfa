// Package load generates echo traffic and checks every byte that comes back.
//
// It drives io_uring or epoll itself, and uses nothing of the engine that it measures but the system call
// bindings in package ring.
package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
)

// Limits on a [Spec].
const (
	MaxSize     = 16 << 20
	MaxDatagram = 65507
	MaxDepth    = 1024 // the most that one sendmmsg takes
)

// The ways in which a server can fail a run.
var (
	ErrWrongBytes   = errors.New("wrong bytes")
	ErrMissingBytes = errors.New("missing bytes")
	ErrOverloaded   = errors.New("the offered rate is out of reach")
)

// Spec describes the traffic.
type Spec struct {
	UDP   bool
	Unix  bool // streams on a Unix socket, in place of TCP
	Conns int  // connections, or UDP sockets
	Size  int  // bytes in a request
	Depth int  // datagrams in flight on each UDP socket, or requests in one write of a Protocol; 0 means 1

	Protocol Protocol // nil means that the server echoes plain bytes
	// Broadcast has one connection send each request, and every connection get the reply, which then counts as a
	// request for each. It needs a Protocol, and runs on one thread.
	Broadcast bool

	// Rate is the requests a second over all connections. Each is timed from when it was due, even if it had to
	// wait for a free connection. With 0, a connection sends as soon as its last reply is complete.
	Rate int
	// Spin polls until the next request is due instead of sleeping, which keeps the client's own wake-up out of the
	// latencies. Use it where the client has CPUs to itself.
	Spin bool

	// Background gives the threads the lowest priority, so that they do not hold up another generator on their CPUs.
	Background bool

	Epoll   bool          // leaves io_uring unused even where it is cheaper
	Threads int           // 0 means 1
	Timeout time.Duration // how long a reply may be overdue; 0 means 10 s
}

// Network returns the name that package net has for the sockets.
func (s Spec) Network() string {
	switch {
	case s.UDP:
		return "udp"
	case s.Unix:
		return "unix"
	}
	return "tcp"
}

// Validate reports the first field that is out of range.
func (s Spec) Validate() error {
	switch {
	case s.Conns < 1:
		return fmt.Errorf("%d connections: need at least 1", s.Conns)
	case s.Size < 1 || s.Size > MaxSize:
		return fmt.Errorf("size %d: need 1 to %d bytes", s.Size, MaxSize)
	case s.UDP && s.Size > MaxDatagram:
		return fmt.Errorf("size %d: a datagram holds at most %d bytes", s.Size, MaxDatagram)
	case s.Depth < 0 || s.Depth > MaxDepth:
		return fmt.Errorf("depth %d: need 1 to %d", s.Depth, MaxDepth)
	case !s.UDP && s.Depth > 1 && (s.Protocol == nil || s.Protocol == HTTP{} || s.Rate > 0):
		return fmt.Errorf("depth %d: a TCP connection has one request in flight", s.Depth)
	case s.Broadcast && (s.Protocol == nil || s.Rate > 0):
		return errors.New("a broadcast needs a protocol, and has no fixed rate")
	case s.Rate < 0:
		return fmt.Errorf("rate %d: must not be negative", s.Rate)
	}
	return nil
}

// NewHistogram returns a histogram for nanoseconds, up to an hour, that is exact to three digits.
func NewHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, int64(time.Hour), 3)
}

// A Generator holds open connections to one server. Use it from one goroutine.
type Generator struct {
	workers []*worker
}

// Dial opens the connections and makes one checked request on each. The caller closes the generator.
func Dial(ctx context.Context, addr string, spec Spec) (*Generator, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	spec.Depth = max(spec.Depth, 1)
	if spec.Timeout == 0 {
		spec.Timeout = 10 * time.Second
	}
	threads := min(max(spec.Threads, 1), spec.Conns)
	if spec.Broadcast {
		threads = 1
	}
	g := new(Generator)
	for i := range threads {
		w := newWorker(spec, float64(spec.Rate)/float64(threads))
		g.workers = append(g.workers, w)
		if err := w.onThread(func() error { return w.dial(ctx, addr, (spec.Conns+i)/threads) }); err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// Stats describes one run.
type Stats struct {
	Latency *hdrhistogram.Histogram // nanoseconds, one value for each request
	Spun    float64                 // the share of the threads' time in which they polled with nothing to do
}

// Run starts requests for d and waits for their replies. Nothing is in flight before or after it, so all that the
// server did in between belongs to these requests. After an error the generator can only be closed.
func (g *Generator) Run(ctx context.Context, d time.Duration) (Stats, error) {
	began := clock()
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range g.workers {
		group.Go(func() error { return w.onThread(func() error { return w.run(ctx, w.flows, d) }) })
	}
	if err := group.Wait(); err != nil {
		return Stats{}, err
	}
	available := float64(clock()-began) * float64(len(g.workers))
	stats := Stats{Latency: NewHistogram()}
	for _, w := range g.workers {
		stats.Latency.Merge(w.latency)
		stats.Spun += float64(w.spun) / available
	}
	return stats, nil
}

// Close resets the connections, which leaves no port in TIME_WAIT for the next run to trip over.
func (g *Generator) Close() {
	for _, w := range g.workers {
		_ = w.onThread(func() error { w.close(); return nil })
	}
	g.workers = nil
}
