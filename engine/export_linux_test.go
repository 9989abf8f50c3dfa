package engine

import (
	"testing"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/uring"
)

// WithRing sizes the rings, and masks their features.
func (c Config) WithRing(ring uring.Config) Config {
	c.ring = ring
	return c
}

// FailRing makes the n'th ring from now fail with err, until the test ends.
func FailRing(t *testing.T, n int, err error) {
	t.Cleanup(func() { newRing = uring.New })
	newRing = func(config uring.Config) (driver.Driver, error) {
		if n--; n == 0 {
			return nil, err
		}
		return uring.New(config)
	}
}
