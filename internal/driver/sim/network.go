// Package sim is a network in memory, with a clock of its own, and the driver for its sockets.
//
// A [Network] from [New] is plain: everything happens at once and whole, its loops run by themselves,
// and a [Peer] plays the other end of a stream. One from [NewSeeded] takes every liberty that the seam
// allows, as a seed decides, and nothing moves but by [Network.Step].
//
// The methods of [driver.Driver] are the loop's, and panic if the engine breaks that contract. All
// others are safe from any goroutine.
package sim

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/internal/sock"
)

// The hosts' addresses are from the range that RFC 5737 keeps out of use.
var (
	serverIP = netip.AddrFrom4([4]byte{192, 0, 2, 1})
	clientIP = netip.AddrFrom4([4]byte{192, 0, 2, 2})
)

const firstFreePort = 50000

// A Network has TCP and UDP sockets, which it tells apart by their ports alone.
type Network struct {
	now     atomic.Int64
	workers workers

	mu       sync.Mutex
	parked   sync.Cond // a loop has gone to sleep or stopped
	dice     *dice
	lockstep bool
	drivers  []*Driver
	streams  []*stream // that are open, or still have something to deliver
	bound    map[endpoint]socket
	lastPort uint16

	networkSpeed, workerSpeed int           // against those of the drivers
	tick                      time.Duration // the most that a step takes
	lag                       time.Duration // what is left for delays
	untilReset                int           // in steps; 0 if there are no disruptions
	disrupted                 bool
}

type endpoint struct {
	udp  bool
	port uint16
}

// New returns a plain network.
func New() *Network {
	n := &Network{bound: map[endpoint]socket{}, lastPort: firstFreePort - 1}
	n.parked.L = &n.mu
	return n
}

// NewSeeded returns a network whose every choice follows from seed.
func NewSeeded(seed uint64) *Network {
	n, d := New(), newDice(seed)
	n.dice, n.lockstep, n.lag = d, true, mostLag
	n.networkSpeed, n.workerSpeed, n.tick = d.speed(), d.speed(), time.Duration(d.scale(50))*time.Microsecond
	return n
}

func (n *Network) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

// Now returns the time that has passed on the network's clock.
func (n *Network) Now() time.Duration { return time.Duration(n.now.Load()) }

// OpenStreams returns how many ends of connections have yet to be closed.
func (n *Network) OpenStreams() (open int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.streams {
		if !s.closed {
			open++
		}
	}
	return open
}

// Listen opens a listener, or a datagram socket. It is [sock.Listen] for this network.
func (n *Network) Listen(network, address string, o *sock.Options, _ sock.Sharing) (sock.Socket, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	at, err := parseEndpoint(network, address)
	if err == nil && n.bound[at] != nil {
		err = syscall.EADDRINUSE
	}
	if err != nil {
		return sock.Socket{}, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	if at.port == 0 {
		at = n.freeEndpoint(at.udp)
	}
	if at.udp {
		return n.newDatagrams(at, nil), nil
	}
	l := &listener{attachment: attachment{net: n}, at: at, options: *o}
	n.bound[at] = l
	return sock.Socket{Handle: l, Kind: sock.Listener, Address: names(at.on(serverIP), nil)}, nil
}

// Dial returns a connected socket, or the refusal.
func (n *Network) Dial(network, address string, o *sock.Options) (sock.Socket, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dial(network, address, o, false)
}

// Connect is [Network.Dial], except that the socket may still be connecting.
func (n *Network) Connect(network, address string, o *sock.Options) (sock.Socket, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dial(network, address, o, n.dice.oneIn(2))
}

func (n *Network) dial(network, address string, o *sock.Options, slowly bool) (sock.Socket, error) {
	to, err := parseEndpoint(network, address)
	l, _ := n.bound[to].(*listener)
	switch {
	case err != nil:
		return sock.Socket{}, err
	case n.disrupts():
		return sock.Socket{}, syscall.EMFILE
	case to.udp:
		return n.newDatagrams(n.freeEndpoint(true), &to), nil
	case l == nil && !slowly:
		return sock.Socket{}, syscall.ECONNREFUSED
	}
	client, server := n.newConnection()
	client.size(o)
	here, there := n.freeEndpoint(false).on(clientIP), to.on(serverIP)
	if l == nil {
		server.closed, server.severed = true, true
		client.sever(syscall.ECONNREFUSED)
	} else {
		server.size(&l.options)
		l.waiting.Push(sock.Socket{Handle: server, Address: names(there, here)})
	}
	client.connecting = slowly
	return sock.Socket{Handle: client, Connecting: slowly, Address: names(here, there)}, nil
}

func parseEndpoint(network, address string) (endpoint, error) {
	family := strings.TrimRight(network, "46")
	if family != "tcp" && family != "udp" {
		return endpoint{}, net.UnknownNetworkError(network)
	}
	_, digits, err := net.SplitHostPort(address)
	if err != nil {
		return endpoint{}, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	return endpoint{family == "udp", uint16(port)}, err
}

func (n *Network) freeEndpoint(udp bool) endpoint {
	for {
		n.lastPort = max(n.lastPort+1, firstFreePort)
		if at := (endpoint{udp, n.lastPort}); n.bound[at] == nil {
			return at
		}
	}
}

func (e endpoint) on(host netip.Addr) net.Addr {
	if e.udp {
		return net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, e.port))
	}
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(host, e.port))
}

func names(local, remote net.Addr) sock.Address {
	return sock.Address{Names: &sock.Names{Local: local, Remote: remote}}
}
