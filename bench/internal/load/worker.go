package load

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dialBatch    = 64                    // below any server's listen backlog
	longestSleep = 20 * time.Millisecond // between looks at the context and the timeout
)

// A flow is one socket's side of the exchange.
type flow interface {
	// send starts n requests, to be timed from since.
	send(n int, since time.Duration) error
}

// A transport moves one worker's bytes, on that worker's thread.
type transport interface {
	// attach takes a connected, non-blocking socket, which stays the caller's to close.
	attach(fd int) (flow, error)
	// poll checks what has arrived, and calls completed for each flow with replies that are now whole.
	// It may first sleep: for at most longestSleep, and not past until unless that is 0.
	poll(until time.Duration, completed func(f flow, replies int) error) (heard bool, err error)
	close()
}

// A worker drives its share of the connections from one thread.
type worker struct {
	*checker
	rate      float64
	calls     chan func()
	transport transport
	fds       []int
	flows     []flow
	spun      time.Duration // spent in polls that found nothing, in the last run
}

func newWorker(spec Spec, rate float64) *worker {
	w := &worker{checker: newChecker(spec), rate: rate, calls: make(chan func())}
	go func() {
		runtime.LockOSThread() // A ring belongs to one thread, which ends with this goroutine.
		if spec.Background {
			_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0) // needs no privilege
		}
		for call := range w.calls {
			call()
		}
	}()
	return w
}

// onThread runs f on the worker's thread. The other methods are called only through it.
func (w *worker) onThread(f func() error) error {
	done := make(chan error)
	w.calls <- func() { done <- f() }
	return <-done
}

func (w *worker) open() (err error) {
	if !w.spec.Epoll && !w.spec.UDP && w.replySize <= ringMaxSize {
		if w.transport, err = newRingTransport(w.checker); err == nil {
			return nil
		}
	}
	w.transport, err = newEpollTransport(w.checker)
	return err
}

func (w *worker) dial(ctx context.Context, addr string, conns int) error {
	if err := w.open(); err != nil {
		return err
	}
	for len(w.flows) < conns {
		first := len(w.flows)
		for range min(dialBatch, conns-first) {
			if err := w.connect(ctx, addr); err != nil {
				return fmt.Errorf("connection %d: %w", len(w.flows)+1, err)
			}
		}
		if w.spec.Broadcast {
			continue
		}
		if err := w.run(ctx, w.flows[first:], 0); err != nil {
			return err
		}
	}
	if w.spec.Broadcast {
		return w.run(ctx, w.flows, 0)
	}
	return nil
}

// connect lets package net set the socket up, then takes it away from Go's poller.
func (w *worker) connect(ctx context.Context, addr string) error {
	conn, err := (&net.Dialer{Timeout: w.spec.Timeout, KeepAlive: -1}).DialContext(ctx, w.spec.Network(), addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if tcp, ok := conn.(*net.TCPConn); ok {
		if err := tcp.SetLinger(0); err != nil {
			return err
		}
	}
	if err := w.handshake(conn); err != nil {
		return err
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
	f, err := w.transport.attach(fd)
	w.flows = append(w.flows, f)
	return err
}

// run starts requests on flows for d, then waits for the replies. With a d of 0 it fills each flow once.
func (w *worker) run(ctx context.Context, flows []flow, d time.Duration) error {
	w.latency.Reset()
	w.spun = 0
	var pace pacer = &closedLoop{flows: flows, depth: w.spec.Depth, end: clock() + d}
	if w.rate > 0 && d > 0 {
		pace = newFixedRate(flows, w.spec, w.rate, d)
	}
	if w.spec.Broadcast {
		pace = &fanOut{checker: w.checker, flows: flows, end: clock() + d}
	}
	inFlight := 0
	completed := func(f flow, replies int) error {
		sent, err := pace.completed(f, replies)
		inFlight += sent - replies
		return err
	}
	for now, lastHeard := clock(), clock(); ctx.Err() == nil; {
		if inFlight == 0 {
			lastHeard = now
		}
		sent, next, err := pace.sendDue(now)
		if inFlight += sent; err != nil || inFlight == 0 && next == 0 {
			return err
		}
		spin := w.spec.Spin && next != 0
		if spin {
			next = now
		}
		heard, err := w.transport.poll(next, completed)
		if err != nil {
			return err
		}
		before := now
		switch now = clock(); {
		case heard:
			lastHeard = now
		case inFlight > 0 && now-lastHeard > w.spec.Timeout:
			return fmt.Errorf("%w: %d replies are incomplete after %v of silence", ErrMissingBytes, inFlight, w.spec.Timeout)
		case spin && sent == 0:
			w.spun += now - before
		}
	}
	return context.Cause(ctx)
}

func (w *worker) close() {
	if w.transport != nil {
		w.transport.close()
	}
	for _, fd := range w.fds {
		unix.Close(fd)
	}
	close(w.calls)
}
