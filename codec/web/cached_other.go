//go:build !linux

package web

import "os"

// Only Linux can say whether opening a file would wait for the disk.
type cachedOpener struct{}

func newCachedOpener(*os.Root) *cachedOpener { return nil }

func (*cachedOpener) open(string) *os.File { return nil }
