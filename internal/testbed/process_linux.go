package testbed

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// childVariable names the test that a child process is to run.
const childVariable = "WHORL_TEST_CHILD"

// IsChild reports whether this process was started by [Child].
func IsChild() bool { return os.Getenv(childVariable) != "" }

// Child returns a command that runs t, and no other test, again. It is killed when t ends.
func Child(t *testing.T) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(ctx, self, "-test.v", "-test.run", only)
	// By default a process with the race detector sleeps for a second as it exits.
	cmd.Env = append(os.Environ(), childVariable+"="+t.Name(), "WHORL_BACKEND=", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// InChild is for a test that changes its process for good. In the child it returns true. Otherwise
// it runs the child, gives t its outcome and returns false.
func InChild(t *testing.T) bool {
	t.Helper()
	if IsChild() {
		return true
	}
	output, err := Child(t).CombinedOutput()
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP") {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// CPUUsed returns the CPU time that the process uses while the caller sleeps for the given time.
func CPUUsed(t testing.TB, during time.Duration) time.Duration {
	var before, after unix.Timespec
	require.NoError(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
	time.Sleep(during)
	require.NoError(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
	return time.Duration(after.Nano() - before.Nano())
}

// Resting requires that the process comes to rest. One quiet spell is enough, since a loop that
// spins never has any, whereas the garbage collector may be busy for a while.
func Resting(t testing.TB) {
	t.Helper()
	const spell = 60 * time.Millisecond
	for range 30 {
		if CPUUsed(t, spell) < spell/30 {
			return
		}
	}
	require.Fail(t, "the process keeps using the CPU")
}
