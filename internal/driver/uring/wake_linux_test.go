package uring

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/ringtest"
)

// The kernel ends a multishot poll whose result finds the completion queue full. Here a cancel does.
func TestWakeOutlivesItsPollRequest(t *testing.T) {
	ringtest.Require(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	opened, err := New(Config{})
	require.NoError(t, err)
	defer opened.Shutdown()
	d := opened.(*ringDriver)
	awaitWaker := func(goesOn bool) {
		for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); {
			require.NoError(t, d.Poll(time.Until(deadline).Abs()))
			require.Nil(t, d.Next())
			for _, cqe := range d.completions {
				if op(cqe.UserData) == opWake && cqe.More() == goesOn {
					return
				}
			}
		}
		require.FailNow(t, "the waker's request did not complete")
	}
	d.request(uint64(opCancel)).Cancel(uint64(opWake))
	awaitWaker(false)
	d.Wake()
	awaitWaker(true)
}
