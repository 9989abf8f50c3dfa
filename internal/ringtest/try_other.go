//go:build !linux

package ringtest

import (
	"errors"
	"runtime"
)

func tryRing() error { return errors.New("io_uring needs Linux, and this is " + runtime.GOOS) }
