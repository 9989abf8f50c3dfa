//go:build unix

package osfile

import "golang.org/x/sys/unix"

func dup(fd uintptr) (uintptr, error) {
	duplicate, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return uintptr(duplicate), err
}
