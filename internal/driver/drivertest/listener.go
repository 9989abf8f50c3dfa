package drivertest

import (
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

var listenerScenarios = []scenario{acceptedSocketsKnowTheirNames, burstIsAccepted, pausedListener, closedListener}

func acceptedSocketsKnowTheirNames(r *rig) {
	dialled, accepted := r.sockets()
	defer dialled.Close()
	defer accepted.Close()
	require.Equal(r, sock.Stream, accepted.Kind)
	require.Equal(r, dialled.Unix, accepted.Unix)
	require.Equal(r, r.address, accepted.Names.Local.String())
	require.Equal(r, dialled.Names.Local.String(), accepted.Remote().String())
	require.Equal(r, r.transport.Network, accepted.Remote().Network())
}

func burstIsAccepted(r *rig) {
	const burst = 100 // more than a turn takes, and less than the smallest usual backlog
	l, address := r.listen()
	for range burst {
		r.attach(r.dial(address))
	}
	r.settle()
	l.receive(driver.On)
	r.until("all are accepted", func() bool { return len(l.accepted) == burst })
}

func pausedListener(r *rig) {
	l, address := r.listen()
	l.receive(driver.On)
	r.settle()
	l.receive(driver.Off)
	for range 5 {
		r.attach(r.dial(address))
	}
	r.settle()
	require.LessOrEqual(r, len(l.accepted), 1)
	l.receive(driver.On)
	r.until("all are accepted", func() bool { return len(l.accepted) == 5 })
}

func closedListener(r *rig) {
	l, address := r.listen()
	waiting := r.attach(r.dial(address))
	r.turn(0)
	l.wantClosed(false)
	_, err := r.transport.Dial(address, &r.options)
	require.ErrorIs(r, err, syscall.ECONNREFUSED)
	waiting.wantReset()
}
