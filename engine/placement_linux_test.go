package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/affinity"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func allowedCPUs(t *testing.T) []int {
	allowed, err := affinity.Allowed()
	require.NoError(t, err)
	return allowed
}

func countAnonInodes(t *testing.T, kind string) (n int) {
	paths, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, path := range paths {
		if target, _ := os.Readlink(path); target == "anon_inode:["+kind+"]" {
			n++
		}
	}
	return n
}

func TestProcShowsEachLoopNamedOnOneCPUWithOnePoller(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		allowed := allowedCPUs(t)
		cpus := []int{allowed[len(allowed)-1], allowed[0], allowed[0]}
		kind := map[engine.Backend]string{engine.Uring: "io_uring", engine.Epoll: "eventpoll"}[b.Backend]
		before := countAnonInodes(t, kind)
		g := b.Group(engine.Config{CPUs: cpus, Loops: len(cpus)})
		assert.Equal(t, before+len(cpus), countAnonInodes(t, kind))
		assert.Equal(t, fmt.Sprintf("backend %s, loops 3, CPUs %v", b.Backend, cpus), g.Info().String())

		var tasks []string
		for i, l := range g.Loops() {
			task := fmt.Sprint("/proc/self/task/", testbed.Await(t, engine.Submit(l, func() (int, error) { return unix.Gettid(), nil })))
			status, err := os.ReadFile(task + "/status")
			require.NoError(t, err)
			assert.Contains(t, string(status), fmt.Sprintf("Name:\twhorl-loop-%d\n", i))
			assert.Contains(t, string(status), fmt.Sprintf("Cpus_allowed_list:\t%d\n", cpus[i]))
			tasks = append(tasks, task)
		}
		require.NoError(t, g.Shutdown(t.Context()))
		assert.Equal(t, before, countAnonInodes(t, kind))
		testbed.Until(t, "the threads have exited", func() bool {
			return !slices.ContainsFunc(tasks, func(task string) bool { return unix.Access(task, unix.F_OK) == nil })
		})
	})
}

func TestGroupsKeepAwayFromEachOthersCPUs(t *testing.T) {
	start := func(loops int) *engine.Group {
		g, err := engine.NewGroup(engine.Config{Backend: engine.Epoll, Loops: loops})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, g.Shutdown(context.Background())) })
		return g
	}
	allowed := allowedCPUs(t)
	whole := start(0)
	assert.Equal(t, min(len(allowed), runtime.GOMAXPROCS(0)), whole.Info().Loops)
	require.NoError(t, whole.Shutdown(t.Context()))

	first, second := start(1), start(1)
	if len(allowed) < 2 || first.Info().CPUs == nil {
		t.Skipf("the host has no two CPUs to pin to: %v", first.Info())
	}
	assert.NotEqual(t, first.Info().CPUs, second.Info().CPUs)
	require.NoError(t, second.Shutdown(t.Context()))
	assert.Equal(t, second.Info().CPUs, start(1).Info().CPUs, "a CPU is free again after a shutdown")
}

func TestCPUOutsideTheAllowedSetIsAnError(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		_, err := engine.NewGroup(engine.Config{Backend: b.Backend, CPUs: []int{100_000}})
		assert.ErrorContains(t, err, "CPU 100000 is outside the allowed set")
	})
}
