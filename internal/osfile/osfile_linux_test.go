package osfile

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/ringtest"
)

const size = 4 << 20

// coldFile returns a file that is on a disk, and not in the cache.
func coldFile(t *testing.T) *Shared {
	dir := t.TempDir()
	var system unix.Statfs_t
	require.NoError(t, unix.Statfs(dir, &system))
	if system.Type == unix.TMPFS_MAGIC || system.Type == unix.OVERLAYFS_SUPER_MAGIC {
		t.Skip("the temporary directory does not say what is cached")
	}
	f, err := os.Create(filepath.Join(dir, "file"))
	require.NoError(t, err)
	defer f.Close()
	_, err = f.Write(make([]byte, size))
	require.NoError(t, err)
	require.NoError(t, f.Sync())
	s, err := Share(f)
	require.NoError(t, err)
	t.Cleanup(s.Release)
	require.NoError(t, unix.Fadvise(int(s.FD), 0, 0, unix.FADV_RANDOM))
	require.NoError(t, unix.Fadvise(int(s.FD), 0, 0, unix.FADV_DONTNEED))
	return s
}

func TestWarmFillsTheCache(t *testing.T) {
	for name, refused := range map[string][]uint32{"new kernel": nil, "old kernel, no /dev": {unix.SYS_CACHESTAT, unix.SYS_SENDFILE}} {
		t.Run(name, func(t *testing.T) {
			s := coldFile(t)
			for _, call := range refused {
				ringtest.RefuseSyscall(t, call, unix.ENOSYS)
			}
			assert.False(t, s.Cached(0, size))
			require.NoError(t, s.Warm(size/2, size/2))
			assert.True(t, s.Cached(size/2+1, size/2-1))
			assert.True(t, ReadCached(s.File, make([]byte, 100), size-100))
			assert.False(t, ReadCached(s.File, make([]byte, 100), size-99))
			assert.False(t, s.Cached(0, size), "its last page is there, but not all")
			assert.ErrorIs(t, s.Warm(size/2, size), io.EOF)
		})
	}
}

func TestTheLastReferenceCloses(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer f.Close()
	s, err := Share(f)
	require.NoError(t, err)
	require.True(t, s.Retain())
	s.Release()
	require.NoError(t, s.Sync())
	s.Release()
	assert.ErrorIs(t, s.Sync(), os.ErrClosed)
	assert.False(t, s.Retain())
}

func TestDirectFilesAreRefused(t *testing.T) {
	f, err := os.OpenFile(coldFile(t).Name(), os.O_RDONLY|unix.O_DIRECT, 0)
	require.NoError(t, err)
	defer f.Close()
	_, err = Share(f)
	assert.ErrorContains(t, err, "O_DIRECT")
}
