package blocking

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	// Reads are small until one fills its buffer.
	smallRead = 4 << 10
	largeRead = 64 << 10
	// largestWrite bounds one Send, because a write shows no progress until it returns.
	largestWrite = 64 << 10
	// lastReadTimeout is how long a stream whose write failed is given for more input. A broken
	// socket answers at once, but an adopted connection may never.
	lastReadTimeout = 250 * time.Millisecond
)

// receiveStream alone reports EOF and Failed, which puts both after the data.
func (s *socket) receiveStream() {
	var err error
	for size := smallRead; err == nil && s.awaitStream(true); {
		b := bufpool.Get(size)
		var n int
		if n, err = s.conn.Read(b.Spare(size)); n == 0 {
			b.Release()
			continue
		}
		b.Commit(n)
		s.lend(driver.Event{Kind: driver.Received}, b)
		if size = smallRead; n >= smallRead {
			size = largeRead
		}
	}
	if err != nil && s.endedCleanly(err) {
		s.emit(driver.Event{Kind: driver.EOF})
		s.awaitStream(false)
	}
	s.update(func() {
		if !s.finished {
			s.emit(s.failed())
		}
	})
}

func (s *socket) failed() driver.Event {
	return driver.Event{ID: s.id, Kind: driver.Failed, Err: cause(s.failure)}
}

// confirmFailure reports whether a failure that was found during a pause is to be delivered. If
// receiving has been turned on since, the data comes first.
func (s *socket) confirmFailure() (confirmed bool) {
	s.update(func() {
		confirmed = !s.wanted
		s.finished = s.finished || confirmed
	})
	return confirmed
}

// awaitStream is awaitDemand for a stream, which may have no more input. It also returns false if
// the stream has failed and nothing is to be read first.
func (s *socket) awaitStream(moreInput bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for watchable := true; !s.finished; {
		switch {
		case s.lent:
			s.changed.Wait()
		case s.wanted && moreInput:
			if s.failure != nil {
				_ = s.conn.SetReadDeadline(time.Now().Add(lastReadTimeout))
			}
			return true
		case s.failure != nil && moreInput:
			s.lent = true // the loop decides, in confirmFailure
			s.driver.post(report{Event: s.failed(), waiter: s})
		case s.failure != nil:
			return false
		case watchable:
			watchable = s.watch()
		default:
			s.changed.Wait()
		}
	}
	return false
}

// watch gives up the lock to wait for a reset or to be called back. It reports whether it was
// called back, and so whether to watch again.
func (s *socket) watch() bool {
	s.watching = true
	s.mu.Unlock()
	failure, err := awaitFailure(s.conn)
	s.mu.Lock()
	s.watching = false
	if failure != nil {
		s.failure = failure
	}
	_ = s.conn.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// endedCleanly judges the error that ended the input, and notes the failure if it is one. The kernel
// gives a reset to one call only: if a write has taken it, a read sees what looks like EOF.
func (s *socket) endedCleanly(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, io.EOF):
		for s.writing && hungUp(s.conn) {
			s.changed.Wait()
		}
	case s.failure == nil || !errors.Is(err, os.ErrDeadlineExceeded):
		s.failure = err
	}
	return s.failure == nil && !s.finished
}

func (s *socket) sendStream(pieces [][]byte) {
	var batch net.Buffers // a copy, since writing consumes it
	for room := largestWrite; room > 0 && len(batch) < len(pieces); {
		piece := pieces[len(batch)]
		batch = append(batch, piece[:min(len(piece), room)])
		room -= len(piece)
	}
	s.update(func() { s.writing = true })
	n, err := batch.WriteTo(s.conn)
	s.update(func() {
		switch s.writing = false; {
		case s.failure != nil:
		case err == nil:
			s.emit(driver.Event{Kind: driver.Sent, N: int(n)})
		case s.watching:
			s.failure = err
			_ = s.conn.SetReadDeadline(time.Unix(1, 0))
		default:
			s.failure = err
			_ = s.conn.SetReadDeadline(time.Now().Add(lastReadTimeout))
		}
	})
}

func (s *socket) closeWrite() {
	s.outputEnded = true
	switch c := s.conn.(type) {
	case *net.TCPConn:
		_ = c.CloseWrite() // fails only after a reset, which is reported anyway
	case interface{ CloseWrite() error }:
		s.goroutines.Go(func() { _ = c.CloseWrite() }) // TLS writes a record, which may block
	}
}

func (s *socket) unacknowledged() (n int) {
	if tcp, ok := s.conn.(*net.TCPConn); ok {
		_ = sock.Control(tcp, func(fd uintptr) error {
			n = sock.Unacknowledged(fd)
			return nil
		})
	}
	if s.outputEnded {
		return max(n-1, 0)
	}
	return n
}
