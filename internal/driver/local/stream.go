package local

import (
	"sync"
	"syscall"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

// window is how many bytes may wait for the receiver, in each direction.
const window = 256 << 10

// A stream is one end of a connection.
type stream struct {
	attachment
	peer        *stream
	payload     *driver.Payload // of the send in flight; loop only
	reportedEOF bool            // loop only

	mu         *sync.Mutex // shared with the peer; guards what follows
	inbox      bufpool.Composite
	inputEnded bool // nothing will be added to the inbox
	blocked    bool // the payload waits for room in the peer's inbox
	closed     bool
	failure    error
}

func newConnection() (client, server *stream) {
	c := new(struct {
		mu             sync.Mutex
		client, server stream
	})
	c.client.mu, c.client.peer = &c.mu, &c.server
	c.server.mu, c.server.peer = &c.mu, &c.client
	return &c.client, &c.server
}

// send moves as much of the payload as the window has room for.
func (s *stream) send(d *localDriver) {
	s.mu.Lock()
	if s.peer.closed && s.failure == nil {
		s.failure = syscall.EPIPE
	}
	if s.failure != nil {
		s.mu.Unlock()
		s.payload = nil
		schedule(s)
		return
	}
	n, room := 0, window-s.peer.inbox.Len()
	for i := 0; i < len(s.payload.Pieces) && n < room; i++ {
		piece := s.payload.Pieces[i]
		written, _ := s.peer.inbox.Write(piece[:min(len(piece), room-n)])
		n += written
	}
	s.blocked = n == 0
	s.mu.Unlock()
	if n > 0 {
		s.payload = nil
		d.events.Push(driver.Event{ID: s.id, Kind: driver.Sent, N: n})
		schedule(s.peer)
	}
}

func (s *stream) serve(d *localDriver) {
	if s.payload != nil {
		s.send(d)
	}
	s.mu.Lock()
	failure, ended := s.failure, s.inputEnded
	hasData := s.wanted && s.inbox.Len() > 0
	if hasData {
		d.lent = s.takeInbox(&d.view)
	}
	peerBlocked := s.peer.blocked
	s.mu.Unlock()

	switch {
	case hasData:
		d.events.Push(driver.Event{ID: s.id, Kind: driver.Received, Buf: &d.lent.Buf})
		if peerBlocked {
			schedule(s.peer)
		}
		if ended {
			schedule(s)
		}
	case failure != nil:
		s.finished = true
		d.events.Push(driver.Event{ID: s.id, Kind: driver.Failed, Err: failure})
	case ended && s.wanted && !s.reportedEOF:
		s.reportedEOF = true
		d.events.Push(driver.Event{ID: s.id, Kind: driver.EOF})
	}
}

// takeInbox empties the inbox into one buffer, which shares its memory if that is in one piece.
func (s *stream) takeInbox(view *bufpool.View) (all *bufpool.Held) {
	for piece := range s.inbox.All(view) {
		if piece.Len() == s.inbox.Len() {
			all = piece.Hold()
			break
		}
		if all == nil {
			all = bufpool.Get(s.inbox.Len())
		}
		_, _ = all.Write(piece.Bytes())
	}
	s.inbox.Reset()
	return all
}

func (s *stream) closeWrite() {
	s.mu.Lock()
	s.peer.inputEnded = true
	s.mu.Unlock()
	schedule(s.peer)
}

// close resets the stream also if it leaves input unread, as TCP does, so that the loss is known.
func (s *stream) close(reset bool) {
	s.payload = nil
	s.mu.Lock()
	if !s.closed && s.peer.failure == nil && (reset || s.inbox.Len() > 0) {
		s.peer.failure = syscall.ECONNRESET
	}
	s.closed, s.peer.inputEnded = true, true
	s.inbox.Reset()
	s.mu.Unlock()
	schedule(s.peer)
}

// Close closes a stream that no driver has taken.
func (s *stream) Close() error {
	s.close(false)
	return nil
}
