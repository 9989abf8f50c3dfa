package sock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
)

// Sharing says how a socket shares its port with others.
type Sharing struct {
	ReusePort bool
	CPU       int // prefer this socket for packets that arrive on CPU; negative for no preference
}

// Listen opens a stream listener, with an address spelled as for package net. Closing it never
// removes a socket file.
func Listen(network, address string, o *Options, share Sharing) (Socket, error) {
	config := o.listenConfig(share)
	config.SetMultipathTCP(false) // on by default for listeners, and it supports fewer options
	listen := func(network string) (net.Listener, error) {
		return config.Listen(context.Background(), network, address)
	}
	l, err := listenOnFamilies(config, network, address, listen)
	if errors.Is(err, syscall.EADDRINUSE) && network == "unix" && removeIfStale(address) {
		l, err = listen(network)
	}
	if err != nil {
		return Socket{}, err
	}
	if unix, ok := l.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false)
		return FromListener(l, o), nil // its connections inherit nothing
	}
	return FromListener(l, o.remaining()), nil
}

// ListenDatagrams opens a UDP socket, with an address spelled as for package net. If that is a
// multicast group's, package net binds every address and shares the port, and the socket joins.
func ListenDatagrams(network, address string, o *Options, share Sharing) (Socket, error) {
	config := o.listenConfig(share)
	c, err := listenOnFamilies(config, network, address, func(network string) (net.PacketConn, error) {
		return config.ListenPacket(context.Background(), network, address)
	})
	if err != nil {
		return Socket{}, err
	}
	if group, _ := netip.ParseAddrPort(address); group.Addr().IsMulticast() {
		err = Control(c, func(fd uintptr) error { return SetMembership(fd, group.Addr(), o.Multicast.Interface, true) })
	}
	if err != nil {
		_ = c.Close()
		return Socket{}, &net.OpError{Op: "join", Net: network, Addr: c.LocalAddr(), Err: err}
	}
	return o.finish(c.(net.Conn))
}

// Dial connects as package net does, and blocks until it has. On Linux, an attempt that is given up
// after the peer has accepted it is reset, or the peer would take it for a whole, empty stream.
func Dial(ctx context.Context, network, address string, local net.Addr, o *Options) (Socket, error) {
	var resets atomic.Bool // attempts may run side by side
	prepare := func(network, address string, raw syscall.RawConn) error {
		if err := o.beforeBind(Sharing{})(network, address, raw); err != nil || !strings.HasPrefix(network, "tcp") {
			return err
		}
		return raw.Control(func(fd uintptr) { resets.Store(resetOnClose(fd)) })
	}
	dialer := net.Dialer{LocalAddr: local, KeepAlive: -1, Control: prepare}
	c, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return Socket{}, err
	}
	if tcp, ok := c.(*net.TCPConn); ok && resets.Load() {
		_ = tcp.SetLinger(-1) // it is open, and has taken the option before
	}
	return o.finish(c)
}

// finish applies the options that could not be set before connecting.
func (o *Options) finish(c net.Conn) (Socket, error) {
	if rest := o.remaining(); rest != nil {
		if err := rest.Apply(c); err != nil {
			_ = c.Close()
			return Socket{}, err
		}
	}
	return FromConn(c), nil
}

func (o *Options) listenConfig(share Sharing) *net.ListenConfig {
	return &net.ListenConfig{KeepAlive: -1, Control: o.beforeBind(share)}
}

func (o *Options) beforeBind(share Sharing) func(network, address string, raw syscall.RawConn) error {
	return func(network, address string, raw syscall.RawConn) error {
		return controlRaw(raw, func(fd uintptr) error {
			if strings.HasPrefix(network, "udp") {
				if err := o.setForDatagrams(int(fd), address); err != nil {
					return err
				}
			}
			return o.prepare(fd, strings.HasPrefix(network, "tcp"), share)
		})
	}
}

// prepare sets up a new socket. The user's hook goes last, so that it has the final word.
func (o *Options) prepare(fd uintptr, tcp bool, share Sharing) error {
	if err := o.setBeforeBind(int(fd), tcp, share); err != nil || o.Control == nil {
		return err
	}
	if err := o.Control(fd); err != nil {
		return fmt.Errorf("socket control hook: %w", err)
	}
	return nil
}

// removeIfStale removes a socket file that nobody listens on, and nothing else.
func removeIfStale(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	c, err := net.Dial("unix", path)
	if err == nil {
		_ = c.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED) && os.Remove(path) == nil
}
