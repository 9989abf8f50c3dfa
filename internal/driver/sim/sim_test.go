package sim_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/driver/drivertest"
	"github.com/whorl-engine/whorl/internal/driver/sim"
	"github.com/whorl-engine/whorl/internal/sock"
)

// loopback gives the suite what it takes for granted of a real host: timeouts in real time, and that
// what a socket has taken has arrived by the time of a close.
type loopback struct {
	*sim.Driver
	net *sim.Network
}

func (l loopback) Poll(timeout time.Duration) error {
	if timeout > 0 {
		defer time.AfterFunc(timeout, l.Wake).Stop()
	}
	return l.Driver.Poll(timeout)
}

func (l loopback) Close(id driver.ID, reset bool) {
	l.net.CarryEverything()
	l.Driver.Close(id, reset)
}

func roomy(o *sock.Options) *sock.Options {
	return &sock.Options{SendBuffer: o.SendBuffer, ReceiveBuffer: cmp.Or(o.ReceiveBuffer, 128<<10)}
}

func conform(t *testing.T, newNetwork func() *sim.Network, subject drivertest.Subject) {
	var n *sim.Network
	subject.New = func() (driver.Driver, error) {
		n = newNetwork()
		n.Free()
		return loopback{n.NewDriver(), n}, nil
	}
	subject.Transports = []drivertest.Transport{{
		Network:   "tcp",
		Simulated: true,
		Listen: func(_ *testing.T, o *sock.Options) (sock.Socket, error) {
			return n.Listen("tcp", ":0", roomy(o), sock.Sharing{})
		},
		Dial: func(address string, o *sock.Options) (sock.Socket, error) { return n.Dial("tcp", address, roomy(o)) },
	}}
	drivertest.Run(t, subject)
}

func TestConformance(t *testing.T) {
	t.Run("plain", func(t *testing.T) { conform(t, sim.New, drivertest.Subject{SendsAtOnce: true}) })
	seed := uint64(0) // each scenario gets another
	t.Run("seeded", func(t *testing.T) {
		conform(t, func() *sim.Network { seed++; return sim.NewSeeded(seed) }, drivertest.Subject{Overshoot: sim.Overshoot})
	})
}
