package http2

import (
	"time"

	"github.com/whorl-engine/whorl/bufpool"
)

var (
	errStreamNumber  = &violation{protocolError, "a new stream's number is even, or lower than an earlier one's"}
	errStreamClosed  = &violation{streamClosed, "the client has sent more on a stream that it had ended"}
	errContinuations = &violation{enhanceYourCalm, "a header block has too many CONTINUATION frames"}
)

// A headerBlock is a HEADERS frame and its CONTINUATION frames.
type headerBlock struct {
	id        uint32
	last      bool // of its stream
	ownParent bool
	frames    int
	bytes     *bufpool.Held // nil unless more is to come
}

func (b *headerBlock) release() {
	if b.bytes != nil {
		b.bytes.Release()
		b.bytes = nil
	}
}

// maxHeaderList is the size of a decoded head past which the status is 431.
func (s *server) maxHeaderList() int { return s.limits.MaxRequestLine + s.limits.MaxHeaderBytes }

// maxBlock is the size, encoded or decoded, past which a head costs the whole connection. Up to there
// it is decoded, since the tables must stay in step for the other streams.
func (s *server) maxBlock() int { return 2 * max(s.maxHeaderList(), maxFrameSize) }

func (s *server) onHeaders(f *frame) error {
	if f.id%2 == 0 {
		return errStreamNumber
	}
	from, to, err := f.content()
	if err != nil {
		return err
	}
	s.block = headerBlock{id: f.id, last: f.has(endStream)}
	s.block.ownParent = f.has(prioritized) && uint31(f.payload[from-prioritySize:]) == f.id
	if f.has(endHeaders) {
		return s.onBlock(f.payload[from:to])
	}
	if s.headSince.IsZero() {
		s.headSince = s.now
	}
	s.block.bytes = s.c.Alloc(to - from)
	_, _ = s.block.bytes.Write(f.payload[from:to])
	return nil
}

func (s *server) onContinuation(f *frame) error {
	const leastUsual = 1 << 10 // of a fragment
	b := &s.block
	switch b.frames++; {
	case b.frames > s.maxBlock()/leastUsual:
		return errContinuations
	case b.bytes.Len()+len(f.payload) > s.maxBlock():
		return errHugeHeader
	}
	if _, _ = b.bytes.Write(f.payload); !f.has(endHeaders) {
		return nil
	}
	defer b.release()
	return s.onBlock(b.bytes.Bytes())
}

func (s *server) onBlock(encoded []byte) error {
	b, list := &s.block, &s.scratch.list
	s.headSince = time.Time{}
	if err := s.decoder.decode(encoded, list, s.maxBlock()); err != nil {
		return err
	}
	if b.id > s.lastID {
		s.history.noteOpened(s.lastID, b.id)
		s.lastID = b.id
		s.open(b, list)
		return nil
	}
	switch st := s.streams[b.id]; {
	case st != nil && b.ownParent:
		st.reject(errOwnParent)
	case st != nil:
		st.onTrailer(list, b.last)
	case s.history.wasSkipped(b.id):
		return errStreamNumber
	case !s.ignores(b.id):
		return errStreamClosed
	default:
		s.annoy(idleFrameCost)
	}
	return nil
}

func (s *server) open(b *headerBlock, list *fieldList) {
	switch {
	case b.id > s.lastServed:
		s.annoy(idleFrameCost)
	case b.ownParent:
		s.reject(b.id, errOwnParent)
	case len(s.streams) >= s.limits.MaxStreams: // as a client may do before it has our settings
		s.annoy(idleFrameCost)
		s.writeReset(b.id, refusedStream)
	default:
		st := takeStream(s, b.id, !b.last)
		switch malformed, refusal := st.readHead(list); {
		case malformed != nil:
			st.reject(malformed)
		case refusal != nil:
			s.annoy(wasteCost)
			st.refuse(refusal)
		default:
			s.admit(st)
		}
		if !st.closed {
			s.remember(st)
		}
	}
}

func (s *server) remember(st *stream) {
	if s.streams == nil {
		s.streams = map[uint32]*stream{}
	}
	s.streams[st.id], st.remembered = st, true
}
