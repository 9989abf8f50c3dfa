package sock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func closeFD(fd int) { _ = unix.Close(fd) }

// connectionErrors are those that accept(2) passes on from the new connection.
var connectionErrors = []unix.Errno{
	unix.ENETDOWN, unix.EPROTO, unix.ENOPROTOOPT, unix.EHOSTDOWN, unix.ENONET, unix.EHOSTUNREACH, unix.EOPNOTSUPP, unix.ENETUNREACH,
}

// Detach turns a socket of package net into a bare descriptor. It closes the socket if it fails.
func (s *Socket) Detach() error {
	if s.Handle == nil {
		return nil
	}
	err := Control(s.Handle, func(fd uintptr) (err error) {
		// The Fd method of a duplicate turns blocking on, and sendfile and splice have no flag against it.
		if err = unix.SetNonblock(int(fd), true); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
		s.FD, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("dup", err)
	})
	s.Close()
	s.Handle = nil
	return err
}

// A setter sets options until one fails.
type setter struct {
	fd  int
	err error
}

func (s *setter) set(when bool, level, option, value int) {
	if when && s.err == nil {
		s.err = os.NewSyscallError("setsockopt", unix.SetsockoptInt(s.fd, level, option, value))
	}
}

// setBeforeBind sets the options on a descriptor. Accepted TCP connections inherit all of them, which
// spares each five system calls.
func (o *Options) setBeforeBind(fd int, tcp bool, share Sharing) error {
	s := setter{fd: fd}
	s.set(share.ReusePort, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	s.set(share.ReusePort && share.CPU >= 0, unix.SOL_SOCKET, unix.SO_INCOMING_CPU, share.CPU)
	s.set(o.SendBuffer > 0, unix.SOL_SOCKET, unix.SO_SNDBUF, o.SendBuffer)
	s.set(o.ReceiveBuffer > 0, unix.SOL_SOCKET, unix.SO_RCVBUF, o.ReceiveBuffer)
	s.set(tcp && !o.Nagle, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	if k := o.keepAlive(); tcp && k.Enable && !o.keepAliveIsSet {
		// As in package net: zero is the default, and a negative value leaves the system's.
		const defaultProbes = 9
		if k.Count == 0 {
			k.Count = defaultProbes
		}
		s.set(true, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
		s.set(k.Idle >= 0, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, keepAliveSeconds(k.Idle))
		s.set(k.Interval >= 0, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, keepAliveSeconds(k.Interval))
		s.set(k.Count >= 0, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, k.Count)
	}
	return s.err
}

// remaining returns what is left to set on a connection that was prepared, or whose TCP listener was,
// or nil. Package net turns Nagle's algorithm off; setting the rest again would undo Control.
func (o *Options) remaining() *Options {
	if !o.Nagle {
		return nil
	}
	return &Options{Nagle: true, keepAliveIsSet: true}
}

func keepAliveSeconds(d time.Duration) int {
	if d == 0 {
		return 15
	}
	return int((d + time.Second - 1) / time.Second)
}

// PeerCredentials identifies the process at the other end of a Unix socket.
func PeerCredentials(fd uintptr) (Credentials, error) {
	if domain, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN); domain != unix.AF_UNIX {
		return Credentials{}, unsupported("peer credentials need a Unix socket")
	}
	c, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return Credentials{}, os.NewSyscallError("getsockopt", err)
	}
	return Credentials{PID: int(c.Pid), UID: int(c.Uid), GID: int(c.Gid)}, nil
}

// Unacknowledged returns how much of what a TCP socket has taken its peer has yet to acknowledge.
// A FIN counts as one byte.
func Unacknowledged(fd uintptr) int {
	n, _ := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ)
	return int(n)
}

const canChooseDualStack = true

// setDualStack has an IPv6 socket serve IPv4 too.
func setDualStack(fd uintptr) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0))
}

// resetOnClose has a close reset the connection, unless SO_LINGER has been set already. It reports
// whether it has changed anything.
func resetOnClose(fd uintptr) bool {
	was, err := unix.GetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER)
	return err == nil && was.Onoff == 0 && unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) == nil
}
