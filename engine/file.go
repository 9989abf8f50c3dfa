package engine

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/osfile"
	"github.com/whorl-engine/whorl/internal/sock"
)

// largestCopiedRegion is the size up to which reading a cached region costs less than setting up
// its transfer. It then also shares a send with the writes around it.
const largestCopiedRegion = 16 << 10

// A FileRegion is a message that sends part of a regular file. It keeps its place among the writes
// around it, and a [Promise] tells when it has gone. It is [Reused]: the engine takes a descriptor of
// its own, so the writer may close the file as soon as the write returns. A region that is not
// inside a readable file fails the write and the channel, and so does a file that shrinks.
//
// It goes by sendfile where the transport can, unless a [WriteHandler] that is no [FileHandler] is in
// the way; otherwise it is read off the loop, a piece at a time. The loop never waits for the disk.
// A region counts towards the write marks, but not towards the backlog's limit or the budget.
type FileRegion struct {
	File           *os.File // its position is neither used nor changed
	Offset, Length int64
	// Progress, unless nil, is called on the loop with the number of bytes that have gone so far.
	Progress func(sent int64)

	file *osfile.Shared // set in a held region, whose File is then the engine's
	err  error          // why it could not be held
}

// HoldMessage implements [Reused]. If the region is invalid, writing the copy says why.
func (r *FileRegion) HoldMessage() Held {
	held := r.hold()
	return Held{Msg: held, Size: smallestTransfer, Owner: (*heldRegion)(held)}
}

type heldRegion FileRegion

func (r *heldRegion) Release() { (*FileRegion)(r).release() }

func (r *FileRegion) hold() *FileRegion {
	held := *r
	if r.err == nil {
		if held.file, held.err = r.share(); held.err != nil {
			held.err = regionError(held.err)
		} else {
			held.File = held.file.File
		}
	}
	return &held
}

// share returns a reference to r's file, if r lies inside it.
func (r *FileRegion) share() (file *osfile.Shared, err error) {
	if r.File == nil {
		return nil, errors.New("its File is nil")
	}
	if file = r.file; file == nil || file.File != r.File || !file.Retain() {
		if file, err = osfile.Share(r.File); err != nil {
			return nil, err
		}
	}
	if r.Offset < 0 || r.Length < 0 || r.Length > file.Size-r.Offset {
		file.Release()
		return nil, fmt.Errorf("%d bytes from offset %d are outside %s, which has %d", r.Length, r.Offset, file.Name(), file.Size)
	}
	return file, nil
}

func (r *FileRegion) release() {
	if r.file != nil {
		r.file.Release()
	}
}

func regionError(err error) error { return fmt.Errorf("whorl: file region: %w", err) }

// readError describes a failure in mid-transfer, where the end of the file is one too.
func (r *FileRegion) readError(err error) error {
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s shrank while it was being sent: %w", r.File.Name(), io.ErrUnexpectedEOF)
	}
	return regionError(err)
}

func (r *FileRegion) progress(l *Loop, sent int64) {
	if r.Progress != nil {
		l.callback++
		taskFunc(func() { r.Progress(sent) }).run(l)
	}
}

// readIfSmall returns the bytes of a small region that is cached and valid, and otherwise nil.
func (r *FileRegion) readIfSmall() *bufpool.Held {
	if r.Length <= 0 || r.Length > largestCopiedRegion || r.Offset < 0 || r.Progress != nil || r.err != nil {
		return nil
	}
	b := bufpool.Get(int(r.Length))
	if !osfile.ReadCached(r.File, b.Spare(int(r.Length))[:r.Length], r.Offset) {
		b.Release()
		return nil
	}
	b.Commit(int(r.Length))
	return b
}

func (ch *Channel) writeFile(c *Context, r *FileRegion) error {
	switch {
	case ch.is(outputEnding | dead):
		return ch.closedError()
	case c != nil && c.hooks&hookFile != 0:
		return c.callOut(hookFile, r)
	case ch.kind != sock.Stream:
		return ch.refuseOutput(errors.New("whorl: a file region needs a stream"))
	case !ch.is(unwritable): // so that regions never add up to much memory
		if b := r.readIfSmall(); b != nil {
			defer b.Release()
			return ch.writeBuffer(c, &b.Buf)
		}
	}
	held := r.hold()
	defer held.release()
	switch {
	case held.err != nil:
		return ch.refuseOutput(held.err)
	case held.Length == 0:
		return nil
	case c == nil && ch.canTransfer():
		return ch.queueTransfer(transfer{region: held, left: held.Length})
	}
	streamer := &fileStreamer{taker: c}
	if err := ch.pipeline.insert(c, []Handler{streamer}, nil); err != nil {
		return err
	}
	return streamer.OnWriteFile(streamer.c, held)
}
