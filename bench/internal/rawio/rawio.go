// Package rawio makes the cheapest socket calls that Go can: they skip the file layer and do not tell the scheduler.
// Use them on non-blocking sockets only.
package rawio

import (
	"unsafe" // System call arguments.

	"golang.org/x/sys/unix"
)

// Recv reads into b, which it borrows.
func Recv(fd int, b []byte) (int, unix.Errno) { return call(unix.SYS_RECVFROM, fd, b, 0) }

// Send writes from b, which it borrows.
func Send(fd int, b []byte) (int, unix.Errno) { return call(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL) }

func call(trap uintptr, fd int, b []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}
