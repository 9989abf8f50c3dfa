package ringtest

import (
	"runtime"

	"github.com/whorl-engine/whorl/ring"
)

func tryRing() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r, err := ring.New(ring.Config{Entries: 1})
	if err != nil {
		return err
	}
	return r.Close()
}
