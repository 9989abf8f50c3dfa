// Package osfile has the few things that sending a file needs and package os lacks.
package osfile

import "os"

// Duplicate returns a new descriptor for f, which child processes do not inherit.
func Duplicate(f *os.File) (duplicate uintptr, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(fd uintptr) { duplicate, err = dup(fd) }); closed != nil {
		return 0, closed
	}
	return duplicate, os.NewSyscallError("dup", err)
}
