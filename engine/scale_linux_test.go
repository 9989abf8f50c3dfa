package engine_test

import (
	"math"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/sock"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func askKernel(t *testing.T, c *engine.Context, ask func(fd uintptr) (int, error)) (answer int) {
	require.NoError(t, testbed.On(t, c, func() error {
		return c.Control(func(fd uintptr) (err error) {
			answer, err = ask(fd)
			return err
		})
	}))
	return answer
}

func TestHugeSocketBufferIsTheKernelsLargest(t *testing.T) {
	b := anyBed(t)
	g := b.Group(engine.Config{})
	granted := func(size int) int {
		_, c := b.Open(g, &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: size}})
		return askKernel(t, c, func(fd uintptr) (int, error) { return unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF) })
	}
	assert.Equal(t, granted(1<<30), granted(math.MaxInt/2+1))
}

// This one bites where an int has 32 bits.
func TestFileOfFourGiBWeighsOnTheWriteMarks(t *testing.T) {
	const size = 4 << 30
	file, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(size))
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		_, c := b.Open(b.Group(engine.Config{}), nil)
		testbed.Do(t, c, func() {
			assert.NoError(t, c.Write(&engine.FileRegion{File: file, Length: size}))
			assert.False(t, c.Writable())
		})
	})
}

func TestAdoptedSocketCannotBlockTheLoop(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		conn, err := net.Dial("tcp", b.Serve(testbed.Handlers()).Addr().String())
		require.NoError(t, err)
		require.NoError(t, sock.Control(conn, func(fd uintptr) error { return unix.SetNonblock(int(fd), false) }))
		ch := testbed.Await(t, b.Group(engine.Config{}).Adopt(conn, testbed.Handlers(testbed.Echo), nil))
		var c *engine.Context
		runOn(t, ch.Loop(), func() { _, c = engine.Find[engine.ReadHandler](ch.Pipeline()) })
		flags := askKernel(t, c, func(fd uintptr) (int, error) { return unix.FcntlInt(fd, unix.F_GETFL, 0) })
		assert.NotZero(t, flags&unix.O_NONBLOCK)
	})
}
