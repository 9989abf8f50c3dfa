//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// sessionTimeout only matters when a server has hung.
const sessionTimeout = 90 * time.Second

// A wire is a client's socket, which misbehaves underneath any protocol: it splits writes, stops
// reading for a while, and hangs up at any byte. It takes one reader and one writer at a time.
type wire struct {
	net.Conn
	session *session

	splits  *rand.Rand // of the writer; nil if writes stay whole
	narrow  bool       // a small window and small segments, which make the server's sends fall short
	stallAt int64      // bytes received
	stall   time.Duration
	cutAt   int64 // bytes both ways
	reset   bool  // or else the cut is a plain close

	sent, received atomic.Int64
	cut            atomic.Bool // by this side
	ended          atomic.Bool // by the server
}

// dial connects, unless the server is stopping: then it leaves the session without a wire.
func (s *session) dial() error {
	w := &wire{session: s, cutAt: math.MaxInt64, stallAt: math.MaxInt64}
	network := cmp.Or(s.server.network, "tcp")
	if network != "udp" {
		w.plan()
	}
	dialer := net.Dialer{Timeout: sessionTimeout}
	if w.narrow && network == "tcp" {
		dialer.Control = narrow
	}
	s.server.dialling.RLock()
	defer s.server.dialling.RUnlock()
	if s.server.stopping.Load() {
		return nil
	}
	var err error
	if w.Conn, err = within(s.run.site.clients, func() (net.Conn, error) { return dialer.Dial(network, s.server.address) }); err != nil {
		return err
	}
	s.wire, s.conn = w, w
	return w.SetDeadline(time.Now().Add(sessionTimeout))
}

func (w *wire) plan() {
	s := w.session
	if s.oneIn(3) {
		w.splits = rand.New(rand.NewPCG(s.Uint64(), 0))
	}
	if s.oneIn(4) {
		w.stallAt, w.stall = int64(scaled(s.Rand, 256<<10)), upTo(s.Rand, s.run.stall)
	}
	if s.oneIn(3) {
		w.cutAt, w.reset = int64(scaled(s.Rand, 2*s.run.maxSize)), !s.oneIn(3)
	}
	w.narrow = s.oneIn(4)
}

func narrow(_, _ string, raw syscall.RawConn) (err error) {
	failure := raw.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 32<<10),
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400))
	})
	return errors.Join(failure, err)
}

func (w *wire) Read(p []byte) (int, error) {
	if w.received.Load() >= w.stallAt {
		w.stallAt = math.MaxInt64
		w.session.run.wait(w.stall)
	}
	n, err := w.Conn.Read(p)
	w.received.Add(int64(n))
	w.session.server.tally.received.Add(int64(n))
	w.moved(err)
	return n, err
}

func (w *wire) Write(p []byte) (total int, err error) {
	for first := true; err == nil && (first || total < len(p)); first = false { // a datagram may be empty
		size := min(int64(len(p)-total), max(w.cutAt-w.sent.Load()-w.received.Load(), 1))
		if w.splits != nil {
			size = min(size, int64(1+scaled(w.splits, 256<<10)))
			if w.splits.IntN(16) == 0 {
				time.Sleep(time.Millisecond) // so that the server sees the split
			}
		}
		var n int
		n, err = w.Conn.Write(p[total:][:size])
		total += n
		w.sent.Add(int64(n))
		w.session.server.tally.sent.Add(int64(n))
		w.moved(err)
	}
	return total, err
}

func (w *wire) CloseWrite() error {
	err := w.Conn.(stream).CloseWrite()
	w.moved(err)
	return err
}

// moved follows every operation on the socket.
func (w *wire) moved(err error) {
	switch {
	case err == nil && w.sent.Load()+w.received.Load() >= w.cutAt:
		w.hangUp()
	case err != nil && !errors.Is(err, net.ErrClosed):
		w.ended.Store(true)
	}
}

func (w *wire) hangUp() {
	w.cut.Store(true)
	if tcp, ok := w.Conn.(*net.TCPConn); ok && w.reset {
		_ = tcp.SetLinger(0)
	}
	w.Close()
}

func (w *wire) String() string {
	return fmt.Sprintf("from %v, sent %d, received %d, split: %t, narrow: %t, stall: %v",
		w.LocalAddr(), w.sent.Load(), w.received.Load(), w.splits != nil, w.narrow, w.stall)
}
