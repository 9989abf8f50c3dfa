package blocking

import (
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A socket is shared by the loop and its own goroutines.
type socket struct {
	driver      *blockingDriver
	id          driver.ID
	handle      io.Closer
	conn        net.Conn   // the handle, if it is a stream
	datagrams   *udpSocket // nil unless it is UDP
	goroutines  sync.WaitGroup
	outputEnded bool // loop only

	mu       sync.Mutex
	changed  sync.Cond
	wanted   bool  // input is
	lent     bool  // the engine has yet to finish with the last input
	finished bool  // Close was called or Failed delivered: nothing more is tried
	watching bool  // the input goroutine waits for a reset, and a deadline calls it back
	writing  bool  // the outcome of a write is not known yet
	failure  error // of a stream
}

func (s *socket) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *socket) setWanted(wanted bool) {
	s.update(func() {
		if s.wanted = wanted; wanted && s.watching {
			_ = s.conn.SetReadDeadline(time.Unix(1, 0))
		}
	})
}

// awaitDemand waits until the next input may be taken, and returns false if the socket is closed.
func (s *socket) awaitDemand() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.finished && (s.lent || !s.wanted) {
		s.changed.Wait()
	}
	return !s.finished
}

func (s *socket) emit(e driver.Event) {
	e.ID = s.id
	s.driver.post(report{Event: e})
}

// lend reports input, with its buffer if it has one. No more is taken until the engine has seen it.
func (s *socket) lend(e driver.Event, held *bufpool.Held) {
	if e.ID = s.id; held != nil {
		e.Buf = &held.Buf
	}
	s.update(func() { s.lent = true })
	s.driver.post(report{Event: e, held: held, waiter: s})
}

// trouble reports a failure that the socket survives, unless closing it was the cause.
func (s *socket) trouble(err error) {
	s.mu.Lock()
	finished := s.finished
	s.mu.Unlock()
	if !finished {
		s.lend(driver.Event{Kind: driver.Trouble, Err: cause(err)}, nil)
	}
}

// cause strips the operation and the addresses from an error, as the other drivers have none.
func cause(err error) error {
	if op, ok := err.(*net.OpError); ok { //nolint:errorlint // only package net's own wrapper is stripped
		if call, ok := op.Err.(*os.SyscallError); ok { //nolint:errorlint // likewise
			return call
		}
	}
	return err
}

func (s *socket) accept(l net.Listener, options *sock.Options) {
	for s.awaitDemand() {
		c, err := sock.AcceptSound(l.Accept)
		if err != nil {
			s.setWanted(false)
			s.trouble(err)
			continue
		}
		if options != nil {
			_ = options.Apply(c) // as in package net, the connection is served regardless
		}
		accepted := sock.FromConn(c)
		s.lend(driver.Event{Kind: driver.Accepted, Socket: &accepted}, nil)
	}
}

// close works off the loop, since an adopted connection's Close may block.
func (s *socket) close(reset bool) {
	s.update(func() { s.finished = true })
	if tcp, ok := s.handle.(interface{ SetLinger(int) error }); ok && reset {
		_ = tcp.SetLinger(0)
	}
	go func() {
		_ = s.handle.Close()
		s.goroutines.Wait()
		s.emit(driver.Event{Kind: driver.Closed})
	}()
}
