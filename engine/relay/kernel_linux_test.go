package relay_test

import (
	"crypto/sha256"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/relay"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestIdleRelaysHoldNoPipes(t *testing.T) {
	const relays, sparePipes = 12, 4
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		front := p.listen()
		before := testbed.Descriptors()
		for range relays {
			client, target, _ := p.connect(front)
			pass(t, client, target, up[:1<<20], false)
		}
		pipeEnds := testbed.Descriptors() - before - 4*relays
		assert.Positive(t, pipeEnds, "nothing was spliced")
		assert.LessOrEqual(t, pipeEnds, 2*sparePipes)
	})
}

func TestWithoutPipesItCopies(t *testing.T) {
	for name, refusal := range map[string]struct {
		call  uint32
		errno unix.Errno
	}{
		"descriptors": {unix.SYS_PIPE2, unix.EMFILE},
		"pipe pages":  {unix.SYS_FCNTL, unix.EPERM},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
				p := newProxy(t, bed)
				client, target, r := p.connect(p.listen())
				pass(t, client, target, []byte("ready"), false)
				before := testbed.Descriptors()
				testbed.Await(t, engine.Submit(p.group.Next(), func() (bool, error) {
					ringtest.RefuseSyscall(t, refusal.call, refusal.errno)
					return true, nil
				}))
				pass(t, client, target, up, true)
				assert.Equal(t, before, testbed.Descriptors())
				pass(t, target, client, down, true)
				testbed.Await(t, r.Done())
			})
		})
	}
}

func TestRelayingAllocatesNothing(t *testing.T) {
	if build.Checked {
		t.Skip("the checks allocate")
	}
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		client, target, _ := p.connect(p.listen())
		for _, message := range [][]byte{make([]byte, 64), make([]byte, 100_000)} {
			assert.Zero(t, testing.AllocsPerRun(200, func() {
				_, _ = client.Write(message)
				if _, err := io.ReadFull(target, message); err != nil {
					t.Fatal(err)
				}
			}), "%d bytes", len(message))
		}
	})
}

const (
	tracedSize    = 32 << 20
	tracedBackend = "WHORL_TEST_TRACED"
)

// TestBytesStayInTheKernel sends a file through a relay in a child, and adds up what the kernel says
// that sendfile and splice have moved.
func TestBytesStayInTheKernel(t *testing.T) {
	if backend := os.Getenv(tracedBackend); backend != "" {
		relayAFile(t, testbed.New(t, engine.Backend(backend), "tcp"))
		return
	}
	if _, err := exec.LookPath("strace"); err != nil && os.Getenv("CI") == "" {
		t.Skip("strace is not installed: apt-get install strace")
	}
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		prefix := filepath.Join(t.TempDir(), "trace")
		child := exec.Command("strace", "-ff", "--seccomp-bpf", "-y", "-e", "trace=sendfile,splice", "-o", prefix,
			os.Args[0], "-test.run=^TestBytesStayInTheKernel$")
		child.Env = append(os.Environ(), tracedBackend+"="+string(bed.Backend))
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)

		var trace []byte
		threads, _ := filepath.Glob(prefix + ".*")
		for _, thread := range threads {
			calls, err := os.ReadFile(thread)
			require.NoError(t, err)
			trace = append(trace, calls...)
		}
		moved := func(call string) (total int) {
			for _, match := range regexp.MustCompile(`(?m)^`+call+`.* = (\d+)$`).FindAllSubmatch(trace, -1) {
				n, _ := strconv.Atoi(string(match[1]))
				total += n
			}
			return total
		}
		assert.Equal(t, tracedSize, moved(`sendfile\(\d+<socket:`))
		in, out := moved(`splice\(\d+<socket:`), moved(`splice\(\d+<pipe:`)
		assert.Equal(t, in, out)
		assert.Greater(t, out, tracedSize*9/10, "only the reads that show it to be bulk data are copied")
		t.Logf("%d of %d bytes were spliced", out, tracedSize)
	})
}

func relayAFile(t *testing.T, bed *testbed.Bed) {
	content, path := randomBytes(tracedSize, 3), filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()
	origin := bed.Serve(testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
		assert.NoError(t, c.Write(&engine.FileRegion{File: f, Length: tracedSize}))
		return c.Close()
	})))
	conn := bed.Dial(bed.Serve(testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
		relay.Dial(c, "tcp", origin.Addr().String(), nil, nil)
		return nil
	}))))
	hash := sha256.New()
	_, err = io.Copy(hash, conn)
	require.NoError(t, err)
	assert.Equal(t, sha256.Sum256(content), [sha256.Size]byte(hash.Sum(nil)))
}
