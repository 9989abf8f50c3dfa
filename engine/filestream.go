package engine

import (
	"errors"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/fifo"
)

// filePiece is how much of a file is read at a time. One piece is read while another is sent.
const filePiece = 128 << 10

var errFileCutOff = errors.New("whorl: a handler ended the output in the middle of a file that was written behind it")

// A fileStreamer turns files into buffers. It is put right behind the handler, or the socket, that
// needs them, holds later output back for as long as a file takes, and then leaves the pipeline.
type fileStreamer struct {
	c       *Context
	taker   *Context           // the handler that needs the bytes, or nil for the socket
	waiting fifo.Queue[letter] // the first is the file that is under way
	files   int                // how many of those are files

	// An ending that waits here must look to the handlers behind as if it had been made.
	outputEnded, closed bool

	read, written int64 // of the file that is under way
	reading       bool
	piece         *bufpool.Held // read, but not yet written
	sending       bool
	promise       Promise
}

// pastStreamer returns c, or the streamer that has been put right behind it. nil is the socket.
// Nothing may come between the two, or it would overtake the file.
func (p *Pipeline) pastStreamer(c *Context) *Context {
	if next := p.forward(c); *next != nil && (*next).state&removed == 0 {
		if _, ok := (*next).handler.(*fileStreamer); ok {
			return *next
		}
	}
	return c
}

// streamsFile reports whether part of a file has yet to leave a streamer.
func (p *Pipeline) streamsFile() bool {
	for c := nextWith(p.first, hookFile); c != nil; c = nextWith(c.next, hookFile) {
		if s, ok := c.handler.(*fileStreamer); ok && s.files > 0 {
			return true
		}
	}
	return false
}

func (s *fileStreamer) OnAdd(c *Context) error {
	s.c = c
	return nil
}

func (s *fileStreamer) OnRead(c *Context, msg any) error {
	if !s.closed {
		c.FireRead(msg)
	}
	return nil
}

func (s *fileStreamer) OnWrite(c *Context, msg any) error {
	if s.outputEnded {
		return &refusal{errClosed, c.ch}
	}
	held := holdOutput(msg)
	s.waiting.Push(letter{kind: letterWrite, msg: held, cost: held.cost()})
	c.AddBacklog(held.cost())
	return nil
}

func (s *fileStreamer) OnWriteFile(c *Context, r *FileRegion) error {
	if s.outputEnded {
		return &refusal{errClosed, c.ch}
	}
	held := r.hold()
	if held.err != nil {
		return held.err
	}
	s.waiting.Push(letter{kind: letterWrite, msg: Held{Msg: held, Owner: (*heldRegion)(held)}})
	s.files++
	s.addWeight(held.Length + smallestTransfer)
	if s.waiting.Len() == 1 {
		s.readAhead(held)
	}
	return nil
}

func (s *fileStreamer) OnFlush(c *Context, p *Promise) error {
	if p == nil || s.waiting.Len() == 0 {
		return c.Flush(p) // what waits here is flushed as it leaves
	}
	s.waiting.Push(letter{kind: letterFlush, promise: p})
	return nil
}

func (s *fileStreamer) OnEnd(c *Context, how Ending) error {
	if s.outputEnded = true; how == Close {
		s.closed = true
		c.SetPauseOnBacklog(false) // the peer may be one that reads only once it has sent everything
	}
	if s.waiting.Len() == 0 {
		return c.End(how)
	}
	s.waiting.Push(letter{kind: letterEnd, msg: Held{Msg: how}})
	return nil
}

func (s *fileStreamer) OnRemove(c *Context) {
	if s.piece != nil {
		s.piece.Release()
		s.piece = nil
	}
	if s.waiting.Len() > 0 && !c.ch.is(dead) {
		c.ch.fail(errStreamerRemoved)
	}
	s.advance()
}

func (s *fileStreamer) addWeight(n int64) {
	s.c.ch.extras().fileWeight += n
	s.c.ch.weigh()
}

func (s *fileStreamer) readAhead(r *FileRegion) {
	if s.reading || s.piece != nil || s.read == r.Length || s.c.ch.is(dead) {
		return
	}
	size, offset := int(min(r.Length-s.read, filePiece)), r.Offset+s.read
	s.reading, s.read = true, s.read+int64(size)
	piece := s.c.Alloc(size)
	s.c.ch.readOffLoop(r, func() error {
		n, err := r.File.ReadAt(piece.Spare(size)[:size], offset)
		piece.Commit(n)
		return err
	}, func(ok bool) {
		if !ok {
			piece.Release()
			return
		}
		s.reading, s.piece = false, piece
		s.advance()
	})
}

// advance passes on all that can go now. Once the channel is dead, that fails it all.
func (s *fileStreamer) advance() {
	ch := s.c.ch
	for s.waiting.Len() > 0 {
		region, isFile := s.waiting.At(0).msg.Msg.(*FileRegion)
		if isFile && !ch.is(dead) && (s.written < region.Length || s.sending) {
			s.stream(region)
			return
		}
		next := s.waiting.Pop()
		if isFile {
			s.addWeight(s.written - region.Length - smallestTransfer)
			s.read, s.written, s.files = 0, 0, s.files-1
		} else {
			s.pass(&next)
		}
		next.msg.Release()
	}
	if !s.c.Removed() && (!s.outputEnded || ch.is(outputEnding)) {
		ch.pipeline.unlink(s.c)
		s.c.retire()
	}
}

// pass carries out a letter. It was admitted when it came, and newer mail must not come between.
func (s *fileStreamer) pass(c *letter) {
	ch := s.c.ch
	if s.taker != nil && s.taker.state&removed != 0 && !ch.is(dead) {
		ch.fail(errStreamerRemoved)
	}
	ch.outbound++
	ch.obey(s.c.prev, c)
	ch.outbound--
}

// stream is paced by a promise, which unlike the backlog also waits for handlers that hold output.
func (s *fileStreamer) stream(r *FileRegion) {
	if piece := s.piece; piece != nil && !s.sending {
		s.piece, s.sending, s.written = nil, true, s.written+int64(piece.Len())
		s.addWeight(-int64(piece.Len()))
		s.promise.Reset()
		_ = s.promise.bind(s.c.ch.loop())
		s.promise.OnDone(func(_ struct{}, err error) { s.pieceSent(r, err) })
		s.pass(&letter{kind: letterWrite, msg: Held{Msg: &piece.Buf}})
		s.pass(&letter{kind: letterFlush, promise: &s.promise})
		piece.Release()
	}
	s.readAhead(r)
}

func (s *fileStreamer) pieceSent(r *FileRegion, err error) {
	ch := s.c.ch
	if s.sending = false; err == nil {
		r.progress(ch.loop(), s.written)
	} else if !ch.is(dead) {
		ch.fail(errors.Join(errFileCutOff, err))
	}
	s.advance()
}
