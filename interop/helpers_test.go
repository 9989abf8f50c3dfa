package interop

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// pollInterval paces the waits for a child, which has no way to announce anything.
const pollInterval = 2 * time.Millisecond

// binaries is the directory that the examples are built in.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "whorl-interop"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// program returns the path of an installed program. Without it the test is skipped, or fails if the
// environment variable CI is set. install is the command that would install it.
func program(t testing.TB, name, install string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed: %s", name, install)
	}
	t.Skipf("%s is not installed: %s", name, install)
	return ""
}

// freeAddress returns a loopback address that nothing listens on.
func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// writeTemp writes a file that lasts as long as the test, and returns its path.
func writeTemp(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A child is a process that ends with its test.
type child struct {
	Addr string // where it listens, if it is a server

	cmd    *exec.Cmd
	exited chan struct{}
	err    error // of its exit

	mu     sync.Mutex
	output bytes.Buffer
}

// startChild starts cmd. Its output is logged if the test fails.
func startChild(t testing.TB, cmd *exec.Cmd) *child {
	t.Helper()
	c := &child{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c, c, time.Second
	require.NoError(t, cmd.Start())
	go func() {
		defer close(c.exited)
		c.err = cmd.Wait()
	}()
	t.Cleanup(func() {
		if _ = c.Stop(); t.Failed() {
			t.Logf("the output of %s:\n%s", filepath.Base(cmd.Path), c.Output())
		}
	})
	return c
}

// startServer starts a program that will listen on address, and returns once it does. To find that
// out it connects, and hangs up without a word.
func startServer(t testing.TB, address, path string, args ...string) *child {
	t.Helper()
	c := startChild(t, exec.Command(path, args...))
	c.Addr = address
	c.await(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return c
}

func (c *child) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.Write(p)
}

// Output returns what the child has printed so far.
func (c *child) Output() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.String()
}

// Stop sends SIGTERM, and returns the error of the child's exit. It may be called again.
func (c *child) Stop() error {
	if err := c.cmd.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		_ = c.cmd.Process.Kill()
	}
	defer time.AfterFunc(testbed.Patience, func() { _ = c.cmd.Process.Kill() }).Stop()
	<-c.exited
	return c.err
}

// await waits until ready, and fails the test if the child exits first.
func (c *child) await(t testing.TB, ready func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testbed.Patience); !ready(); {
		select {
		case <-c.exited:
			require.FailNow(t, "the child has exited", "%v: %v", c.cmd, c.err)
		case <-time.After(pollInterval):
			require.True(t, time.Now().Before(deadline), "%v is not ready", c.cmd)
		}
	}
}

// eachBackend runs test once for each backend that works here.
func eachBackend(t *testing.T, test func(t *testing.T, backend engine.Backend)) {
	for _, backend := range []engine.Backend{engine.Uring, engine.Epoll, engine.Blocking} {
		t.Run(string(backend), func(t *testing.T) {
			if backend != engine.Blocking && runtime.GOOS != "linux" {
				t.Skip("needs Linux")
			}
			if backend == engine.Uring {
				ringtest.Require(t)
			}
			test(t, backend)
		})
	}
}

var (
	builds    sync.Map // an example's name, to the function that builds it once
	readyLine = regexp.MustCompile(`(?m)^listening on (\S+) .*\n`)
)

// startExample builds examples/NAME, starts it on a free loopback port and reads its ready line.
// When the test ends it gets SIGTERM, and must exit with status 0.
func startExample(t testing.TB, name string, backend engine.Backend, args ...string) *child {
	t.Helper()
	path := filepath.Join(binaries, name)
	build, _ := builds.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		return exec.Command("go", "-C", "..", "build", "-o", path, "./examples/"+name).CombinedOutput()
	}))
	output, err := build.(func() ([]byte, error))()
	require.NoError(t, err, "%s", output)

	cmd := exec.Command(path, append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), "WHORL_BACKEND="+string(backend))
	c := startChild(t, cmd)
	c.await(t, func() bool { return readyLine.MatchString(c.Output()) })
	ready := readyLine.FindStringSubmatch(c.Output())
	require.Contains(t, ready[0], "backend "+string(backend))
	c.Addr = ready[1]
	t.Cleanup(func() { assert.NoError(t, c.Stop(), "the exit of %s", name) })
	return c
}
