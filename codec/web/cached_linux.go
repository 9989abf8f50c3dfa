package web

import (
	"os"

	"golang.org/x/sys/unix"
)

// A cachedOpener opens the files that can be opened without waiting for a disk or a network, which
// saves most requests the trip to a goroutine.
type cachedOpener struct{ root *os.Root }

// newCachedOpener returns nil unless root is on a local file system.
func newCachedOpener(root *os.Root) *cachedOpener {
	dir, err := root.Open(".")
	if err != nil {
		return nil
	}
	defer dir.Close()
	var info unix.Statfs_t
	if unix.Fstatfs(int(dir.Fd()), &info) != nil {
		return nil
	}
	switch uint32(info.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return &cachedOpener{root}
	}
	return nil
}

// open returns nil for any name that needs a closer look. It follows no link and crosses no mount, so
// it opens only what the root would.
func (o *cachedOpener) open(name string) *os.File {
	const resolveCached = 0x20 // RESOLVE_CACHED: fail rather than read a directory from the disk
	if o == nil {
		return nil
	}
	dir, err := o.root.OpenFile(".", unix.O_PATH|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	fd, err := unix.Openat2(int(dir.Fd()), name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV | resolveCached,
	})
	if err != nil {
		return nil
	}
	// The flag was for the open alone. Package os would try to poll the file, and each duplicate of it.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	return os.NewFile(uintptr(fd), name)
}
