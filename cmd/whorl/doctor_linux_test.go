package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/affinity"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/ringtest"
)

func doctor(args ...string) (status int, out, complaints string) {
	var stdout, stderr strings.Builder
	status = run(args, &stdout, &stderr)
	return status, stdout.String(), stderr.String()
}

func TestReportsThisHost(t *testing.T) {
	ringtest.Require(t)
	t.Setenv("WHORL_BACKEND", "")
	status, out, _ := doctor("doctor", "-json")
	require.Zero(t, status)
	var r report
	require.NoError(t, json.Unmarshal([]byte(out), &r))
	allowed, err := affinity.Allowed()
	require.NoError(t, err)
	assert.Equal(t, engine.Uring, r.Backend)
	assert.Equal(t, allowed, r.Linux.CPUs)
	assert.Subset(t, allowed, r.Pins)
	assert.Contains(t, r.Linux.RingFeatures, "no-iowait")
	var descriptors syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors))
	assert.EqualValues(t, descriptors.Cur, r.Linux.Descriptors)

	_, out, _ = doctor("doctor")
	assert.Regexp(t, `backend +uring: io_uring works here`, out)
}

func TestFollowsTheEnvironment(t *testing.T) {
	t.Setenv("WHORL_BACKEND", "epoll")
	status, out, _ := doctor("doctor")
	assert.Zero(t, status)
	assert.Contains(t, out, "epoll: WHORL_BACKEND asks for it")
	assert.NotContains(t, out, "ring feature")

	t.Setenv("WHORL_BACKEND", "kqueue")
	status, out, _ = doctor("doctor")
	assert.Equal(t, 1, status)
	assert.Contains(t, out, `cannot start: whorl: unknown WHORL_BACKEND "kqueue"`)
}

func TestBadArguments(t *testing.T) {
	for _, args := range [][]string{nil, {"nurse"}, {"doctor", "-yaml"}, {"doctor", "now"}} {
		status, out, complaints := doctor(args...)
		assert.Equal(t, 2, status, args)
		assert.Empty(t, out)
		assert.Contains(t, complaints, usage)
	}
}

func TestEachProblemHasItsCure(t *testing.T) {
	healthy := func() *report {
		return &report{Backend: engine.Uring, Pins: []int{0, 1}, Linux: &linuxHost{
			RingFeatures: map[string]bool{"no-iowait": true}, CPUs: []int{0, 1}, Descriptors: -1, Backlog: 4096,
		}}
	}
	require.Empty(t, diagnose(healthy()))
	refused := func(r *report, errno syscall.Errno) { r.fallback = fmt.Errorf("io_uring_setup: %w", errno) }
	for cure, spoil := range map[string]func(*report){
		"seccomp profile":            func(r *report) { refused(r, syscall.EPERM); r.Linux.Seccomp = true },
		"kernel.io_uring_disabled=0": func(r *report) { refused(r, syscall.EPERM); r.Linux.RingDisabled = 2 },
		"SELinux":                    func(r *report) { refused(r, syscall.EACCES) },
		"LimitMEMLOCK":               func(r *report) { refused(r, syscall.ENOMEM) },
		"Linux 6.1 ":                 func(r *report) { refused(r, syscall.EINVAL) },
		"Linux 6.15":                 func(r *report) { r.Linux.RingFeatures["no-iowait"] = false },
		"--cpuset-cpus":              func(r *report) { r.Linux.Quota, r.Pins = 1.5, nil },
		"sched_setaffinity":          func(r *report) { r.Pins = nil },
		"LimitNOFILE":                func(r *report) { r.Linux.Descriptors = 1024 },
		"somaxconn":                  func(r *report) { r.Linux.Backlog = 128 },
		"run on Linux":               func(r *report) { r.Backend, r.Linux = engine.Blocking, nil },
	} {
		r := healthy()
		spoil(r)
		if problems := diagnose(r); assert.Len(t, problems, 1, cure) {
			assert.Contains(t, problems[0].Cure, cure)
		}
	}
}
