//go:build !linux

package osfile

// Cached is only asked before a sendfile, which no driver makes here.
func Cached(uintptr, int64, int) bool { return true }

// Warm has nothing to do, for the same reason.
func Warm(uintptr, int64, int) {}
