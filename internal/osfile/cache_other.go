//go:build !linux

package osfile

import "os"

const bypassesCache = 0

// ReadCached reports false, since no read here promises not to wait.
func ReadCached(*os.File, []byte, int64) bool { return false }

// Cached reports false for the same reason.
func (*Shared) Cached(int64, int64) bool { return false }

func (*Shared) loadPages(int64, int64) int64 { return 0 }
