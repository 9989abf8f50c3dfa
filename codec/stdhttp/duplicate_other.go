//go:build !linux

package stdhttp

import (
	"os"
	"syscall"
)

// duplicate returns nil, since there is no sendfile to gain.
func duplicate(syscall.Conn) *os.File { return nil }
