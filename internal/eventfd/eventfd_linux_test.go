package eventfd

import (
	"encoding/binary"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func open(t *testing.T) *EventFD {
	t.Helper()
	e, err := New()
	require.NoError(t, err)
	return e
}

// drain returns the number of signals since the last call.
func drain(t *testing.T, e *EventFD) uint64 {
	t.Helper()
	var counter [8]byte
	if _, err := unix.Read(e.Fd(), counter[:]); err != nil {
		require.ErrorIs(t, err, unix.EAGAIN)
	}
	return binary.NativeEndian.Uint64(counter[:])
}

func TestSignalCounts(t *testing.T) {
	e := open(t)
	assert.Zero(t, drain(t, e))
	e.Signal()
	e.Signal()
	assert.EqualValues(t, 2, drain(t, e))
	assert.Zero(t, testing.AllocsPerRun(10, e.Signal))

	require.NoError(t, e.Close())
	assert.Equal(t, -1, e.Fd())
	assert.NoError(t, e.Close())
}

func TestSignalNeverReachesAReusedDescriptor(t *testing.T) {
	for range 200 {
		old := open(t)
		started := make(chan struct{})
		var signaler sync.WaitGroup
		signaler.Go(func() {
			close(started)
			for range 200 {
				old.Signal()
			}
		})
		<-started
		require.NoError(t, old.Close())
		successor := open(t) // the kernel gives out the lowest free number
		signaler.Wait()
		old.Signal()
		require.Zero(t, drain(t, successor))
		require.NoError(t, successor.Close())
	}
}
