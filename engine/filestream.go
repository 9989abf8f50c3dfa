package engine

import (
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/fifo"
)

// filePiece is how much of a file is read at a time. One piece is read while another is sent.
const filePiece = 128 << 10

// A fileStreamer turns files into buffers. It is put right behind the handler, or the socket, that
// needs them, holds later output back for as long as a file takes, and then leaves the pipeline.
type fileStreamer struct {
	c       *Context
	waiting fifo.Queue[letter] // the first is the file that is under way

	read, written int64 // of that file
	reading       bool
	piece         *bufpool.Held // read, but not yet written
	sending       bool
	promise       Promise
}

func (s *fileStreamer) OnAdd(c *Context) error {
	s.c = c
	return nil
}

func (s *fileStreamer) OnWrite(_ *Context, msg any) error {
	held := holdOutput(msg)
	s.waiting.Push(letter{kind: letterWrite, msg: held, cost: held.cost()})
	s.c.AddBacklog(held.cost())
	return nil
}

func (s *fileStreamer) OnWriteFile(_ *Context, r *FileRegion) error {
	held := r.hold()
	if held.err != nil {
		return held.err
	}
	s.waiting.Push(letter{kind: letterWrite, msg: Held{Msg: held, Owner: (*heldRegion)(held)}})
	s.addWeight(held.Length + smallestTransfer)
	if s.waiting.Len() == 1 {
		s.readAhead(held)
	}
	return nil
}

func (s *fileStreamer) OnFlush(c *Context, p *Promise) error {
	if p == nil {
		return c.Flush(nil) // what waits here is flushed as it leaves
	}
	if s.waiting.Len() == 0 {
		return c.Flush(p)
	}
	s.waiting.Push(letter{kind: letterFlush, promise: p})
	return nil
}

func (s *fileStreamer) OnEnd(_ *Context, how Ending) error {
	s.waiting.Push(letter{kind: letterEnd, msg: Held{Msg: how}})
	return nil
}

func (s *fileStreamer) OnRemove(*Context) {
	if s.piece != nil {
		s.piece.Release()
		s.piece = nil
	}
	if s.waiting.Len() > 0 && !s.c.ch.is(dead) {
		s.c.ch.fail(errStreamerRemoved)
	}
	s.advance()
}

func (s *fileStreamer) addWeight(n int64) {
	s.c.ch.extras().fileWeight += int(n)
	s.c.ch.weigh()
}

func (s *fileStreamer) readAhead(r *FileRegion) {
	if s.reading || s.piece != nil || s.read == r.Length {
		return
	}
	size, offset := int(min(r.Length-s.read, filePiece)), r.Offset+s.read
	piece, held := s.c.Alloc(size), r.hold()
	s.reading, s.read = true, s.read+int64(size)
	go func() {
		n, err := held.File.ReadAt(piece.Spare(size)[:size], offset)
		if piece.Commit(n); err == io.EOF {
			err = held.shrunk()
		}
		held.release()
		if !s.c.ch.loop().post(taskFunc(func() { s.pieceRead(piece, err) })) {
			piece.Release()
		}
	}()
}

func (s *fileStreamer) pieceRead(piece *bufpool.Held, err error) {
	ch := s.c.ch
	if err != nil && !ch.is(dead) {
		ch.fail(err)
	}
	if s.reading = false; ch.is(dead) {
		piece.Release()
		return
	}
	s.piece = piece
	s.advance()
}

// advance passes on all that can go now. Once the channel is dead, that fails it all.
func (s *fileStreamer) advance() {
	ch := s.c.ch
	for s.waiting.Len() > 0 {
		region, isFile := s.waiting.At(0).msg.Msg.(*FileRegion)
		if isFile && !ch.is(outputEnding|dead) && (s.written < region.Length || s.sending) {
			s.stream(region)
			return
		}
		next := s.waiting.Pop()
		if isFile {
			s.addWeight(s.written - region.Length - smallestTransfer)
			s.read, s.written = 0, 0
		} else {
			ch.outbound++ // it was admitted when it came, and newer mail must not come between
			ch.obey(s.c.prev, &next)
			ch.outbound--
		}
		next.msg.Release()
	}
	if !s.c.Removed() {
		ch.pipeline.unlink(s.c)
		s.c.retire()
	}
}

// stream is paced by a promise, which unlike the backlog also waits for handlers that hold output.
func (s *fileStreamer) stream(r *FileRegion) {
	if piece := s.piece; piece != nil && !s.sending {
		ch := s.c.ch
		s.piece, s.sending, s.written = nil, true, s.written+int64(piece.Len())
		s.addWeight(-int64(piece.Len()))
		s.promise.Reset()
		_ = s.promise.bind(ch.loop())
		s.promise.OnDone(func(_ struct{}, err error) {
			if s.sending = false; err == nil {
				r.progress(ch.loop(), s.written)
			}
			s.advance()
		})
		ch.outbound++
		ch.obey(s.c.prev, &letter{kind: letterWrite, msg: Held{Msg: &piece.Buf}, promise: &s.promise})
		ch.outbound--
		piece.Release()
	}
	s.readAhead(r)
}
