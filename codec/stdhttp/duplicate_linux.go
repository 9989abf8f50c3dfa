package stdhttp

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// duplicate returns the file that a wrapper hides, for the caller to close, or nil.
func duplicate(wrapper syscall.Conn) (f *os.File) {
	if raw, err := wrapper.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if twin, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
				f = os.NewFile(uintptr(twin), "the body of a reply")
			}
		})
	}
	return f
}
