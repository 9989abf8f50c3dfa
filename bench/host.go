package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bench/internal/proc"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

// chooseCPUs fills in the lists that were not given, with different cores where the host has them.
// Lists that were both given may overlap.
func (o *options) chooseCPUs(allowed proc.CPUs) error {
	named := o.serverCPUs.Union(o.clientCPUs)
	for _, cpu := range named {
		if !slices.Contains(allowed, cpu) {
			return fmt.Errorf("CPU %d is not one of those allowed here (%v)", cpu, allowed)
		}
	}
	pool := allowed.OnePerCore()
	if len(pool) < 2 {
		pool = allowed
	}
	each := 1
	if o.scale {
		each = max(len(pool)/2, 1)
	}
	pool = slices.DeleteFunc(slices.Clone(pool), func(cpu int) bool { return slices.Contains(named, cpu) })
	for _, cpus := range []*proc.CPUs{&o.serverCPUs, &o.clientCPUs} {
		if len(*cpus) > 0 {
			continue
		}
		if len(pool) == 0 {
			return fmt.Errorf("the server and the client each need a CPU of their own, and the allowed CPUs are %v; "+
				"to let them share, give both -server-cpus and -client-cpus", allowed)
		}
		n := min(each, len(pool))
		*cpus, pool = pool[:n], pool[n:]
	}
	return nil
}

// checkDescriptors raises the descriptor limit as far as it may go, for the servers too, and checks that r fits.
func checkDescriptors(r row) error {
	const spare = 200
	need := uint64(r.load.Conns)
	if r.relay {
		need *= 6 // two sockets, and a pipe for each direction
	}
	need += spare
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if limit.Max < need {
		return fmt.Errorf("it needs %d descriptors and the limit is %d; raise that (ulimit -n %[1]d) or lower -conns", need, limit.Max)
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// describeRun returns a result file that has no rows yet.
func (o *options) describeRun(ctx context.Context) (*result.File, error) {
	var uname unix.Utsname
	if err := unix.Uname(&uname); err != nil {
		return nil, err
	}
	commit, err := output(ctx, "", "git", "describe", "--always", "--dirty")
	if err != nil {
		commit = "unknown" // not a checkout
	}
	return &result.File{
		Command: strings.Join(append([]string{"go -C bench run ."}, os.Args[1:]...), " "),
		Time:    time.Now().UTC().Truncate(time.Second), Commit: commit,
		Go: runtime.Version(), Kernel: unix.ByteSliceToString(uname.Release[:]), CPU: cpuModel(), CPUs: runtime.NumCPU(),
		ServerCPUs: o.serverCPUs.String(), ClientCPUs: o.clientCPUs.String(), WarmUp: o.warmUp, Window: o.window,
	}, nil
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // The model is not always there, and never on arm64.
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return runtime.GOARCH
}

// output runs a tool in dir and returns what it printed. An error holds the tool's complaint.
func output(ctx context.Context, dir string, argv ...string) (string, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "CGO_ENABLED=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // with the compilers that it started
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %w: %s", argv[0], argv[1], err, strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}
