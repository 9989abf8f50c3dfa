//go:build !linux

package testbed

import "testing"

// Resting skips the test, since only Linux is asked what the process is doing.
func Resting(t testing.TB) { t.Skip("needs Linux") }
