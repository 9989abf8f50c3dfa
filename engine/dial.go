package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/whorl-engine/whorl/internal/driver/local"
	"github.com/whorl-engine/whorl/internal/sock"
)

// DialConfig describes an outgoing connection. The zero value works, as does a nil pointer.
type DialConfig struct {
	Socket SocketOptions
	Limits Limits
	// Timeout bounds resolving and connecting together. The default is the system's own.
	Timeout time.Duration
	// LocalAddr is the address to connect from, as in [net.Dialer].
	LocalAddr net.Addr
}

// Dial is [Loop.Dial] on the next loop.
func (g *Group) Dial(ctx context.Context, network, address string, init Init, config *DialConfig) *Future[*Channel] {
	return g.loopForChannel().Dial(ctx, network, address, init, config)
}

// Dial connects, and calls init on l to build the pipeline. It never blocks, so a handler can dial
// on its own loop. The future succeeds once the handlers have seen OnOpen; if the dial fails, init
// is never called. Cancelling the future, or ctx, stops a dial and has no effect on a connection.
//
// Networks and addresses are those of [Group.Listen]. A name is resolved off the loop, and its
// addresses are tried as [net.Dialer] tries them. Errors are a *[net.OpError].
func (l *Loop) Dial(ctx context.Context, network, address string, init Init, config *DialConfig) *Future[*Channel] {
	d := l.newDial(ctx, network, address, init, config)
	if d.options == nil {
		return &d.result
	}
	to, literal := literalAddress(network, address)
	switch {
	case network == local.Network && d.localAddr != nil:
		d.connected(sock.Socket{}, errors.New("a local connection cannot choose its LocalAddr"))
	case network == local.Network:
		d.connected(local.Dial(address))
	case l.group.config.rig.World != nil:
		d.connected(l.group.config.rig.World.Dial(network, address, d.options))
	case literal && d.localAddr == nil && l.group.info.Backend != Blocking:
		d.connected(startConnect(to, d.options))
	case network == "tcp", network == "tcp4", network == "tcp6", network == "unix",
		network == "udp", network == "udp4", network == "udp6":
		go d.useNet(ctx)
	default:
		d.connected(sock.Socket{}, net.UnknownNetworkError(network))
	}
	return &d.result
}

// literalAddress recognises a TCP address that needs none of package net's rules.
func literalAddress(network, address string) (netip.AddrPort, bool) {
	to, err := netip.ParseAddrPort(address)
	ip := to.Addr()
	return to, err == nil && !ip.IsUnspecified() && !ip.Is4In6() && ip.Zone() == "" &&
		(network == "tcp" || network == "tcp4" && ip.Is4() || network == "tcp6" && ip.Is6())
}

// Adopt is [Loop.Adopt] on the next loop.
func (g *Group) Adopt(conn net.Conn, init Init, config *DialConfig) *Future[*Channel] {
	return g.loopForChannel().Adopt(conn, init, config)
}

// Adopt makes a channel of an open connection, which l now owns and closes, even if this fails.
// Unless the backend is [Blocking] it must be a *[net.TCPConn], a *[net.UDPConn] or a stream
// *[net.UnixConn]. Like a dialled channel, it reads on when it is not writable; a server calls
// [Context.SetPauseOnBacklog].
func (l *Loop) Adopt(conn net.Conn, init Init, config *DialConfig) *Future[*Channel] {
	var remote dialAddr
	if addr := conn.RemoteAddr(); addr != nil {
		remote = dialAddr{addr.Network(), addr.String()}
	}
	d := l.newDial(context.Background(), remote.network, remote.address, init, config)
	if d.options == nil {
		_ = conn.Close()
		return &d.result
	}
	var err error
	switch conn.(type) {
	case *net.TCPConn, *net.UDPConn:
	case *net.UnixConn:
		err = needsStream(conn.LocalAddr())
	default:
		err = l.group.needsBlocking(conn)
	}
	if err == nil {
		err = d.options.Apply(conn)
	}
	if err != nil {
		_ = conn.Close()
	}
	d.connected(sock.FromConn(conn), err)
	return &d.result
}

// needsStream refuses the kinds of Unix socket that keep message boundaries.
func needsStream(addr net.Addr) error {
	if network := addr.Network(); network != "unix" {
		return net.UnknownNetworkError(network)
	}
	return nil
}

// A dial is a channel that somebody waits for. It is a member of its group.
//
// Whoever gives it up, be it a timer, a context or Cancel, first fails the future and then calls
// interrupt. The loop commits the future before it builds the pipeline, so exactly one of them wins.
type dial struct {
	result    Future[*Channel]
	loop      *Loop
	settings  *settings     // apart, so that the channel does not keep the dial
	options   *sock.Options // nil if the dial has failed before it began
	localAddr net.Addr
	remote    dialAddr

	deadline time.Time // from the timeout
	timer    *Timer
	unwatch  func() bool // the caller's context

	// The loop's own.
	pending     *Channel // while it connects
	interrupted bool
}

type dialAddr struct{ network, address string }

func (a dialAddr) Network() string { return a.network }
func (a dialAddr) String() string  { return a.address }

func (l *Loop) newDial(ctx context.Context, network, address string, init Init, config *DialConfig) *dial {
	c := cmp.Or(config, &DialConfig{})
	d := &dial{loop: l, settings: &settings{init: init}, localAddr: c.LocalAddr, remote: dialAddr{network, address}}
	d.result.home = l
	options, err := c.Socket.checked()
	if c.Timeout < 0 {
		err = fmt.Errorf("whorl: Timeout is negative: %v", c.Timeout)
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		d.settings.limits, err = c.Limits.over(l.group.config.Limits)
	}
	if err == nil && !l.group.join() {
		err = ErrShutdown
	}
	if err != nil {
		d.result.settle(nil, d.describe(err))
		return d
	}
	d.options, d.result.cancel = options, d.interrupt
	if ctx.Done() != nil {
		d.unwatch = context.AfterFunc(ctx, func() { d.giveUp(ctx.Err()) })
	}
	if c.Timeout > 0 {
		d.deadline = time.Now().Add(c.Timeout)
		d.timer = l.Schedule(c.Timeout, func() { d.giveUp(context.DeadlineExceeded) })
	}
	return d
}

// useNet resolves and connects with package net, on a goroutine of its own. It passes the deadline
// on, since that is what net divides among a name's addresses.
func (d *dial) useNet(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !d.deadline.IsZero() {
		var release func()
		ctx, release = context.WithDeadline(ctx, d.deadline)
		defer release()
	}
	if !d.result.cancelWith(func() { cancel(); d.interrupt() }) {
		cancel()
	}
	defer context.AfterFunc(d.loop.group.life, func() { d.giveUp(ErrShutdown) })()
	s, err := sock.Dial(ctx, d.remote.network, d.remote.address, d.localAddr, d.options)
	if errors.Is(err, os.ErrDeadlineExceeded) { // net reports the one deadline in two ways
		err = context.DeadlineExceeded
	}
	d.connected(s, err)
}

func (d *dial) describe(err error) error {
	if _, ok := err.(*net.OpError); ok { //nolint:errorlint // only the outermost matters
		return err
	}
	return &net.OpError{Op: "dial", Net: d.remote.network, Addr: d.remote, Err: err}
}

func (d *dial) giveUp(err error) { d.result.abandon(d.describe(err)) }

func (d *dial) interrupt() { d.loop.post(d) }

// run is the loop's part of interrupt.
func (d *dial) run(*Loop) {
	d.interrupted = true
	d.waitFor(d.pending)
}

// waitFor notes the channel that is connecting, which may be nil, and aborts it if it is too late.
func (d *dial) waitFor(ch *Channel) {
	switch d.pending = ch; {
	case ch == nil || !ch.is(connecting):
	case d.interrupted:
		ch.abort(context.Canceled)
	case d.loop.group.draining.Load():
		ch.abort(ErrShutdown)
	}
}

// connected takes a socket that is connected or on its way there.
func (d *dial) connected(s sock.Socket, err error) {
	if err == nil {
		err = d.loop.prepare(&s)
	}
	if err != nil {
		d.end(nil, err)
		d.loop.group.leave()
		return
	}
	(&arrival{socket: s, dial: d, channel: d.loop.newChannel(&s, d.settings)}).deliver()
}

func (d *dial) end(ch *Channel, err error) {
	if d.unwatch != nil {
		d.unwatch()
	}
	if d.timer != nil {
		d.timer.Stop()
	}
	if err != nil {
		d.result.settle(nil, d.describe(err))
		return
	}
	d.result.settleOn(d.loop, ch, nil)
}
