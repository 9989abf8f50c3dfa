package osfile

import (
	"errors"
	"hash/maphash"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// probeStride is the kernel's default read-ahead, and so about the unit in which pages come and go.
	probeStride = 128 << 10
	// verdictLife is short enough that the kernel will not have evicted pages that were just sent.
	verdictLife = 50 * time.Millisecond
	// bypassesCache is the flag of a file whose every read waits for the disk.
	bypassesCache = unix.O_DIRECT
)

// ReadCached fills p from offset in f, and reports false if that fails or would wait for a disk.
func ReadCached(f *os.File, p []byte, offset int64) bool {
	return control(f, func(fd uintptr) error {
		// A device would be read too, and O_DIRECT waits even when told not to.
		var stat unix.Stat_t
		if unix.Fstat(int(fd), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || checkReadable(fd) != nil {
			return os.ErrInvalid
		}
		return readNow(fd, p, offset)
	}) == nil
}

func readNow(fd uintptr, p []byte, offset int64) error {
	n, err := unix.Preadv2(int(fd), [][]byte{p}, offset, unix.RWF_NOWAIT)
	if err == nil && n < len(p) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Cached reports whether length bytes from offset can be read without waiting for a disk. It says
// no where the file system will not tell.
func (s *Shared) Cached(offset, length int64) bool {
	key := s.verdictKey(offset, length)
	verdict := &verdicts[key%uint64(len(verdicts))]
	if verdict.Load() != key {
		if !s.hasPages(offset, length) {
			return false
		}
		verdict.Store(key)
	}
	// Pages count from when their read begins. If any is still on its way, the last one is.
	err := s.probe(offset + length - 1)
	return err == nil || errors.Is(err, unix.EOPNOTSUPP)
}

// verdicts has the keys of ranges that were found whole a moment ago. Counting the pages of a hot
// file for each request would add a tenth to the cost of sending it.
var (
	verdicts    [256]atomic.Uint64
	verdictSeed = maphash.MakeSeed()
)

func (s *Shared) verdictKey(offset, length int64) uint64 {
	stat := s.info.Sys().(*syscall.Stat_t)
	return maphash.Comparable(verdictSeed, [...]int64{int64(stat.Dev), int64(stat.Ino), offset, length, time.Now().UnixNano() / int64(verdictLife)})
}

func (s *Shared) hasPages(offset, length int64) bool {
	var stat unix.Cachestat_t
	page, last := int64(os.Getpagesize()), offset+length-1
	if unix.Cachestat(uint(s.FD), &unix.CachestatRange{Off: uint64(offset), Len: uint64(length)}, &stat, 0) == nil && stat.Cache > 0 {
		return int64(stat.Cache) > last/page-offset/page
	}
	// cachestat needs Linux 6.5 and the right to write the file, and does not see through an overlay.
	for at := offset; at <= last; at += probeStride {
		if s.probe(at) != nil {
			return false
		}
	}
	return true
}

func (s *Shared) probe(offset int64) error {
	var one [1]byte
	return readNow(s.FD, one[:], offset)
}

// loadPages is Warm without a copy. It returns how far it got.
func (s *Shared) loadPages(offset, length int64) int64 {
	// readahead(2) only starts the reads. Sending the pages to nowhere waits for them.
	null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(null)
	n, _ := unix.Sendfile(null, int(s.FD), &offset, int(length))
	return int64(max(n, 0))
}
