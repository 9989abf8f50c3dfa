package load

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

const (
	dialBatch = 64   // below any server's listen backlog
	variants  = 4093 // different payloads, so that a stale or misrouted reply does not pass
)

// A flow is one socket's side of the exchange.
type flow interface {
	// send starts n requests, to be timed from since.
	send(n int, since time.Duration) error
	// handle acts on epoll events and returns how many replies they completed.
	handle(events uint32) (int, error)
}

// A worker drives its share of the connections from one thread.
type worker struct {
	spec    Spec
	rate    float64
	poller  *poller
	fds     []int
	flows   []flow
	noise   []byte // every payload is a window on this
	variant int
	scratch []byte
	batch   *batch // UDP only
	latency *hdrhistogram.Histogram
}

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

func newWorker(spec Spec, rate float64) (*worker, error) {
	p, err := newPoller()
	if err != nil {
		return nil, err
	}
	w := &worker{spec: spec, rate: rate, poller: p, noise: make([]byte, spec.Size+variants), latency: NewHistogram()}
	rand.Read(w.noise)
	// The spare byte shows up a reply that is too long.
	if spec.UDP {
		w.scratch, w.batch = make([]byte, spec.Depth*(spec.Size+1)), newBatch(spec.Depth)
	} else {
		w.scratch = make([]byte, min(spec.Size, 256<<10)+1)
	}
	return w, nil
}

func (w *worker) payload() []byte {
	w.variant = (w.variant + 1) % variants
	return w.noise[w.variant:][:w.spec.Size]
}

func (w *worker) record(since time.Duration) error {
	return w.latency.RecordValue(int64(clock() - since))
}

func (w *worker) dial(ctx context.Context, addr string, conns int) error {
	for len(w.flows) < conns {
		first := len(w.flows)
		for range min(dialBatch, conns-first) {
			if err := w.connect(ctx, addr); err != nil {
				return fmt.Errorf("connection %d: %w", len(w.flows)+1, err)
			}
		}
		if err := w.run(ctx, w.flows[first:], 0); err != nil {
			return err
		}
	}
	return nil
}

// connect lets package net set the socket up, then takes it away from Go's poller.
func (w *worker) connect(ctx context.Context, addr string) error {
	network := "tcp"
	if w.spec.UDP {
		network = "udp"
	}
	conn, err := (&net.Dialer{Timeout: w.spec.Timeout, KeepAlive: -1}).DialContext(ctx, network, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if tcp, ok := conn.(*net.TCPConn); ok {
		if err := tcp.SetLinger(0); err != nil {
			return err
		}
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	var fd int
	var dupErr error
	if err := raw.Control(func(s uintptr) { fd, dupErr = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return err
	}
	if dupErr != nil {
		return dupErr
	}
	w.fds = append(w.fds, fd)
	var f flow = &stream{worker: w, fd: fd}
	events := uint32(unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET)
	if w.spec.UDP {
		f, events = &datagrams{worker: w, fd: fd}, unix.EPOLLIN
	}
	if err := w.poller.add(fd, events, len(w.flows)); err != nil {
		return err
	}
	w.flows = append(w.flows, f)
	return nil
}

// run starts requests on flows for d, then waits for the replies. With a d of 0 it fills each flow once.
func (w *worker) run(ctx context.Context, flows []flow, d time.Duration) error {
	var pace pacer = &closedLoop{flows: flows, depth: w.spec.Depth, end: clock() + d}
	if w.rate > 0 && d > 0 {
		pace = newFixedRate(flows, w.spec, w.rate, d)
	}
	inFlight, heard := 0, clock()
	for ctx.Err() == nil {
		sent, next, err := pace.sendDue(clock())
		if err != nil {
			return err
		}
		if inFlight == 0 {
			heard = clock()
		}
		if inFlight += sent; inFlight == 0 && next == 0 {
			return nil
		}
		events, err := w.poller.wait(next)
		if err != nil {
			return err
		}
		for _, ev := range events {
			if ev.Fd == alarmID {
				continue
			}
			f := w.flows[ev.Fd]
			done, err := f.handle(ev.Events)
			if err == nil && done > 0 {
				sent, err = pace.completed(f, done)
				inFlight += sent - done
			}
			if err != nil {
				return fmt.Errorf("connection %d: %w", ev.Fd+1, err)
			}
		}
		if len(events) > 0 && (len(events) > 1 || events[0].Fd != alarmID) {
			heard = clock()
		} else if inFlight > 0 && clock()-heard > w.spec.Timeout {
			return fmt.Errorf("%w: %d replies are incomplete after %v of silence", ErrMissingBytes, inFlight, w.spec.Timeout)
		}
	}
	return context.Cause(ctx)
}

func (w *worker) close() {
	for _, fd := range w.fds {
		unix.Close(fd)
	}
	w.poller.close()
}
