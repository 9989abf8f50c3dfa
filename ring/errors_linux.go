package ring

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// stepError names the step that failed, and explains the errors whose usual text would mislead.
func stepError(step string, err error) error {
	var hint string
	switch {
	case errors.Is(err, unix.EPERM):
		hint = "io_uring is forbidden, by a seccomp filter such as Docker's default or by the kernel.io_uring_disabled sysctl"
	case errors.Is(err, unix.ENOSYS):
		hint = "this kernel or sandbox has no io_uring"
	case errors.Is(err, unix.EINVAL) && step == stepSetup:
		hint = "this kernel lacks the io_uring features of Linux 6.1"
	case errors.Is(err, unix.ENOMEM):
		hint = "ring memory may count against RLIMIT_MEMLOCK: raise ulimit -l or use smaller rings"
	case errors.Is(err, unix.EEXIST):
		hint = "a ring may be used only from the thread that created it"
	default:
		return fmt.Errorf("ring: %s: %w", step, err)
	}
	return fmt.Errorf("ring: %s: %w (%s)", step, err, hint)
}

const stepSetup = "io_uring_setup"
