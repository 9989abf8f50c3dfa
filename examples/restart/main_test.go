//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/testbed"
)

const asServer = "WHORL_TEST_RESTART"

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		main()
		return
	}
	m.Run()
}

// start runs the server. The returned channel is closed when it and its successors have all exited.
func start(t *testing.T, bed *testbed.Bed, cmd *exec.Cmd) (address string, gone <-chan struct{}) {
	output, input, err := os.Pipe()
	require.NoError(t, err)
	cmd.Env = append(os.Environ(), asServer+"=1", "WHORL_BACKEND="+string(bed.Backend), "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = input, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	require.NoError(t, input.Close())
	lines, done := bufio.NewReader(output), make(chan struct{})
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		<-done
	})
	ready, err := lines.ReadString('\n')
	go func() {
		defer close(done)
		defer output.Close()
		_, _ = io.Copy(io.Discard, lines)
	}()
	require.NoError(t, err)
	return strings.Fields(ready)[2], done
}

// ask makes one request on a new connection, after calling pause.
func ask(address string, pause func()) (pid int, err error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	pause()
	if _, err = io.WriteString(conn, "who\n"); err == nil {
		_, err = fmt.Fscanln(bufio.NewReader(conn), &pid)
	}
	return pid, err
}

func TestReplacedUnderLoadWithoutLoss(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		cmd := exec.Command(os.Args[0], "-addr", "127.0.0.1:0")
		address, gone := start(t, bed, cmd)
		var newest atomic.Int64
		var stop atomic.Bool
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stop.Store(true)
		for i := range 8 {
			clients.Go(func() {
				for n := 0; n < 3000 && !stop.Load(); n++ {
					// The pause leaves connections accepted and silent when the signal comes.
					pid, err := ask(address, func() { time.Sleep(time.Duration(i+1) * time.Millisecond) })
					if !assert.NoError(t, err) {
						return
					}
					newest.Store(int64(pid))
				}
			})
		}

		old := cmd.Process.Pid
		testbed.Until(t, "the load is on", func() bool { return newest.Load() != 0 })
		require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
		require.NoError(t, cmd.Wait(), "the old process")
		current, err := ask(address, func() {})
		require.NoError(t, err)
		assert.NotEqual(t, old, current)
		testbed.Until(t, "the load has moved", func() bool { return newest.Load() == int64(current) })
		stop.Store(true)
		clients.Wait()
		require.NoError(t, syscall.Kill(current, syscall.SIGTERM))
		testbed.Receive(t, gone)
	})
}

func TestSocketActivationKeepsClientsWaitingBetweenProcesses(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer socket.Close()
		file, err := socket.(*net.TCPListener).File()
		require.NoError(t, err)
		defer file.Close()

		for range 2 {
			cmd := exec.Command("sh", "-c", `LISTEN_FDS=1 LISTEN_PID=$$ exec "$0"`, os.Args[0])
			cmd.ExtraFiles = []*os.File{file}
			var gone <-chan struct{}
			pid, err := ask(socket.Addr().String(), func() { _, gone = start(t, bed, cmd) })
			require.NoError(t, err)
			assert.Equal(t, cmd.Process.Pid, pid)

			// Another holder of the socket can make it blocking, which must not hang the loop.
			require.NoError(t, syscall.SetNonblock(int(file.Fd()), false))
			for range 2 {
				_, err = ask(socket.Addr().String(), func() {})
				require.NoError(t, err)
			}
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			testbed.Receive(t, gone)
		}
	})
}
