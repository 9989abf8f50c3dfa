package ringtest

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RefuseSyscall makes one system call fail with errno on the calling thread, as a container's
// seccomp filter or an old kernel would. A filter cannot be lifted, so the goroutine stays locked
// and the thread ends with it. Other threads are unaffected; a child process of this one is not.
func RefuseSyscall(tb testing.TB, number uint32, errno unix.Errno) {
	tb.Helper()
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number is at offset 0
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		tb.Fatalf("set no_new_privs: %v", err)
	}
	// x/sys has no wrapper that takes the program as a pointer.
	if _, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); failure != 0 {
		tb.Fatalf("install a seccomp filter: %v", failure)
	}
}
