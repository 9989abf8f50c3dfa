//go:build unix

package sim

import "syscall"

const readsFiles = true

func readFile(fd uintptr, p []byte, offset int64) (int, error) {
	return syscall.Pread(int(fd), p, offset)
}
