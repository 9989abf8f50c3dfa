package engine

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/uring"
)

// WHORL_TEST_RING gives the rings of all tests their entries, buffers and masked features, as in "8 4 0".
func init() {
	setting := os.Getenv("WHORL_TEST_RING")
	if setting == "" {
		return
	}
	var all uring.Config
	if _, err := fmt.Sscan(setting, &all.Entries, &all.Buffers, &all.Disable); err != nil {
		panic("WHORL_TEST_RING: " + err.Error())
	}
	newRing = func(config uring.Config) (driver.Driver, error) {
		config.Entries, config.Buffers = cmp.Or(config.Entries, all.Entries), cmp.Or(config.Buffers, all.Buffers)
		config.Disable |= all.Disable
		return uring.New(config)
	}
}

// WithRing sizes the rings, and masks their features.
func (c Config) WithRing(ring uring.Config) Config {
	c.ring = ring
	return c
}

// FailRing makes the n'th ring from now fail with err, until the test ends.
func FailRing(t *testing.T, n int, err error) {
	usual := newRing
	t.Cleanup(func() { newRing = usual })
	newRing = func(config uring.Config) (driver.Driver, error) {
		if n--; n == 0 {
			return nil, err
		}
		return usual(config)
	}
}
