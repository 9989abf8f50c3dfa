package ringtest

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Interrupt locks the test's goroutine to its thread, and sends that thread a harmless signal every
// millisecond until the test ends, so that any wait there fails with EINTR.
func Interrupt(tb testing.TB) {
	runtime.LockOSThread()
	thread := unix.Gettid()
	var sender sync.WaitGroup
	sender.Go(func() {
		ticks := time.Tick(time.Millisecond)
		for {
			select {
			case <-tb.Context().Done():
				return
			case <-ticks:
				// The runtime uses SIGURG for preemption, and tolerates spurious ones.
				if err := unix.Tgkill(unix.Getpid(), thread, unix.SIGURG); err != nil {
					tb.Errorf("signal the thread: %v", err)
				}
			}
		}
	})
	tb.Cleanup(func() {
		sender.Wait()
		runtime.UnlockOSThread()
	})
}
