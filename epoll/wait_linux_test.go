package epoll_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/epoll"
	"github.com/whorl-engine/whorl/internal/ringtest"
)

// onEveryKernel runs test with epoll_pwait2, and with it refused in both the ways that it can be.
func onEveryKernel(t *testing.T, test func(*testing.T, *epoll.Poller)) {
	t.Run("epoll_pwait2", func(t *testing.T) { test(t, newPoller(t)) })
	for _, errno := range []unix.Errno{unix.ENOSYS, unix.EPERM} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			ringtest.RefuseSyscall(t, unix.SYS_EPOLL_PWAIT2, errno)
			test(t, newPoller(t))
		})
	}
}

// wantNoEvents waits once and returns how long that took.
func wantNoEvents(t *testing.T, p *epoll.Poller, timeout time.Duration) time.Duration {
	t.Helper()
	start := time.Now()
	n, err := p.Wait(make([]epoll.Event, 1), timeout)
	elapsed := time.Since(start)
	require.NoError(t, err)
	require.Zero(t, n)
	return elapsed
}

// wantFullWait checks that a wait lasts its timeout. A stray signal may end one early, but not all.
func wantFullWait(t *testing.T, p *epoll.Poller, timeout time.Duration) {
	t.Helper()
	assert.GreaterOrEqual(t, max(wantNoEvents(t, p, timeout), wantNoEvents(t, p, timeout), wantNoEvents(t, p, timeout)), timeout)
}

func TestTimeoutIsNotRoundedDown(t *testing.T) {
	onEveryKernel(t, func(t *testing.T, p *epoll.Poller) {
		wantFullWait(t, p, 300*time.Microsecond)
		wantFullWait(t, p, 1900*time.Microsecond)
	})
}

func TestEventEndsAWait(t *testing.T) {
	onEveryKernel(t, func(t *testing.T, p *epoll.Poller) {
		_, peer := watch(t, p, 7, epoll.In|epoll.Edge)
		events := make([]epoll.Event, 4)
		for _, timeout := range []time.Duration{-1, time.Hour, math.MaxInt64} {
			sent := make(chan struct{})
			time.AfterFunc(2*time.Millisecond, func() {
				send(t, peer)
				close(sent)
			})
			for n, waits := 0, 0; n == 0; waits++ {
				require.Less(t, waits, 10, "Wait must block, not spin")
				var err error
				n, err = p.Wait(events, timeout)
				require.NoError(t, err)
			}
			assert.EqualValues(t, 7, events[0].Token())
			<-sent
		}
	})
}

func TestWakeEndsOneWait(t *testing.T) {
	onEveryKernel(t, func(t *testing.T, p *epoll.Poller) {
		for _, timeout := range []time.Duration{-1, time.Hour} {
			p.Wake()
			p.Wake()
			wantNoEvents(t, p, timeout)
			wantFullWait(t, p, time.Millisecond)

			time.AfterFunc(time.Millisecond, p.Wake)
			wantNoEvents(t, p, timeout)
		}
	})
}

func TestNoWakeUpIsLost(t *testing.T) {
	onEveryKernel(t, func(t *testing.T, p *epoll.Poller) {
		for range 500 {
			go p.Wake()
			wantNoEvents(t, p, time.Hour)
		}
	})
}

func TestSignalEndsAWait(t *testing.T) {
	onEveryKernel(t, func(t *testing.T, p *epoll.Poller) {
		ringtest.Interrupt(t)
		wantNoEvents(t, p, -1)
		wantNoEvents(t, p, time.Hour)
	})
}

func TestWaitNeedsRoomForAnEvent(t *testing.T) {
	_, err := newPoller(t).Wait(nil, 0)
	assert.ErrorContains(t, err, "empty")
}

func TestNothingAllocates(t *testing.T) {
	onEveryKernel(t, func(t *testing.T, p *epoll.Poller) {
		local, _ := watch(t, p, 1, epoll.Out)
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			if p.Remove(local) != nil || p.Add(local, 1, epoll.In) != nil || p.Modify(local, 1, epoll.Out) != nil {
				t.Error("a change failed")
			}
			var events [4]epoll.Event
			for _, timeout := range []time.Duration{0, time.Second, -1} {
				p.Wake()
				if n, err := p.Wait(events[:], timeout); n != 1 {
					t.Errorf("%d events, error %v", n, err)
				}
			}
		}))
	})
}

// BenchmarkWait shows what an empty poll costs, and how late a short timeout is.
func BenchmarkWait(b *testing.B) {
	run := func(b *testing.B, timeout time.Duration) {
		p := newPoller(b)
		events := make([]epoll.Event, 1)
		for b.Loop() {
			if _, err := p.Wait(events, timeout); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.Run("0", func(b *testing.B) { run(b, 0) })
	b.Run("100us", func(b *testing.B) { run(b, 100*time.Microsecond) })
	b.Run("100us-without-epoll_pwait2", func(b *testing.B) {
		ringtest.RefuseSyscall(b, unix.SYS_EPOLL_PWAIT2, unix.ENOSYS)
		run(b, 100*time.Microsecond)
	})
}
