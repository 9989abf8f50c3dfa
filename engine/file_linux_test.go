package engine_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// diskReads returns how many bytes a loop's thread, and the whole process, have had a disk read.
func diskReads(t *testing.T, l *engine.Loop) (loop, process int64) {
	read := func() (int64, error) {
		var usage unix.Rusage
		err := unix.Getrusage(unix.RUSAGE_THREAD, &usage)
		return int64(usage.Inblock) * 512, err //nolint:unconvert // it has 32 bits on some systems
	}
	var all unix.Rusage
	require.NoError(t, unix.Getrusage(unix.RUSAGE_SELF, &all))
	return testbed.Await(t, engine.Submit(l, read)), int64(all.Inblock) * 512 //nolint:unconvert // it has 32 bits on some systems
}

func TestFileThatIsNotCachedIsReadOffTheLoop(t *testing.T) {
	const size = 12 << 20
	f, content := randomFile(t, size)
	require.NoError(t, f.Sync())
	// Without read-ahead, the thread that starts a read is the one that waits for it.
	require.NoError(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM))
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		require.NoError(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		g := bed.Group(engine.Config{})
		neighbour := bed.Dial(bed.Listen(g, testbed.Handlers(testbed.Echo), nil))
		loopBefore, allBefore := diskReads(t, g.Next())
		conn := bed.Dial(bed.Listen(g, testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			return c.Write(regionOf(f, 0, size))
		})), nil))
		got := make([]byte, size)
		for at := 0; at < size; at += 1 << 20 {
			_, err := neighbour.Write([]byte("?"))
			require.NoError(t, err)
			_, err = neighbour.Read(make([]byte, 1))
			require.NoError(t, err)
			_, err = io.ReadFull(conn, got[at:][:1<<20])
			require.NoError(t, err)
		}
		assert.True(t, bytes.Equal(content, got), "the bytes differ")
		loop, all := diskReads(t, g.Next())
		if all-allBefore < size/2 {
			t.Skip("the temporary directory is not on a disk")
		}
		assert.Less(t, loop-loopBefore, int64(64<<10), "the loop may only start the reads by which it probes")
	})
}
