package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/whorl-engine/whorl/internal/osfile"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A FileRegion is a message that sends part of a regular file. It keeps its place among the writes
// around it, and a [Promise] tells when it has gone. It is [Reused]: the engine takes a descriptor of
// its own, so the writer may close the file as soon as the write returns.
//
// It goes by sendfile where the transport can, unless a [WriteHandler] that is no [FileHandler] is in
// the way; otherwise it is read off the loop, a piece at a time. The loop never waits for the disk.
// A region counts towards the write marks, but not towards the backlog's limit or the budget.
type FileRegion struct {
	File           *os.File // its position is neither used nor changed
	Offset, Length int64
	// Progress, unless nil, is called on the loop with the number of bytes that have gone so far.
	Progress func(sent int64)

	file *sharedFile // set in a held region, whose File is then the engine's
	err  error       // why it could not be held
}

// A sharedFile is the engine's duplicate of a user's file.
type sharedFile struct {
	*os.File
	fd   uintptr
	size int64
	refs atomic.Int32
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
	if r.err != nil {
		return &held
	}
	if r.file == nil || r.File != r.file.File {
		if held.file, held.err = shareFile(r.File); held.err != nil {
			held.err = fmt.Errorf("whorl: file region: %w", held.err)
			return &held
		}
		held.File = held.file.File
	}
	held.file.refs.Add(1)
	if size := held.file.size; r.Offset < 0 || r.Length < 0 || r.Length > size-r.Offset {
		held.release()
		held.file, held.err = nil, fmt.Errorf("whorl: file region: %d bytes from offset %d are outside %s, which has %d",
			r.Length, r.Offset, r.File.Name(), size)
	}
	return &held
}

func shareFile(f *os.File) (*sharedFile, error) {
	if f == nil {
		return nil, errors.New("File is nil")
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory", f.Name())
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", f.Name())
	}
	fd, err := osfile.Duplicate(f)
	if err != nil {
		return nil, err
	}
	return &sharedFile{File: os.NewFile(fd, f.Name()), fd: fd, size: info.Size()}, nil
}

func (r *FileRegion) release() {
	if r.file != nil && r.file.refs.Add(-1) == 0 {
		_ = r.file.Close()
	}
}

func (r *FileRegion) shrunk() error {
	return fmt.Errorf("whorl: file region: %s shrank while it was being sent: %w", r.File.Name(), io.ErrUnexpectedEOF)
}

func (r *FileRegion) progress(l *Loop, sent int64) {
	if r.Progress != nil {
		l.callback++
		taskFunc(func() { r.Progress(sent) }).run(l)
	}
}

func (ch *Channel) writeFile(c *Context, r *FileRegion) error {
	if c != nil && c.hooks&hookFile != 0 {
		return c.callOut(hookFile, r)
	}
	if ch.kind != sock.Stream {
		return ch.refuseOutput(errors.New("whorl: a file region needs a stream"))
	}
	held := r.hold()
	switch {
	case held.err != nil:
		return ch.refuseOutput(held.err)
	case ch.is(outputEnding | dead):
		held.release()
		return ch.closedError()
	case held.Length == 0:
		held.release()
		return nil
	case c == nil && ch.canTransfer():
		return ch.queueTransfer(transfer{region: held, left: held.Length})
	}
	defer held.release()
	streamer := new(fileStreamer)
	if err := ch.pipeline.insert(c, []Handler{streamer}, nil); err != nil {
		return err
	}
	return streamer.OnWriteFile(streamer.c, held)
}
