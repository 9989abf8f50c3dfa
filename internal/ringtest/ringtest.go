// Package ringtest lets tests depend on io_uring, and makes the kernel refuse or interrupt them.
package ringtest

import (
	"os"
	"sync"
	"testing"
)

var tryRingOnce = sync.OnceValue(tryRing)

// Unavailable returns why the host has no usable io_uring, or nil if it has.
func Unavailable() error { return tryRingOnce() }

// Require skips the test, saying why, where the host has no usable io_uring. When the CI
// environment variable is set it fails the test instead, so that a green run has covered io_uring.
func Require(tb testing.TB) {
	tb.Helper()
	skipOrFail(tb, Unavailable())
}

func skipOrFail(tb testing.TB, reason error) {
	tb.Helper()
	switch {
	case reason == nil:
	case os.Getenv("CI") != "":
		tb.Fatalf("CI is set, so io_uring is required: %v", reason)
	default:
		tb.Skipf("io_uring is unavailable: %v", reason)
	}
}
