package http2

import (
	"encoding/binary"

	"github.com/whorl-engine/whorl/bufpool"
)

const (
	// A batch has room for what is expected to follow, within these bounds.
	smallestBatch = 4 << 10
	largestBatch  = 256 << 10
	// maxOverrun is how much of what cannot wait its turn, such as heads and answers to PING, may be
	// written to a channel that is not writable. Reading then stops until it is.
	maxOverrun = 64 << 10
)

// An output collects frames, so that those of one callback cross the pipeline as one write.
type output struct {
	batch   *bufpool.Held // nil between callbacks
	room    []byte        // what is left of it
	overrun int
	err     error // of a write, which has closed the channel
	encoder encoder
	date    []byte // as of this callback, or nil
}

// frame returns the payload of a new frame, for the caller to fill before it writes anything else.
func (s *server) frame(kind frameType, flags flags, id uint32, length int) []byte {
	size := frameHeadSize + length
	if len(s.room) < size {
		s.flush()
		s.newBatch(size)
	}
	b := s.room[:size]
	s.room = s.room[size:]
	s.batch.Commit(size)
	binary.BigEndian.PutUint32(b, uint32(length)<<8|uint32(kind))
	b[4] = byte(flags)
	binary.BigEndian.PutUint32(b[5:], id)
	return b[frameHeadSize:]
}

func (s *server) newBatch(size int) {
	s.batch = bufpool.Get(max(size, smallestBatch))
	s.room = s.batch.Spare(size)
}

// makeRoom reports whether the channel takes a DATA frame of n bytes, and if so has the batch hold it.
func (s *server) makeRoom(n int, expected int64) bool {
	if len(s.room) < frameHeadSize+n {
		if s.flush(); s.err == nil && s.c.Writable() {
			expected = max(min(expected, largestBatch), int64(n))
			s.newBatch(min(int(expected+expected/64)+frameHeadSize, largestBatch))
		}
	}
	return s.batch != nil && s.err == nil && s.c.Writable()
}

func (s *server) flush() {
	batch := s.batch
	if batch == nil {
		return
	}
	s.batch, s.room = nil, nil
	defer batch.Release()
	if s.err != nil || batch.Len() == 0 {
		return
	}
	if !s.c.Writable() {
		if s.overrun += batch.Len(); s.overrun > maxOverrun {
			s.c.PauseRead()
		}
	}
	s.err = s.c.Write(&batch.Buf)
}

func (s *server) beginBlock() []byte { return s.encoder.begin(s.scratch.block[:0]) }

func (s *server) writeBlock(id uint32, flags flags, block []byte) {
	s.scratch.block = block
	kind := headersFrame
	for ; len(block) > maxFrameSize; kind, flags = continuationFrame, 0 {
		block = block[copy(s.frame(kind, flags, id, maxFrameSize), block):]
	}
	copy(s.frame(kind, flags|endHeaders, id, len(block)), block)
}

func (s *server) writeSettings() {
	p := s.frame(settingsFrame, 0, 0, 2*settingSize)[:0]
	p = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(p, settingMaxStreams), uint32(s.limits.MaxStreams))
	binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(p, settingMaxHeaderList), uint32(s.maxHeaderList()))
	s.writeWindowUpdate(0, connectionWindow-defaultWindow)
}

func (s *server) writeWindowUpdate(id uint32, increment int) {
	binary.BigEndian.PutUint32(s.frame(windowUpdateFrame, 0, id, 4), uint32(increment))
}

func (s *server) writeReset(id uint32, code errorCode) {
	s.history.noteReset(id)
	binary.BigEndian.PutUint32(s.frame(resetFrame, 0, id, 4), uint32(code))
}

func (s *server) writeGoAway(lastID uint32, code errorCode, reason string) {
	p := s.frame(goAwayFrame, 0, 0, 8+len(reason))
	binary.BigEndian.PutUint32(p, lastID)
	binary.BigEndian.PutUint32(p[4:], uint32(code))
	copy(p[8:], reason)
}
