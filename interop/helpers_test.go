package interop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/interop/internal/process"
)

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
	*process.Process
	Addr string // where it listens, if it is a server
}

// startChild starts cmd. Its output is logged if the test fails.
func startChild(t testing.TB, cmd *exec.Cmd) *child {
	t.Helper()
	cmd.WaitDelay = time.Second
	started, err := process.Start(cmd)
	require.NoError(t, err)
	c := &child{Process: started}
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

// await waits until ready, and fails the test if the child exits first.
func (c *child) await(t testing.TB, ready func() bool) {
	t.Helper()
	require.NoError(t, c.Await(ready))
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

var builds sync.Map // an example's name, to the function that builds it once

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

	c := startChild(t, process.Example(path, string(backend), "127.0.0.1:0", args...))
	c.Addr, err = c.Address(string(backend))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Stop(), "the exit of %s", name) })
	return c
}
