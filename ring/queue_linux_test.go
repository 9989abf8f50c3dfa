package ring_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/ring"
)

func TestFullSubmissionQueue(t *testing.T) {
	r := newRing(t, ring.Config{Entries: 3}) // rounded up to 4
	for i := range 4 {
		assert.Equal(t, 4-i, r.Space())
		r.Next(uint64(i)).Nop()
	}
	assert.Nil(t, r.Next(4))
	assert.Equal(t, 4, r.Queued())

	require.NoError(t, r.Submit())
	assert.Zero(t, r.Queued())
	assert.Equal(t, 4, r.Ready())
	assert.NotNil(t, r.Next(4))
}

func TestReusedEntryIsCleared(t *testing.T) {
	r := newRing(t, ring.Config{Entries: 1})
	dirty := r.Next(math.MaxUint64)
	dirty.RecvMultishot(-1, math.MaxUint16)
	dirty.Send(-1, make([]byte, 1), unix.MSG_MORE)
	dirty.HardLink()
	require.Error(t, awaitOne(t, r).Err())
	assert.Equal(t, ring.SQE{}, *r.Next(0))
}

func TestBadEntryDoesNotHoldUpTheRest(t *testing.T) {
	r := newRing(t, ring.Config{})
	bad := r.Next(1)
	bad.Close(-1)
	bad.PollFirst()
	r.Next(2).Nop()
	require.NoError(t, r.Submit())
	assert.Zero(t, r.Queued())
	wantResults(t, r, map[uint64]int32{1: failure(unix.EINVAL), 2: 0})
}

func TestBusyKernelIsAWakeUp(t *testing.T) {
	for _, errno := range []unix.Errno{unix.EAGAIN, unix.EBUSY} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			r := newRing(t, ring.Config{})
			ringtest.RefuseSyscall(t, unix.SYS_IO_URING_ENTER, errno)
			r.Next(1).Nop()
			assert.NoError(t, r.Submit())
			assert.NoError(t, r.Collect(100))
			assert.NoError(t, r.Wait(-1))
			assert.Equal(t, 1, r.Queued())
		})
	}
}

func TestBatchStopsAtTheWrap(t *testing.T) {
	r := newRing(t, ring.Config{Entries: 4, CompletionEntries: 4})
	submitThree := func() {
		for i := range 3 {
			r.Next(uint64(i)).Nop()
		}
		require.NoError(t, r.Submit())
	}
	submitThree()
	r.Advance(3)
	submitThree()

	assert.Equal(t, 3, r.Ready())
	assert.Equal(t, []ring.CQE{{UserData: 0}}, r.Completions())
	r.Advance(1)
	assert.Equal(t, []ring.CQE{{UserData: 1}, {UserData: 2}}, r.Completions())
	assert.Panics(t, func() { r.Advance(3) })
	assert.Panics(t, func() { r.Advance(-1) })
}

func TestOverflowLosesNothing(t *testing.T) {
	r := newRing(t, ring.Config{Entries: 2, CompletionEntries: 8})
	const count = 30
	for i := range count {
		r.Next(uint64(i)).Nop()
		require.NoError(t, r.Submit())
		assert.Equal(t, i >= 8, r.Overflowed(), "after entry %d", i)
	}
	for i, c := range await(t, r, count) {
		assert.EqualValues(t, i, c.UserData)
	}
	assert.False(t, r.Overflowed())
}

func TestCollectFetchesDeferredCompletions(t *testing.T) {
	const count = 100
	r := newRing(t, ring.Config{Entries: count})
	local, peer := unixPair(t)
	closeLater(t, local)
	for i := range count {
		r.Next(uint64(i)).Poll(local, unix.POLLIN)
	}
	wantQuiet(t, r)
	assert.False(t, r.WorkPending())

	write(t, peer, "x")
	require.NoError(t, r.Submit())
	assert.True(t, r.WorkPending())
	assert.Zero(t, r.Ready(), "only Collect and Wait run deferred work")

	require.NoError(t, r.Collect(50))
	assert.GreaterOrEqual(t, r.Ready(), 50)
	assert.Equal(t, r.Ready() < count, r.WorkPending())
	require.NoError(t, r.Collect(math.MaxInt))
	assert.Equal(t, count, r.Ready())
	assert.False(t, r.WorkPending())
}

func TestWaitTimesOut(t *testing.T) {
	r := newRing(t, ring.Config{})
	for _, timeout := range []time.Duration{0, 200 * time.Microsecond, 5 * time.Millisecond} {
		// A stray signal may end a wait early, but not every one.
		var longest time.Duration
		for range 3 {
			start := time.Now()
			require.NoError(t, r.Wait(timeout))
			longest = max(longest, time.Since(start))
		}
		assert.GreaterOrEqual(t, longest, timeout)
		assert.Zero(t, r.Ready())
	}
}

func TestWaitBlocksUntilACompletion(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	for _, timeout := range []time.Duration{-1, math.MaxInt64} {
		r.Next(1).Poll(local, unix.POLLIN)
		time.AfterFunc(5*time.Millisecond, func() { _, _ = unix.Write(peer, []byte("x")) })
		waits := 0
		for ; r.Ready() == 0; waits++ {
			require.NoError(t, r.Wait(timeout))
		}
		assert.Less(t, waits, 10, "Wait must block, not spin")
		r.Advance(1)
		assert.Equal(t, "x", read(t, local))
	}
}

func TestSignalEndsAWait(t *testing.T) {
	r := newRing(t, ring.Config{})
	ringtest.Interrupt(t)
	assert.NoError(t, r.Wait(-1))
	assert.Zero(t, r.Ready())
}
