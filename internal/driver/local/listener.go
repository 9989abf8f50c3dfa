package local

import (
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

// Network is the name of this transport.
const Network = "local"

const (
	// backlog is how many connections may wait to be accepted.
	backlog = 4096
	// acceptsPerTurn keeps a flood of connections from starving the established ones.
	acceptsPerTurn = 64
)

// An Addr is the name of a local socket.
type Addr string

// Network returns [Network].
func (Addr) Network() string { return Network }

func (a Addr) String() string { return string(a) }

var (
	listeners sync.Map // from Addr to *listener
	lastName  atomic.Uint64
)

func freshName() Addr { return Addr("#" + strconv.FormatUint(lastName.Add(1), 10)) }

type listener struct {
	attachment
	name    Addr
	accepts int // since it last gave way; loop only

	mu      sync.Mutex
	waiting fifo.Queue[sock.Socket]
	closed  bool
}

// Listen claims a name, or a unique one if name is empty. It fails with EADDRINUSE if the name is
// taken. It is safe from any goroutine.
func Listen(name string) (sock.Socket, error) {
	for {
		l := &listener{name: Addr(name)}
		if name == "" {
			l.name = freshName()
		}
		if _, taken := listeners.LoadOrStore(l.name, l); !taken {
			return sock.Socket{Handle: l, Kind: sock.Listener, Address: address(l.name, nil)}, nil
		}
		if name != "" {
			return sock.Socket{}, &net.OpError{Op: "listen", Net: Network, Addr: l.name, Err: syscall.EADDRINUSE}
		}
	}
}

// Dial connects to a listener at once. It fails with ECONNREFUSED if there is none, or if its backlog
// is full. It is safe from any goroutine.
func Dial(name string) (sock.Socket, error) {
	to := Addr(name)
	if l, ok := listeners.Load(to); ok {
		client, server := newConnection()
		from := freshName()
		if l.(*listener).admit(sock.Socket{Handle: server, Address: address(to, from)}) {
			return sock.Socket{Handle: client, Address: address(from, to)}, nil
		}
	}
	return sock.Socket{}, &net.OpError{Op: "dial", Net: Network, Addr: to, Err: syscall.ECONNREFUSED}
}

func address(local, remote net.Addr) sock.Address {
	return sock.Address{Names: &sock.Names{Local: local, Remote: remote}}
}

func (l *listener) admit(s sock.Socket) bool {
	l.mu.Lock()
	admitted := !l.closed && l.waiting.Len() < backlog
	if admitted {
		l.waiting.Push(s)
	}
	l.mu.Unlock()
	if admitted {
		schedule(l)
	}
	return admitted
}

// take returns the oldest waiting connection, and how many there were.
func (l *listener) take() (s sock.Socket, waiting int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiting = l.waiting.Len(); waiting > 0 {
		s = l.waiting.Pop()
	}
	return s, waiting
}

func (l *listener) serve(d *localDriver) {
	if !l.wanted {
		return
	}
	var waiting int
	if d.accepted, waiting = l.take(); waiting > 0 {
		d.events.Push(driver.Event{ID: l.id, Kind: driver.Accepted, Socket: &d.accepted})
	}
	if waiting > 1 {
		schedule(l)
		if l.accepts++; l.accepts%acceptsPerTurn != 0 {
			d.due++
		}
	}
}

func (l *listener) close(bool) {
	listeners.CompareAndDelete(l.name, l)
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	for s, waiting := l.take(); waiting > 0; s, waiting = l.take() {
		s.Handle.(*stream).close(true)
	}
}

// Close closes a listener that no driver has taken.
func (l *listener) Close() error {
	l.close(false)
	return nil
}
