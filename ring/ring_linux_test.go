package ring_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/ring"
)

// ringResources counts the process's io_uring descriptors and mappings.
func ringResources(t *testing.T) int {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	count := strings.Count(string(maps), "[io_uring]")
	fds, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.Contains(target, "[io_uring]") {
			count++
		}
	}
	return count
}

func TestBadSizesAreNamed(t *testing.T) {
	for want, config := range map[string]ring.Config{
		"Entries is -1":              {Entries: -1},
		"Entries is 32769":           {Entries: 32769},
		"CompletionEntries is 4":     {Entries: 8, CompletionEntries: 4},
		"CompletionEntries is 65537": {CompletionEntries: 65537},
	} {
		_, err := ring.New(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestRefusedSetupIsExplained(t *testing.T) {
	ringtest.Require(t)
	for errno, want := range map[unix.Errno]string{
		unix.EPERM:  "seccomp",
		unix.ENOSYS: "has no io_uring",
		unix.EINVAL: "Linux 6.1",
		unix.ENOMEM: "RLIMIT_MEMLOCK",
		unix.EMFILE: "too many open files",
	} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			ringtest.RefuseSyscall(t, unix.SYS_IO_URING_SETUP, errno)
			_, err := ring.New(ring.Config{})
			assert.ErrorIs(t, err, errno)
			assert.ErrorContains(t, err, "io_uring_setup")
			assert.ErrorContains(t, err, want)
		})
	}
}

func TestEveryFeatureCanBeMasked(t *testing.T) {
	available := newRing(t, ring.Config{}).Features()
	for mask := range ring.AllFeatures + 1 {
		t.Run("without "+mask.String(), func(t *testing.T) {
			r := newRing(t, ring.Config{Entries: 4, Disable: mask})
			assert.Equal(t, available&^mask, r.Features())
			require.NoError(t, r.Wait(time.Microsecond))
			local, peer := tcpPair(t)
			p := newPool(t, r, 2, 16)
			r.Next(1).RecvMultishot(local, p.Group())
			for range 10 { // more than once round each queue
				r.Next(2).Nop()
				wantResults(t, r, map[uint64]int32{2: 0})
				write(t, peer, "ping")
				assert.Equal(t, "ping", p.take(t, awaitOne(t, r)))
			}
		})
	}
}

func TestFeatureString(t *testing.T) {
	assert.Equal(t, "none", ring.Feature(0).String())
	assert.Equal(t, "no-sqarray,registered-fd,no-iowait", ring.AllFeatures.String())
	assert.Equal(t, "no-iowait,0x100", (ring.NoIOWait | 0x100).String())
}

func TestProbe(t *testing.T) {
	probe, err := newRing(t, ring.Config{}).Probe()
	require.NoError(t, err)
	for _, op := range []ring.Op{ring.OpNop, ring.OpAccept, ring.OpRecv, ring.OpSendmsg, ring.OpClose} {
		assert.True(t, probe.Supports(op), "opcode %d", op)
	}
	assert.False(t, probe.Supports(255))
}

func TestRingsBeyondTheThreadsTableUsePlainDescriptors(t *testing.T) {
	const tableSize = 16
	for i := range tableSize + 1 {
		r := newRing(t, ring.Config{Entries: 1})
		assert.Equal(t, i < tableSize, r.Features()&ring.RegisteredFd != 0, "ring %d", i)
		r.Next(uint64(i)).Nop()
		wantResults(t, r, map[uint64]int32{uint64(i): 0})
	}
}

func TestCloseReleasesTheRing(t *testing.T) {
	// The thread's table of 16 registered rings would fill if Close left anything in it.
	for range 20 {
		r := newRing(t, ring.Config{Entries: 1})
		newPool(t, r, 1, 1)
		require.NotZero(t, r.Features()&ring.RegisteredFd)
		require.NotZero(t, ringResources(t))
		require.NoError(t, r.Close())
		require.Zero(t, ringResources(t))
	}
}

func TestCloseEndsOperationsBeforeItReturns(t *testing.T) {
	r := newRing(t, ring.Config{Entries: 4})
	local, peer := unixPair(t)
	p := newPool(t, r, 1, 1)
	// These are more than the completion queue holds, and each has another waiting behind it.
	for range 50 {
		first := r.Next(1)
		first.Poll(local, unix.POLLIN)
		first.HardLink()
		r.Next(2).RecvMultishot(peer, p.Group())
		require.NoError(t, r.Submit())
	}
	require.NoError(t, unix.Close(local))
	require.NoError(t, r.Close())
	wantEOF(t, peer)
}

func TestClosedRingIsInert(t *testing.T) {
	r := newRing(t, ring.Config{})
	r.Next(1).Nop()
	require.NoError(t, r.Close())

	assert.Nil(t, r.Next(1))
	assert.Empty(t, r.Completions())
	assert.False(t, r.WorkPending())
	assert.ErrorIs(t, r.Submit(), os.ErrClosed)
	assert.ErrorIs(t, r.Collect(1), os.ErrClosed)
	assert.ErrorIs(t, r.Wait(-1), os.ErrClosed)
	_, err := r.Probe()
	assert.ErrorIs(t, err, os.ErrClosed)
	_, err = r.NewBufferRing(0, 1)
	assert.ErrorIs(t, err, os.ErrClosed)
}

func TestAnotherThreadIsRefused(t *testing.T) {
	r := newRing(t, ring.Config{Disable: ring.RegisteredFd})
	r.Next(1).Nop()
	errs := make(chan error)
	go func() {
		errs <- r.Submit()
		errs <- r.Close()
	}()
	assert.ErrorContains(t, <-errs, "the thread that created it")
	assert.ErrorContains(t, <-errs, "the thread that created it")

	assert.Equal(t, 1, r.Queued(), "an entry that the kernel did not take stays queued")
	wantResults(t, r, map[uint64]int32{1: 0})
}
