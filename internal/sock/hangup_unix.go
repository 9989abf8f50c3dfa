//go:build unix

package sock

import "golang.org/x/sys/unix"

// HungUp reports whether both directions of a stream have ended, as they have after a reset. Unlike
// the reset's error, which the kernel gives to one call only, this lasts.
func HungUp(fd uintptr) bool {
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	_, _ = unix.Poll(state, 0) // it cannot be interrupted if it has something to report
	return state[0].Revents&unix.POLLHUP != 0
}
