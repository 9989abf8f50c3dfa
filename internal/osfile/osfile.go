// Package osfile has the few things that sending a file needs and package os lacks.
package osfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// largeFile is the size from which a file is closed on a goroutine. The last close of a deleted file
// frees its pages and blocks, which takes time in proportion.
const largeFile = 16 << 20

// A Shared is a counted duplicate of a regular file. It is safe from any goroutine.
type Shared struct {
	*os.File
	FD   uintptr
	Size int64 // when it was shared
	info os.FileInfo
	refs atomic.Int32
}

// Share returns a duplicate of f with one reference, or says why f cannot be sent.
func Share(f *os.File) (*Shared, error) {
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory", f.Name())
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", f.Name())
	}
	s := &Shared{Size: info.Size(), info: info}
	if err = control(f, func(fd uintptr) (err error) { s.FD, err = dupForReading(fd); return err }); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name(), err)
	}
	s.File = os.NewFile(s.FD, f.Name())
	s.refs.Store(1)
	return s, nil
}

func control(f *os.File, use func(fd uintptr) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = use(fd) })
	return errors.Join(closed, err)
}

// Retain adds a reference. It reports false if there was none left.
func (s *Shared) Retain() bool {
	for refs := s.refs.Load(); refs > 0; refs = s.refs.Load() {
		if s.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
	return false
}

// Release drops a reference, and closes the file with the last.
func (s *Shared) Release() {
	switch {
	case s.refs.Add(-1) != 0:
	case s.Size >= largeFile:
		go s.Close()
	default:
		_ = s.Close()
	}
}

// Warm blocks until length bytes from offset are in the page cache. If the file ends first, it
// returns [io.EOF].
func (s *Shared) Warm(offset, length int64) error {
	done := s.loadPages(offset, length)
	if done == length {
		return nil
	}
	_, err := io.CopyN(io.Discard, io.NewSectionReader(s.File, offset+done, length-done), length-done)
	return err
}
