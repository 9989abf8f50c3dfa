// Package ringtest lets tests depend on io_uring.
package ringtest

import (
	"os"
	"sync"
	"testing"
)

var unavailable = sync.OnceValue(tryRing)

// Require skips the test, saying why, where the host has no usable io_uring. When the CI
// environment variable is set it fails the test instead, so that a green run has covered io_uring.
func Require(tb testing.TB) {
	tb.Helper()
	skipOrFail(tb, unavailable())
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
