package load

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/ring"
)

const (
	// ringMaxSize is the largest request for io_uring. Beyond it, reading into one hot buffer matters more.
	ringMaxSize = 4 << 10
	// ringBatch is small, so that the server has new requests while the next replies are checked.
	ringBatch   = 20
	ringBuffers = 256
)

// ringTransport carries small TCP requests for up to a tenth less CPU than epoll. That matters: a server's cost
// cannot be seen to fall below its client's.
type ringTransport struct {
	*checker
	ring    *ring.Ring
	pool    *ring.BufferRing
	memory  []byte
	streams []*ringStream // by user data
}

func newRingTransport(c *checker) (transport, error) {
	r, err := ring.New(ring.Config{CompletionEntries: 4096})
	if err != nil {
		return nil, err
	}
	t := &ringTransport{checker: c, ring: r, memory: make([]byte, ringBuffers*(c.replySize+headRoom))}
	if t.pool, err = r.NewBufferRing(0, ringBuffers); err != nil {
		t.close()
		return nil, err
	}
	for id := range uint16(ringBuffers) {
		t.pool.Add(t.buffer(id), id)
	}
	t.pool.Publish()
	return t, nil
}

// buffer has room to spare, which also shows up a reply that is too long.
func (t *ringTransport) buffer(id uint16) []byte {
	size := t.replySize + headRoom
	return t.memory[int(id)*size:][:size]
}

func (t *ringTransport) attach(fd int) (flow, error) {
	s := &ringStream{stream: stream{checker: t.checker}, ring: t.ring, id: uint64(len(t.streams)), fd: fd}
	t.streams = append(t.streams, s)
	return s, s.listen()
}

func (t *ringTransport) poll(until time.Duration, completed func(flow, int) error) (heard bool, err error) {
	sleep := longestSleep
	if until != 0 {
		sleep = min(sleep, until-clock())
	}
	if t.ring.Queued() > 0 || t.ring.WorkPending() {
		err = t.ring.Collect(ringBatch)
	} else if sleep > 0 && t.ring.Ready() == 0 {
		err = t.ring.Wait(sleep)
	}
	results := t.ring.Completions()
	for i := 0; i < len(results) && err == nil; i++ {
		err = t.complete(&results[i], completed)
	}
	t.ring.Advance(len(results))
	t.pool.Publish()
	return len(results) > 0, err
}

// complete handles the result of a receive, or of a send that failed.
func (t *ringTransport) complete(cqe *ring.CQE, completed func(flow, int) error) error {
	s := t.streams[cqe.UserData]
	if cqe.Res == -int32(unix.ENOBUFS) {
		return s.listen()
	} else if err := cqe.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrMissingBytes, err)
	}
	id, ok := cqe.BufferID()
	var got []byte // stays empty at EOF, and when the connection broke in the middle of a send
	if ok {
		got = t.buffer(id)[:cqe.Res]
		t.pool.Add(t.buffer(id), id) // The kernel does not see this until Publish.
	}
	done, err := s.receive(got)
	if err == nil && !cqe.More() {
		err = s.listen()
	}
	if err == nil && done > 0 {
		err = completed(s, done)
	}
	return err
}

// close ends the receives with an EOF first, because cancelling thousands of them takes the kernel far longer.
func (t *ringTransport) close() {
	for _, s := range t.streams {
		_ = unix.Shutdown(s.fd, unix.SHUT_RD) // If the connection is gone, so is its receive.
	}
	for t.ring.WorkPending() && t.ring.Collect(ringBuffers) == nil {
		t.ring.Advance(t.ring.Ready())
	}
	t.ring.Close()
}

type ringStream struct {
	stream
	ring *ring.Ring
	id   uint64
	fd   int
}

func (s *ringStream) next() (*ring.SQE, error) {
	for s.ring.Space() == 0 {
		if err := s.ring.Submit(); err != nil {
			return nil, err
		}
	}
	return s.ring.Next(s.id), nil
}

func (s *ringStream) listen() error {
	entry, err := s.next()
	if err == nil {
		entry.RecvMultishot(s.fd, 0)
	}
	return err
}

func (s *ringStream) send(_ int, since time.Duration) error {
	request := s.begin(since)
	if len(request) == 0 {
		return nil
	}
	entry, err := s.next()
	if err == nil {
		entry.Send(s.fd, request, unix.MSG_WAITALL)
		entry.SkipSuccess()
	}
	return err
}
