// Package drivertest holds every driver to the contract of [driver.Driver].
//
// Each scenario plays the engine for one driver, which usually serves both ends of a connection.
// Whatever the scenario is about, the order of events is checked, and afterwards descriptors,
// goroutines and, with the build tag whorldebug, buffers must be back at their starting counts.
package drivertest

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A Subject is a driver to test, and what it can do. Transfers are tested if it is a
// [driver.Transferrer].
type Subject struct {
	// New is called on a locked thread.
	New        func() (driver.Driver, error)
	Transports []Transport
	// Overshoot is how many bytes may arrive on a stream after a pause.
	Overshoot int

	Connects    bool // it takes sockets that are still connecting
	SendsAtOnce bool // Next answers an urgent Send without a Poll
}

// A Transport makes stream sockets.
type Transport struct {
	// Network is that of its addresses.
	Network string
	// Simulated says that the kernel has no part in it, whatever its addresses look like.
	Simulated bool
	// Listen picks an address that is free.
	Listen func(t *testing.T, o *sock.Options) (sock.Socket, error)
	Dial   func(address string, o *sock.Options) (sock.Socket, error)
}

// The kernel's transports.
var (
	TCP  = kernelTransport("tcp", func(*testing.T) string { return "127.0.0.1:0" })
	Unix = kernelTransport("unix", func(t *testing.T) string {
		dir, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket's address
		require.NoError(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		return filepath.Join(dir, "s")
	})
)

func kernelTransport(network string, address func(*testing.T) string) Transport {
	return Transport{
		Network: network,
		Listen: func(t *testing.T, o *sock.Options) (sock.Socket, error) {
			return sock.Listen(network, address(t), o, sock.Sharing{})
		},
		Dial: func(address string, o *sock.Options) (sock.Socket, error) {
			return sock.Dial(context.Background(), network, address, nil, o)
		},
	}
}

func (t Transport) inKernel() bool {
	return !t.Simulated && (t.Network == "tcp" || t.Network == "unix")
}

// A scenario is named after its function.
type scenario func(*rig)

// Run tests the subject.
func Run(t *testing.T, s Subject) {
	s.run(t, Transport{}, loopScenarios)
	if s.Transports[0].inKernel() {
		s.run(t, Transport{}, datagramScenarios)
	}
	for _, transport := range s.Transports {
		t.Run(transport.Network, func(t *testing.T) {
			for _, group := range [][]scenario{streamScenarios, endingScenarios, listenerScenarios, s.systemScenarios(transport)} {
				s.run(t, transport, group)
			}
		})
	}
}

func (s Subject) run(t *testing.T, transport Transport, scenarios []scenario) {
	for _, play := range scenarios {
		name := runtime.FuncForPC(reflect.ValueOf(play).Pointer()).Name()
		t.Run(name[strings.LastIndexByte(name, '.')+1:], func(t *testing.T) { play(newRig(t, s, transport)) })
	}
}

func (r *rig) listen() (*end, string) {
	l, err := r.transport.Listen(r.T, &r.options)
	require.NoError(r, err)
	return r.attach(l), l.Names.Local.String()
}

func (r *rig) dial(address string) sock.Socket {
	s, err := r.transport.Dial(address, &r.options)
	require.NoError(r, err)
	return s
}

// sockets returns the two ends of a new connection, which are not attached.
func (r *rig) sockets() (dialled, accepted sock.Socket) {
	if r.listener == nil {
		r.listener, r.address = r.listen()
		r.listener.receive(driver.On)
	}
	dialled = r.dial(r.address)
	return dialled, r.listener.nextAccepted()
}

// pair returns the two ends of a new connection, with receiving off.
func (r *rig) pair() (dialled, accepted *end) {
	a, b := r.sockets()
	return r.attach(a), r.attach(b)
}

// withPeer returns a kernel connection whose other end is left to package net.
func (r *rig) withPeer() (*end, net.Conn) {
	dialled, accepted := r.sockets()
	r.Cleanup(dialled.Close)
	peer := dialled.Handle.(net.Conn)
	require.NoError(r, peer.SetDeadline(r.deadline))
	return r.attach(accepted), peer
}
