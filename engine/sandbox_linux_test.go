package engine_test

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

var ringSyscalls = map[string]uint32{
	"setup": unix.SYS_IO_URING_SETUP, "enter": unix.SYS_IO_URING_ENTER, "register": unix.SYS_IO_URING_REGISTER,
}

// serveOnEveryLoop starts a group that has its choice of backend, uses it and shuts it down.
func serveOnEveryLoop(b *testbed.Bed, config engine.Config) engine.Info {
	b.T.Setenv("WHORL_BACKEND", "")
	config.Logger = slog.New(slog.NewTextHandler(b.Log, nil))
	g, err := engine.NewGroup(config)
	require.NoError(b.T, err)
	defer func() { assert.NoError(b.T, g.Shutdown(b.T.Context())) }()
	listener := b.Listen(g, testbed.Handlers(testbed.Echo), nil)
	for range g.Loops() {
		conn := b.Dial(listener)
		wantWireEcho(b.T, conn)
		require.NoError(b.T, conn.Close())
	}
	return g.Info()
}

// A child inherits the seccomp filters of the thread that starts it.

func TestRefusedRingSyscallFallsBackToEpollAndSaysWhy(t *testing.T) {
	for name, number := range ringSyscalls {
		for _, errno := range []unix.Errno{unix.EPERM, unix.ENOSYS} {
			t.Run(name+"-"+unix.ErrnoName(errno), func(t *testing.T) {
				if !testbed.IsChild() {
					ringtest.Require(t)
					ringtest.RefuseSyscall(t, number, errno)
				}
				if !testbed.InChild(t) {
					return
				}
				info := serveOnEveryLoop(testbed.New(t, engine.Epoll, "tcp"), engine.Config{Loops: 2})
				assert.Equal(t, engine.Epoll, info.Backend)
				assert.ErrorIs(t, info.Fallback, errno)
				assert.Regexp(t, "fell back because .*"+errno.Error()+".*io_uring", info.String())

				_, err := engine.NewGroup(engine.Config{Backend: engine.Uring})
				assert.ErrorIs(t, err, errno, "a backend that is named never falls back")
			})
		}
	}
}

func TestForcedEpollMakesNoRingSyscall(t *testing.T) {
	if testbed.IsChild() {
		require.NoError(t, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)) // no core file
		b := testbed.New(t, engine.Epoll, "tcp")
		serveOnEveryLoop(b, engine.Config{Backend: engine.Epoll, Loops: 2})
		fmt.Println("epoll has served")
		serveOnEveryLoop(b, engine.Config{Backend: engine.Uring}) // shows that the filter kills
		return
	}
	ringtest.Require(t)
	for _, number := range ringSyscalls {
		// These bits make the filter's action an unknown one, which seccomp(2) treats as they say.
		ringtest.RefuseSyscall(t, number, unix.SECCOMP_RET_KILL_PROCESS)
	}
	output, err := testbed.Child(t).CombinedOutput()
	assert.Contains(t, string(output), "epoll has served")
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	assert.Equal(t, syscall.SIGSYS, exit.Sys().(syscall.WaitStatus).Signal())
}

func TestRefusedPinIsReportedAndNotFatal(t *testing.T) {
	if !testbed.IsChild() {
		ringtest.RefuseSyscall(t, unix.SYS_SCHED_SETAFFINITY, unix.EPERM)
	}
	if !testbed.InChild(t) {
		return
	}
	b := testbed.New(t, engine.Epoll, "tcp")
	info := serveOnEveryLoop(b, engine.Config{CPUs: allowedCPUs(t)[:1]})
	assert.Nil(t, info.CPUs)
	assert.Contains(t, info.Unpinned, unix.EPERM.Error())
	assert.Contains(t, b.Log.String(), "could not be pinned")
}

func TestSixteenLoopsStartWithNoLockedMemory(t *testing.T) {
	if ringtest.Require(t); !testbed.InChild(t) {
		return
	}
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 * kiB, Max: 64 * kiB}))
	if os.Geteuid() == 0 { // root is exempt from the limit
		const nobody = 65534
		if err := syscall.Setuid(nobody); err != nil {
			t.Skipf("cannot give up root: %v", err)
		}
	}
	info := serveOnEveryLoop(testbed.New(t, engine.Epoll, "tcp"), engine.Config{Loops: 16})
	assert.Equal(t, 16, info.Loops)
	assert.Equal(t, info.Backend == engine.Epoll, info.Fallback != nil)
}

func TestRingsThatAreBeingTornDownDoNotCostTheNextGroupItsOwn(t *testing.T) {
	if ringtest.Require(t); os.Geteuid() != 0 {
		t.Skip("the limit is shared by a user's processes, and only root can become a user that has no others")
	}
	if !testbed.InChild(t) {
		return
	}
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 * kiB, Max: 64 * kiB}))
	if err := syscall.Setuid(60000 + os.Getpid()%1000); err != nil {
		t.Skipf("cannot give up root: %v", err)
	}
	for range 10 {
		g, err := engine.NewGroup(engine.Config{Backend: engine.Uring, Loops: 1})
		require.NoError(t, err)
		require.NoError(t, g.Shutdown(t.Context()))
	}
}

func TestFailureOfOneRingLeavesNoHalfStartedGroup(t *testing.T) {
	b := testbed.New(t, engine.Uring, "tcp")
	rings := countAnonInodes(t, "io_uring")
	for _, n := range []int{1, 3, 4} {
		engine.FailRing(t, n, unix.ENOMEM)
		_, err := engine.NewGroup(engine.Config{Backend: engine.Uring, Loops: 4})
		assert.ErrorIs(t, err, unix.ENOMEM)
		assert.Equal(t, rings, countAnonInodes(t, "io_uring"))

		engine.FailRing(t, n, unix.ENOMEM)
		info := serveOnEveryLoop(b, engine.Config{Loops: 4})
		assert.Equal(t, engine.Epoll, info.Backend)
		assert.ErrorIs(t, info.Fallback, unix.ENOMEM)
	}
}

// leaveDescriptors lets the process open only n more, until the returned function is called.
func leaveDescriptors(t *testing.T, n int) (relieve func()) {
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: 128}))
	var taken []int
	for fd, err := unix.Dup(1); err == nil; fd, err = unix.Dup(1) {
		taken = append(taken, fd)
	}
	release := func(fds []int) {
		for _, fd := range fds {
			require.NoError(t, unix.Close(fd))
		}
	}
	release(taken[:n])
	return func() { release(taken[n:]) }
}

func TestGroupWithTooFewDescriptorsFailsCleanly(t *testing.T) {
	if !testbed.InChild(t) {
		return
	}
	testbed.New(t, engine.Epoll, "tcp") // for its leak check
	for spare := range 6 {
		relieve := leaveDescriptors(t, spare)
		_, err := engine.NewGroup(engine.Config{Loops: 8})
		relieve()
		assert.ErrorIs(t, err, unix.EMFILE, "with %d", spare)
	}
}

func TestListenerWaitsQuietlyAtTheDescriptorLimitAndRecovers(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		if !testbed.InChild(t) {
			return
		}
		g := b.Group(engine.Config{})
		served, _ := b.Open(g, nil, testbed.Echo)
		listener := b.Listen(g, testbed.Handlers(testbed.Echo), nil)
		accepting := listener.Channels()[0]
		accepting.PauseRead()
		testbed.Await(t, accepting.Flush())
		var waiting []net.Conn
		for range 20 {
			waiting = append(waiting, b.Dial(listener))
		}
		defer leaveDescriptors(t, 2)()
		accepting.ResumeRead()
		testbed.Until(t, "the limit is logged", func() bool { return len(b.Log.Lines()) > 0 })
		testbed.Resting(t)
		wantWireEcho(t, served)
		assert.Contains(t, b.Log.String(), unix.EMFILE.Error())
		for _, conn := range waiting { // each close frees the descriptors for those behind it
			wantWireEcho(t, conn)
			require.NoError(t, conn.Close())
		}
		assert.LessOrEqual(t, len(b.Log.Lines()), 10)
	})
}
