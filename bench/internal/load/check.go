package load

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// variants is how many different payloads there are, so that a stale or misrouted reply does not pass.
const variants = 4093

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

// A checker makes one worker's requests and times their replies.
type checker struct {
	spec    Spec
	noise   []byte // every payload is a window on this
	variant int
	latency *hdrhistogram.Histogram

	replySize int
	exchanges []exchange // a Protocol's, made beforehand
	listening bool       // a flow that starts now only awaits the reply to the last request
}

func newChecker(spec Spec) *checker {
	c := &checker{spec: spec, noise: make([]byte, spec.Size+variants), latency: NewHistogram()}
	rand.Read(c.noise)
	if c.replySize = spec.Size; spec.Protocol != nil {
		c.encodeExchanges()
	}
	return c
}

func (c *checker) payload() []byte {
	c.variant = (c.variant + 1) % variants
	return c.noise[c.variant:][:c.spec.Size]
}

func (c *checker) record(since time.Duration) error {
	return c.latency.RecordValue(int64(clock() - since))
}

// A stream follows the one request in flight on a TCP connection.
type stream struct {
	*checker
	expected []byte // the part of the reply that has not arrived
	headLeft int    // how much of endOfHead is still to come before it
	since    time.Duration
}

func (s *stream) begin(since time.Duration) []byte {
	next := s.nextExchange()
	s.expected, s.since = next.reply, since
	if s.spec.Protocol == (HTTP{}) {
		s.headLeft = len(endOfHead)
	}
	return next.request
}

// receive checks what a read gave, and returns how many requests that answers: all that were sent, or none.
func (s *stream) receive(got []byte) (done int, err error) {
	if len(got) == 0 {
		return 0, fmt.Errorf("%w: the server closed a connection", ErrMissingBytes)
	}
	switch got = s.skipHead(got); {
	case len(got) > len(s.expected):
		return 0, fmt.Errorf("%w: %d more than were sent", ErrWrongBytes, len(got)-len(s.expected))
	case !bytes.HasPrefix(s.expected, got):
		i := 0
		for got[i] == s.expected[i] {
			i++
		}
		return 0, fmt.Errorf("%w: byte %d of a reply is %#02x, not %#02x", ErrWrongBytes, s.replySize-len(s.expected)+i, got[i], s.expected[i])
	}
	if s.expected = s.expected[len(got):]; len(s.expected) > 0 {
		return 0, nil
	}
	return s.spec.Depth, s.latency.RecordValues(int64(clock()-s.since), int64(s.spec.Depth))
}
