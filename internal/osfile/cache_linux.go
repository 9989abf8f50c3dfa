package osfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// probeStride is the kernel's default read-ahead, and so about the unit in which pages come and go.
const probeStride = 128 << 10

// Cached reports whether length bytes from offset can be read without waiting for a disk. It goes
// by a sample of their pages, and says no where the file system will not tell.
func Cached(fd uintptr, offset int64, length int) bool {
	last := offset + int64(length) - 1
	for at := offset; at < last-int64(os.Getpagesize()); at += probeStride {
		if !pageCached(fd, at) {
			return false
		}
	}
	return pageCached(fd, last)
}

func pageCached(fd uintptr, at int64) bool {
	var one [1]byte
	_, err := unix.Preadv2(int(fd), [][]byte{one[:]}, at, unix.RWF_NOWAIT)
	return err == nil
}

// Warm blocks until length bytes from offset are in the page cache. It copies nothing, and leaves
// any error for the real read to meet.
func Warm(fd uintptr, offset int64, length int) {
	// readahead(2) only starts the reads. Sending the pages to nowhere waits for them.
	null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(null)
	_, _ = unix.Sendfile(null, int(fd), &offset, length)
}
