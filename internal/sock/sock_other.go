//go:build !linux

package sock

import "syscall"

// connectionErrors is empty, since only Linux's accept passes a connection's errors on.
var connectionErrors []syscall.Errno

// closeFD is never reached: every socket has a Handle here.
func closeFD(int) { panic("sock: a bare descriptor outside Linux") }

// setBeforeBind leaves the options to [Options.Apply].
func (*Options) setBeforeBind(_ int, _ bool, share Sharing) error {
	if share.ReusePort {
		return unsupported("sharing a port between loops needs Linux")
	}
	return nil
}

// remaining is everything, since setBeforeBind sets nothing.
func (o *Options) remaining() *Options { return o }

// PeerCredentials is not available outside Linux.
func PeerCredentials(uintptr) (Credentials, error) {
	return Credentials{}, unsupported("peer credentials need Linux")
}

// Unacknowledged is 0 where the kernel does not tell.
func Unacknowledged(uintptr) int { return 0 }

// canChooseDualStack is false because not every system has such sockets, and package net knows which.
const canChooseDualStack = false

func setDualStack(uintptr) error { return unsupported("choosing a dual-stack socket needs Linux") }

// resetOnClose leaves the socket as package net has it.
func resetOnClose(uintptr) bool { return false }
