package poll_test

import (
	"testing"

	"github.com/whorl-engine/whorl/internal/driver/drivertest"
	"github.com/whorl-engine/whorl/internal/driver/poll"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Subject{
		New:         poll.New,
		Transports:  []drivertest.Transport{drivertest.TCP, drivertest.Unix},
		Connects:    true,
		SendsAtOnce: true,
	})
}
