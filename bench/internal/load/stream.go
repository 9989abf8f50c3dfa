package load

import (
	"bytes"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bench/internal/rawio"
)

// A stream is a TCP connection with one request in flight. It reads while it writes, since a large request does not
// fit in the socket buffers. Its events are edge-triggered.
type stream struct {
	*worker
	fd       int
	unsent   []byte
	expected []byte // the part of the reply that has not arrived
	since    time.Duration
}

func (s *stream) send(_ int, since time.Duration) error {
	s.unsent = s.payload()
	s.expected, s.since = s.unsent, since
	return s.write()
}

func (s *stream) write() error {
	for len(s.unsent) > 0 {
		n, errno := rawio.Send(s.fd, s.unsent)
		if errno == unix.EAGAIN {
			break
		} else if errno != 0 {
			return fmt.Errorf("%w: send: %w", ErrMissingBytes, errno)
		}
		s.unsent = s.unsent[n:]
	}
	return nil
}

func (s *stream) handle(events uint32) (int, error) {
	if err := s.write(); err != nil {
		return 0, err
	}
	waiting := len(s.expected) > 0
	for more := events&^unix.EPOLLOUT != 0; more; {
		n, errno := rawio.Recv(s.fd, s.scratch)
		switch {
		case errno == unix.EAGAIN:
		case errno != 0:
			return 0, fmt.Errorf("%w: recv: %w", ErrMissingBytes, errno)
		case n == 0:
			return 0, fmt.Errorf("%w: the server closed the connection", ErrMissingBytes)
		}
		if err := s.check(s.scratch[:n]); err != nil {
			return 0, err
		}
		// A short read has emptied the socket, except for an EOF, which brings no second edge.
		more = n == len(s.scratch) || n > 0 && events&unix.EPOLLRDHUP != 0
	}
	if waiting && len(s.expected) == 0 {
		return 1, s.record(s.since)
	}
	return 0, nil
}

func (s *stream) check(got []byte) error {
	if extra := len(got) - (len(s.expected) - len(s.unsent)); extra > 0 {
		return fmt.Errorf("%w: %d more than were sent", ErrWrongBytes, extra)
	}
	if !bytes.HasPrefix(s.expected, got) {
		i := 0
		for got[i] == s.expected[i] {
			i++
		}
		return fmt.Errorf("%w: byte %d of a reply is %#02x, not %#02x", ErrWrongBytes, s.spec.Size-len(s.expected)+i, got[i], s.expected[i])
	}
	s.expected = s.expected[len(got):]
	return nil
}
