package main

import (
	"errors"
	"fmt"
	"syscall"
)

// Below these, a busy server is likely to meet the limit.
const (
	enoughDescriptors = 16 << 10
	enoughBacklog     = 4096
)

type problem struct {
	What string `json:"problem"`
	Cure string `json:"cure"`
}

func diagnose(r *report) []problem {
	problems := []problem{}
	add := func(cure, format string, args ...any) {
		problems = append(problems, problem{fmt.Sprintf(format, args...), cure})
	}
	h := r.Linux
	switch {
	case r.Backend == "":
		add("unset WHORL_BACKEND, so that the engine chooses a backend that works", "the engine cannot start: %s", r.Why)
	case h == nil:
		add("run on Linux in production", "this system has only the blocking backend, which spends goroutines on each connection")
	case r.fallback != nil:
		add(ringCure(r.fallback, h), "io_uring is not available, so the engine uses epoll")
	}
	if h == nil {
		return problems
	}
	if available, asked := h.RingFeatures["no-iowait"]; asked && !available {
		add("use Linux 6.15 or later, or ignore it: no CPU is spent", "an idle loop is accounted as iowait")
	}
	if h.Quota > 0 && h.Quota < float64(len(h.CPUs)) {
		add("give the container CPUs of its own: docker run --cpuset-cpus, or the static CPU manager in Kubernetes",
			"a quota of %.3g CPUs on a set of %d leaves the loops unpinned, and open to throttling", h.Quota, len(h.CPUs))
	} else if r.Backend != "" && r.Pins == nil && r.Backend != "blocking" {
		add("allow sched_setaffinity (in systemd, SystemCallFilter=sched_setaffinity)", "the loops are not pinned: %s", r.Unpinned)
	}
	if h.Descriptors >= 0 && h.Descriptors < enoughDescriptors {
		add("raise the hard limit: LimitNOFILE=1048576 in systemd, docker run --ulimit nofile=1048576, or ulimit -n",
			"a process can have only %d descriptors, and each connection takes one", h.Descriptors)
	}
	if h.Backlog >= 0 && h.Backlog < enoughBacklog {
		add(fmt.Sprint("sysctl -w net.core.somaxconn=", enoughBacklog), "a burst of more than %d connections overflows the listen queue", h.Backlog)
	}
	return problems
}

func ringCure(refusal error, h *linuxHost) string {
	switch denied := errors.Is(refusal, syscall.EPERM); {
	case errors.Is(refusal, syscall.ENOMEM):
		return "raise the memlock limit: LimitMEMLOCK=64M in systemd, docker run --ulimit memlock=67108864, or ulimit -l"
	case denied && h.RingDisabled > 0:
		return "sysctl -w kernel.io_uring_disabled=0, or set it to 1 and put the user in kernel.io_uring_group"
	case h.Seccomp && (denied || errors.Is(refusal, syscall.ENOSYS)):
		return "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile"
	case denied || errors.Is(refusal, syscall.EACCES):
		return "allow io_uring in the SELinux or AppArmor policy"
	}
	return "use Linux 6.1 or later, built with CONFIG_IO_URING"
}
