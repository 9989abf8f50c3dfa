package bufpool

import (
	"bytes"
	"log"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/build"
)

func testChecks(t *testing.T, a *Account, leaks func() []Leak) {
	h := filled(a, 100)
	var c Composite
	c.Append(&h.Buf)
	require.Len(t, leaks(), 2)
	for _, leak := range leaks() {
		require.Contains(t, leak.Stack, "bufpool.testChecks\n")
	}

	stale := h.Bytes()
	h.Release()
	c.Reset()
	require.Empty(t, leaks())
	require.Equal(t, bytes.Repeat([]byte{poisonByte}, 100), stale)

	next := a.Get(100)
	defer next.Release()
	require.PanicsWithError(t, errReleasedTwice.Error(), h.Release)
}

func TestCheckedLedger(t *testing.T) {
	l := NewCheckedLedger()
	testChecks(t, openAccount(l), l.Leaks)
}

func TestPlainLedgerTracksNothing(t *testing.T) {
	var l Ledger
	h := openAccount(&l).Get(1)
	defer h.Release()
	require.Nil(t, l.Leaks())
}

func needDebug(t *testing.T) {
	if !build.Debug {
		t.Skip("needs the build tag whorldebug")
	}
	t.Cleanup(everything.live.Clear)
}

func TestDebugBuild(t *testing.T) {
	needDebug(t)
	testChecks(t, nil, Leaks)
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestALostBufferIsLogged(t *testing.T) {
	needDebug(t)
	lines := make(logLines, 16)
	defer log.SetOutput(log.Writer())
	log.SetOutput(lines)
	Get(1)
	require.Eventually(t, func() bool {
		runtime.GC()
		return len(lines) > 0
	}, 10*time.Second, time.Millisecond)
	require.Regexp(t, "never released.*TestALostBufferIsLogged", <-lines)
}
