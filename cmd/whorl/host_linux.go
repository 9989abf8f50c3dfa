package main

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/affinity"
	"github.com/whorl-engine/whorl/ring"
)

// examineLinux makes a ring only if the engine has, since a seccomp filter may kill for trying.
func examineLinux(ringWorks bool) *linuxHost {
	var names unix.Utsname
	_ = unix.Uname(&names) // it fails only for a bad address
	seccomp, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	h := &linuxHost{
		Kernel:       unix.ByteSliceToString(names.Release[:]),
		RingDisabled: sysctl("kernel/io_uring_disabled"),
		Seccomp:      seccomp > 0,
		Descriptors:  limit(unix.RLIMIT_NOFILE),
		Memlock:      limit(unix.RLIMIT_MEMLOCK),
		Backlog:      sysctl("net/core/somaxconn"),
	}
	if topology, err := affinity.Detect(); err == nil { // otherwise the engine has failed, and says why
		cores, nodes := map[int]bool{}, map[int]bool{}
		for _, cpu := range topology.CPUs {
			cores[cpu.Core], nodes[cpu.Node] = true, true
		}
		h.CPUs, h.Cores, h.Nodes, h.Quota = topology.IDs(), len(cores), len(nodes), topology.Quota
	}
	if ringWorks {
		features := make(chan map[string]bool)
		affinity.Go(func() { features <- ringFeatures() })
		h.RingFeatures = <-features
	}
	return h
}

func ringFeatures() map[string]bool {
	r, err := ring.New(ring.Config{Entries: 1})
	if err != nil {
		return nil
	}
	defer r.Close()
	// The engine does not start on a ring without these.
	features := map[string]bool{"single-issuer": true, "defer-taskrun": true, "buffer-rings": true}
	for f := ring.Feature(1); f&ring.AllFeatures != 0; f <<= 1 {
		features[f.String()] = r.Features()&f != 0
	}
	return features
}

func limit(resource int) int64 {
	var l unix.Rlimit
	_ = unix.Getrlimit(resource, &l) // it fails only for an unknown resource
	return int64(l.Cur)              // RLIM_INFINITY is all ones
}

func sysctl(name string) int64 {
	text, _ := os.ReadFile("/proc/sys/" + name)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return -1
	}
	return n
}
