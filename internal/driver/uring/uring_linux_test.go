package uring_test

import (
	"cmp"
	"testing"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/direct"
	"github.com/whorl-engine/whorl/internal/driver/drivertest"
	"github.com/whorl-engine/whorl/internal/driver/uring"
	"github.com/whorl-engine/whorl/internal/ringtest"
	"github.com/whorl-engine/whorl/ring"
)

func conform(t *testing.T, config uring.Config, transports ...drivertest.Transport) {
	ringtest.Require(t)
	const defaultBuffers = 256
	drivertest.Run(t, drivertest.Subject{
		New:         func() (driver.Driver, error) { return uring.New(config) },
		Transports:  transports,
		Overshoot:   cmp.Or(config.Buffers, defaultBuffers) * direct.BulkSize,
		Connects:    true,
		SendsAtOnce: true,
	})
}

func TestConformance(t *testing.T) { conform(t, uring.Config{}, drivertest.TCP, drivertest.Unix) }

func TestTinyRing(t *testing.T) {
	conform(t, uring.Config{Entries: 8, Buffers: 4}, drivertest.TCP, drivertest.Unix)
}

func TestWatchingHangups(t *testing.T) {
	conform(t, uring.Config{WatchHangups: true}, drivertest.TCP, drivertest.Unix)
}

// The optional features change how the ring is entered, which is the same for every transport.
func TestWithoutFeature(t *testing.T) {
	for f := ring.Feature(1); f&ring.AllFeatures != 0; f <<= 1 {
		t.Run(f.String(), func(t *testing.T) { conform(t, uring.Config{Disable: f}, drivertest.TCP) })
	}
}
