package http2

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/osfile"
)

// filePiece is the most of a file that is read at a time.
const filePiece = 128 << 10

// A file is what has yet to be read of a region. It does not go by sendfile, which would cost two
// system calls for each frame, and the whole connection if the file shrank.
type file struct {
	*osfile.Shared
	offset, left int64
	reading      bool // off the loop
}

func (st *stream) WriteFile(r *engine.FileRegion) error {
	st.touch()
	s := st.s
	shared, err := share(r)
	if err != nil {
		s.c.Report(err)
		return err
	}
	first := st.queue.Len() == 0 && s.ready.Len() == 0
	st.enqueue(piece{file: &file{Shared: shared, offset: r.Offset, left: r.Length}}, r.Length)
	for first {
		first = st.sendFrame()
	}
	st.schedule()
	return s.err
}

func share(r *engine.FileRegion) (*osfile.Shared, error) {
	shared, err := osfile.Share(r.File)
	if err != nil {
		return nil, fmt.Errorf("http2: sending a file: %w", err)
	}
	if r.Offset < 0 || r.Length > shared.Size-r.Offset {
		defer shared.Release()
		return nil, fmt.Errorf("http2: %d bytes from offset %d are outside %s, which has %d", r.Length, r.Offset, shared.Name(), shared.Size)
	}
	return shared, nil
}

// readFile gives p the next bytes of its file, and reports whether it has done so at once. What is
// not in the page cache is read off the loop.
func (st *stream) readFile(p *piece) bool {
	s, f, id := st.s, p.file, st.id
	size, offset := int(min(f.left, max(st.window, maxFrameSize), filePiece)), f.offset
	f.offset, f.left = offset+int64(size), f.left-int64(size)
	b := s.c.Alloc(size)
	room := b.Spare(size)[:size]
	if b.Commit(size); osfile.ReadCached(f.File, room, offset) {
		p.bytes = b
		return true
	}
	f.reading = f.Retain()
	engine.RunOffLoop(s.c, nil, func(context.Context) (int, error) { return f.ReadAt(room, offset) }, func(_ int, err error) error {
		defer f.Release()
		s.fileRead(id, f, b, err)
		return nil
	})
	return false
}

// fileRead takes over b.
func (s *server) fileRead(id uint32, f *file, b *bufpool.Held, err error) {
	s.enter()
	defer s.leave()
	st := s.streams[id]
	if st != nil && err == nil {
		f.reading, st.queue.At(0).bytes = false, b
		st.schedule()
		return
	}
	if b.Release(); st == nil {
		return
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("http2: %s shrank while it was being sent: %w", f.Name(), io.ErrUnexpectedEOF)
	}
	if !errors.Is(err, s.c.Channel().Context().Err()) {
		s.c.Report(err)
	}
	st.reset(internalError, err)
}
