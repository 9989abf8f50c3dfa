//go:build unix

package osfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func checkReadable(fd uintptr) error {
	switch flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0); {
	case err != nil:
		return os.NewSyscallError("fcntl", err)
	case flags&unix.O_ACCMODE == unix.O_WRONLY:
		return errors.New("it is open for writing only")
	case flags&bypassesCache != 0:
		return errors.New("it is open with O_DIRECT")
	}
	return nil
}

// dupForReading returns a new descriptor, which child processes do not inherit.
func dupForReading(fd uintptr) (uintptr, error) {
	if err := checkReadable(fd); err != nil {
		return 0, err
	}
	duplicate, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return uintptr(duplicate), os.NewSyscallError("dup", err)
}
