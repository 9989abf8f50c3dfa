package affinity

import (
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestPinNarrowsOnlyTheCallingThread(t *testing.T) {
	before, err := Detect()
	require.NoError(t, err)
	allowed := before.IDs()
	require.Len(t, allowed, runtime.NumCPU())

	last := allowed[len(allowed)-1]
	require.NoError(t, Pin(last))
	pinned, err := threadCPUs()
	require.NoError(t, err)
	assert.Equal(t, []int{last}, pinned)

	after, err := Detect()
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestPinRefusesMissingCPUs(t *testing.T) {
	assert.ErrorContains(t, Pin(-1), "no CPU -1")
	assert.ErrorContains(t, Pin(1<<30), "no CPU 1073741824")
	assert.ErrorIs(t, Pin(maxCPUs-1), unix.EINVAL)
}

func TestNameThread(t *testing.T) {
	runtime.LockOSThread() // and never unlocked, so that the name ends with the test
	require.NoError(t, NameThread("a-name-longer-than-the-limit"))
	name, err := os.ReadFile("/proc/thread-self/comm")
	require.NoError(t, err)
	assert.Equal(t, "a-name-longer-t\n", string(name))
	assert.ErrorContains(t, NameThread("a\x00b"), "NUL")
}

// Another test could retire the main thread by exiting while locked to it, so this runs first, from
// TestMain, where the main thread is the likeliest to pick up a new goroutine.
var threadsGivenByGo []int

func TestMain(m *testing.M) {
	for range 20 {
		var done sync.WaitGroup
		done.Add(1)
		Go(func() {
			defer done.Done()
			runtime.Gosched()
			threadsGivenByGo = append(threadsGivenByGo, unix.Gettid())
		})
		done.Wait()
	}
	m.Run()
}

func TestGoGivesAFreshThreadThatIsNotTheMainOne(t *testing.T) {
	seen := map[int]bool{os.Getpid(): true}
	require.NotEmpty(t, threadsGivenByGo)
	for _, thread := range threadsGivenByGo {
		assert.False(t, seen[thread], "thread %d", thread)
		seen[thread] = true
	}
}
