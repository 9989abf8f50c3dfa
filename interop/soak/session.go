//go:build linux

package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"time"
)

// largest is the most that one message may have.
const largest = 8 << 20

var (
	// errWrong marks what no server may send, whatever has become of the connection.
	errWrong = errors.New("wrong reply")
	// errUnfinished marks a reply that was under way, which even a server that is stopping must finish.
	errUnfinished = errors.New("unfinished reply")
)

// Messages are pieces of noise or of letters, which have no pattern that would hide a misplaced byte.
var noise, letters []byte

var makeNoise = sync.OnceFunc(func() {
	noise, letters = make([]byte, 2*largest), make([]byte, 2*largest)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i, b := range noise {
		letters[i] = 'a' + b%16
	}
})

// A session is one client's connection. Its random source belongs to the goroutine that runs it.
type session struct {
	*rand.Rand
	run    *run
	server *server
	began  time.Time
	wire   *wire
	conn   stream // the wire, or TLS over it
}

type stream interface {
	net.Conn
	CloseWrite() error
}

func runSession(r *run, to *server, seed uint64) error {
	s := &session{Rand: rand.New(rand.NewPCG(seed, 0)), run: r, server: to, began: time.Now()}
	handovers := to.handovers.Load()
	if err := s.dial(); err != nil || s.wire == nil {
		return err
	}
	defer s.wire.Close()
	to.tally.sessions.Add(1)
	err := pick(s.Rand, to.clients)(s)
	leaving := to.stopping.Load() || handovers%2 == 1 || to.handovers.Load() != handovers
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errWrong), errors.Is(err, os.ErrDeadlineExceeded):
	case s.wire.cut.Load(), leaving && s.wire.ended.Load() && !errors.Is(err, errUnfinished):
		to.tally.cut.Add(1)
		return nil
	}
	return fmt.Errorf("%w (%v, server leaving: %t)", err, s.wire, leaving)
}

// secure puts TLS on the connection.
func (s *session) secure(protocols ...string) error {
	config := s.run.site.cert.Client(protocols...)
	config.MaxVersion = pick(s.Rand, []uint16{tls.VersionTLS12, tls.VersionTLS13})
	conn := tls.Client(s.wire, config)
	s.conn = secured{conn, s.wire}
	return conn.Handshake()
}

// secured tells the wire of an end that TLS announces ahead of the socket's.
type secured struct {
	*tls.Conn
	wire *wire
}

func (c secured) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		c.wire.ended.Store(true)
	}
	return n, err
}

// open is secure, if the server expects that.
func (s *session) open(protocol string) error {
	if !s.server.secure {
		return nil
	}
	return s.secure(protocol)
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit) + 1))
}

// scaled returns a number up to limit, with each order of magnitude as likely as any other.
func scaled(random *rand.Rand, limit int) int {
	return int(math.Pow(float64(limit+2), random.Float64())) - 1
}

func (s *session) oneIn(n int) bool { return s.IntN(n) == 0 }

// piece returns up to limit bytes of source. Some sizes are next to a power of two, as buffers' are.
func (s *session) piece(source []byte, limit int) []byte {
	limit = min(limit, s.run.maxSize)
	size := scaled(s.Rand, limit)
	if s.oneIn(4) {
		size = 1<<bits.Len(uint(size)) + s.IntN(3) - 1
	}
	return source[s.IntN(largest):][:min(size, limit)]
}

// message returns noise, which is mostly short.
func (s *session) message() []byte {
	if s.oneIn(8) {
		return s.piece(noise, largest)
	}
	return s.piece(noise, 64<<10)
}

// duplex sends while it receives, since a server stops reading from a client that does not read.
func (s *session) duplex(send, receive func() error) error {
	sent := make(chan error, 1)
	go func() { sent <- send() }()
	err := receive()
	if err != nil {
		s.wire.Close()
	}
	return cmp.Or(err, <-sent)
}

// converse sends requests while receive checks the replies. If they are the last it half-closes
// behind them, and the server must then send every reply and close.
func (s *session) converse(requests []byte, last bool, replies io.Reader, receive func() error) error {
	return s.duplex(func() error {
		_, err := s.conn.Write(requests)
		if err == nil && last {
			err = s.conn.CloseWrite()
		}
		return err
	}, func() error {
		err := receive()
		if err == nil && last {
			err = expectEnd(replies)
		}
		return err
	})
}

// rounds calls round a few times, and tells it when to half-close. Half of all sessions never do.
func (s *session) rounds(round func(last bool) error) error {
	for left := scaled(s.Rand, 12); left >= 0; left-- {
		if err := round(left == 0 && s.oneIn(2)); err != nil {
			return err
		}
		if s.oneIn(20) {
			s.run.wait(upTo(s.Rand, s.run.stall/4))
		}
	}
	return nil
}

var readBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// expect reads one reply. What comes of it must be right even if the rest never does.
func (s *session) expect(r io.Reader, want []byte) error {
	buffer := readBuffers.Get().(*[64 << 10]byte)
	defer readBuffers.Put(buffer)
	for at := 0; at < len(want); {
		n, err := r.Read(buffer[:min(len(buffer), len(want)-at)])
		if got := buffer[:n]; !bytes.Equal(got, want[at:at+n]) {
			for got[0] == want[at] {
				got, at = got[1:], at+1
			}
			return fmt.Errorf("%w: from byte %d of %d it has %.32q, not %.32q", errWrong, at, len(want), got, want[at:])
		}
		if at += n; err != nil && at < len(want) {
			return fmt.Errorf("after %d of %d bytes: %w", at, len(want), err)
		}
	}
	s.server.tally.replies.Add(1)
	return nil
}

// expectAll is expect for all that r has.
func (s *session) expectAll(r io.Reader, want []byte) error {
	if err := s.expect(r, want); err != nil {
		return err
	}
	return expectEnd(r)
}

func expectEnd(r io.Reader) error {
	extra, err := io.ReadAll(io.LimitReader(r, 32))
	if len(extra) > 0 {
		return fmt.Errorf("%w: %q follows the end", errWrong, extra)
	}
	if err != nil {
		return fmt.Errorf("at the end: %w", err)
	}
	return nil
}
