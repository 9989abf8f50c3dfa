package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/affinity"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// TestMain makes the test binary the server when it is started under the name echo.
func TestMain(m *testing.M) {
	if os.Args[0] == "echo" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, backend engine.Backend, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self)
	cmd.Args = append([]string{"echo", "-addr", "127.0.0.1:0"}, args...)
	cmd.Env = append(os.Environ(), "WHORL_BACKEND="+string(backend), "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0")
	return cmd
}

type server struct {
	*exec.Cmd
	ready, address string
	stderr         bytes.Buffer
}

func start(t *testing.T, backend engine.Backend, args ...string) *server {
	s := &server{Cmd: command(t, backend, args...)}
	s.Stderr = &s.stderr
	stdout, err := s.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	t.Cleanup(func() { _ = s.Wait() }) // the end of the test's context kills it
	s.ready, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	s.address = strings.Fields(s.ready)[2]
	return s
}

// dial returns a connection that has had one echo.
func (s *server) dial(t *testing.T, network string) net.Conn {
	conn, err := net.Dial(network, s.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = io.WriteString(conn, "hello")
	require.NoError(t, err)
	reply := make([]byte, len("hello"))
	_, err = io.ReadFull(conn, reply)
	require.NoError(t, err)
	require.Equal(t, "hello", string(reply))
	return conn
}

func TestServesEachNetworkAndExitsOnASignalDespiteSilentClients(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		for _, run := range []struct {
			network, address string
			signal           os.Signal
		}{
			{"tcp", "127.0.0.1:0", syscall.SIGINT},
			{"udp", "127.0.0.1:0", syscall.SIGTERM},
			{"unix", fmt.Sprintf("@whorl-echo-%d", os.Getpid()), syscall.SIGTERM},
		} {
			s := start(t, b.Backend, "-network", run.network, "-addr", run.address, "-busypoll", "50us")
			assert.Regexp(t, fmt.Sprintf(`^listening on \S+ \(%s\), backend %s, loops \d+, (CPUs \[|unpinned)`, run.network, b.Backend), s.ready)
			s.dial(t, run.network)
			require.NoError(t, s.Process.Signal(run.signal))
			assert.NoError(t, s.Wait())
			assert.Empty(t, s.stderr.String())
		}
	})
}

func TestSignalWaitsForWhatIsQueuedUnlessItIsRepeated(t *testing.T) {
	data := testbed.Noise(32 << 20)
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		s := start(t, b.Backend)
		idle, slow, stalled := s.dial(t, "tcp"), s.dial(t, "tcp"), s.dial(t, "tcp")
		testbed.Flood(t, slow, data)
		testbed.Flood(t, stalled, data)
		require.NoError(t, s.Process.Signal(syscall.SIGTERM))
		_, err := idle.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		got, err := io.ReadAll(slow)
		require.NoError(t, err)
		assert.True(t, len(got) > 0 && bytes.HasPrefix(data, got))

		require.NoError(t, s.Process.Signal(syscall.SIGTERM))
		assert.EqualError(t, s.Wait(), "signal: terminated")
	})
}

func TestPortIsSoonFreeAfterAKill(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		s := start(t, b.Backend)
		s.dial(t, "tcp")
		require.NoError(t, s.Process.Kill())
		require.Error(t, s.Wait())
		testbed.Until(t, "the port is free", func() bool { // the kernel takes a ring down in the background
			l, err := net.Listen("tcp", s.address)
			require.True(t, err == nil || b.Backend == engine.Uring, err)
			return err == nil && l.Close() == nil
		})
		start(t, b.Backend, "-addr", s.address).dial(t, "tcp")
	})
}

func TestFailureToStartIsOneLine(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for want, cmd := range map[string]*exec.Cmd{
		"address already in use":     command(t, engine.Auto, "-addr", taken.Addr().String()),
		"missing port":               command(t, engine.Auto, "-addr", "127.0.0.1"),
		"invalid port":               command(t, engine.Auto, "-addr", "127.0.0.1:70000"),
		"no such file or directory":  command(t, engine.Auto, "-network", "unix", "-addr", filepath.Join(t.TempDir(), "no", "s")),
		"unknown network sctp":       command(t, engine.Auto, "-network", "sctp"),
		"BusyPoll is negative":       command(t, engine.Auto, "-busypoll", "-1s"),
		`unknown WHORL_BACKEND "io"`: command(t, "io"),
	} {
		output, err := cmd.CombinedOutput()
		assert.EqualError(t, err, "exit status 1")
		assert.Regexp(t, "^echo: .*"+want+".*\n$", string(output))
	}
}

// A child inherits the CPUs and the seccomp filter of the thread that starts it.

func TestRunsOneLoopOnTheOneCPUItIsAllowed(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		allowed, err := affinity.Allowed()
		require.NoError(t, err)
		cpu := allowed[len(allowed)-1]
		require.NoError(t, affinity.Pin(cpu)) // as taskset does
		s := start(t, b.Backend)
		if s.dial(t, "tcp"); strings.Contains(s.ready, "quota") {
			t.Skip(s.ready)
		}
		assert.Contains(t, s.ready, fmt.Sprintf("loops 1, CPUs [%d]\n", cpu))
	})
}

func TestSaysWhyItFellBack(t *testing.T) {
	ringtest.RefuseSyscall(t, unix.SYS_IO_URING_SETUP, syscall.EPERM)
	s := start(t, engine.Auto)
	s.dial(t, "tcp")
	assert.Regexp(t, "backend epoll, .*fell back because .*seccomp", s.ready)
}
