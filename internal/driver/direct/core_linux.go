package direct

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A Core implements the parts of [driver.Driver] that do not depend on how readiness is learnt.
// The zero value is ready.
type Core struct {
	Conns driver.Table[Conn]

	events  fifo.Queue[driver.Event]
	current driver.Event
	ready   fifo.Queue[driver.ID] // sockets that have something to do
	due     int                   // how many of them belong to this turn
	accepts int                   // in this turn

	scratch   *bufpool.Held // what the last read went into
	vector    []unix.Iovec
	accepted  sock.Socket
	acceptors map[driver.ID]*sock.Acceptor
	pipes     pipePool
	udp       datagrams
}

// A Conn is the state of one socket.
type Conn struct {
	// Payload is that of the send in flight.
	Payload *driver.Payload

	FD    int32
	Flags Flags
	errno uint16 // why the stream has failed
	Kind  sock.Kind
	Mode  driver.Mode
	// SmallReads counts the reads since the last one that brought bulk data, up to 255.
	SmallReads uint8
	readShift  uint8 // how often the smallest read size is doubled for this connection
}

// Flags are the conditions of a [Conn].
type Flags uint32

// The flags that a driver may look at. It sets Delegated, and those from Spare up are its own.
const (
	Connecting Flags = 1 << iota
	InputEnded       // EOF has been reported
	Finished         // Failed has been reported, or Close called: nothing more is tried
	Blocked          // Payload waits for room
	Delegated        // the driver is receiving by other means

	readable
	writable
	scheduled   // in the ready queue
	untilEAGAIN // a short read does not show that the socket is empty
	unixSocket
	outputEnded

	Spare
)

// Add takes over s. With drain, reads go on until EAGAIN, for a source of edges that does not say
// when something could cut a read short.
func (c *Core) Add(s sock.Socket, drain bool) (driver.ID, *Conn, error) {
	if err := s.Detach(); err != nil {
		return driver.ID{}, nil, err
	}
	id, conn := c.Conns.Add()
	conn.FD, conn.Kind, conn.SmallReads = int32(s.FD), s.Kind, 255
	if s.Connecting {
		conn.Flags |= Connecting
	}
	if s.Unix {
		conn.Flags |= unixSocket
	}
	if drain || s.Unix { // a Unix socket stops a read wherever descriptors were passed
		conn.Flags |= untilEAGAIN
	}
	if s.Kind == sock.Listener {
		if c.acceptors == nil {
			c.acceptors = map[driver.ID]*sock.Acceptor{}
		}
		c.acceptors[id] = sock.NewAcceptor(s)
	}
	if s.Kind == sock.Datagram {
		c.udp.add(id, s.FD)
	}
	return id, conn, nil
}

// Edge notes the poll(2) events that have arisen on a socket.
func (c *Core) Edge(id driver.ID, conn *Conn, events uint32) {
	if events&(unix.POLLIN|unix.POLLERR|unix.POLLHUP|unix.POLLRDHUP) != 0 {
		conn.Flags |= readable
	}
	if events&(unix.POLLPRI|unix.POLLHUP|unix.POLLRDHUP) != 0 {
		conn.Flags |= untilEAGAIN // urgent data and EOF each end a read, and bring no further edge
	}
	if events&(unix.POLLOUT|unix.POLLERR|unix.POLLHUP) != 0 {
		conn.Flags |= writable
	}
	if events&unix.POLLERR != 0 && conn.Kind == sock.Stream && conn.Flags&Finished == 0 {
		if errno, _ := unix.GetsockoptInt(int(conn.FD), unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			c.Fail(id, conn, unix.Errno(errno))
		}
	}
	c.Schedule(id, conn)
}

// Fail notes that a stream is broken. That is reported once its remaining input has been.
func (c *Core) Fail(id driver.ID, conn *Conn, errno unix.Errno) {
	if conn.errno == 0 {
		conn.errno = uint16(errno)
	}
	conn.Flags = conn.Flags&^Blocked | readable | untilEAGAIN
	c.Schedule(id, conn)
}

// Broken reports whether the stream has failed, even if that has not been reported yet.
func (conn *Conn) Broken() bool { return conn.errno != 0 }

// Wanted reports whether input is asked for and may still come.
func (conn *Conn) Wanted() bool {
	return conn.Mode != driver.Off && conn.Flags&(Connecting|InputEnded|Finished) == 0
}

func (conn *Conn) canRead() bool {
	return conn.Wanted() && conn.Flags&(readable|Delegated) == readable
}

func (conn *Conn) canWrite() bool {
	return conn.Flags&writable != 0 && conn.Flags&(Blocked|Connecting) != 0
}

// Schedule gives the socket a turn if it has something to do.
func (c *Core) Schedule(id driver.ID, conn *Conn) {
	if conn.Flags&(scheduled|Finished) == 0 && (conn.canRead() || conn.canWrite() || conn.Broken() && !conn.Wanted()) {
		conn.Flags |= scheduled
		c.ready.Push(id)
	}
}

// Busy reports whether there is work that needs no new edge.
func (c *Core) Busy() bool { return c.events.Len() > 0 || c.ready.Len() > 0 }

// BeginTurn admits the sockets that are ready now. Each is served once, so none starves another.
func (c *Core) BeginTurn() {
	c.due, c.accepts = c.ready.Len(), 0
	c.udp.beginTurn()
}

// Emit queues an event that carries no buffer.
func (c *Core) Emit(e driver.Event) { c.events.Push(e) }

// NextQueued returns the next event that needs no system call, or nil.
func (c *Core) NextQueued() *driver.Event {
	if c.events.Len() == 0 {
		return nil
	}
	if c.current = c.events.Pop(); c.current.Kind == driver.Closed {
		c.Conns.Remove(c.current.ID)
	}
	return &c.current
}

// Next implements [driver.Driver]. A socket is read only now, so that the engine sees its bytes
// while they are in the cache, and one buffer serves them all.
func (c *Core) Next() *driver.Event {
	for {
		if e := c.NextQueued(); e != nil {
			return e
		}
		if c.udp.waiting() {
			if e := c.nextDatagram(); e != nil {
				return e
			}
		}
		if c.due == 0 {
			c.udp.rest()
			c.dropScratch()
			return nil
		}
		c.due--
		id := c.ready.Pop()
		conn := c.Conns.Get(id)
		if conn == nil || conn.Flags&Finished != 0 {
			continue
		}
		conn.Flags &^= scheduled
		e := c.serve(id, conn)
		c.Schedule(id, conn)
		if e != nil {
			return e
		}
	}
}

func (c *Core) serve(id driver.ID, conn *Conn) *driver.Event {
	switch {
	case conn.Broken() && !conn.Wanted():
		c.EndInput(id, conn)
	case conn.canWrite() && conn.Flags&Connecting != 0:
		conn.Flags &^= Connecting
		c.Emit(driver.Event{ID: id, Kind: driver.Connected})
	case conn.canWrite():
		c.SendNow(id, conn, conn.Payload)
	}
	switch {
	case !conn.canRead():
		return nil
	case conn.Kind == sock.Listener:
		return c.accept(id, conn)
	case conn.Kind == sock.Datagram:
		return c.readDatagrams(id, conn)
	default:
		return c.read(id, conn)
	}
}

// EndInput reports that a stream has no more input: EOF, or its failure if it is broken. The two
// look alike to a read once some other call has collected the error.
func (c *Core) EndInput(id driver.ID, conn *Conn) {
	if !conn.Broken() {
		conn.Flags |= InputEnded
		c.Emit(driver.Event{ID: id, Kind: driver.EOF})
		return
	}
	conn.Flags |= Finished
	var err error = unix.Errno(conn.errno)
	if conn.Flags&Connecting != 0 {
		err = os.NewSyscallError("connect", err)
	}
	c.Emit(driver.Event{ID: id, Kind: driver.Failed, Err: err})
}

// SetMode implements the Receive of [driver.Driver].
func (c *Core) SetMode(id driver.ID, conn *Conn, mode driver.Mode) {
	if conn.Mode = mode; conn.Kind == sock.Listener {
		conn.Flags |= readable // accepting may have stopped short of EAGAIN
	}
	c.Schedule(id, conn)
}

// CloseWrite implements [driver.Driver].
func (c *Core) CloseWrite(id driver.ID) {
	conn := c.Conns.Get(id)
	conn.Flags |= outputEnded
	_ = unix.Shutdown(int(conn.FD), unix.SHUT_WR) // fails only after a reset, which is reported anyway
}

// Unacknowledged implements [driver.Driver].
func (c *Core) Unacknowledged(id driver.ID) int {
	conn := c.Conns.Get(id)
	if conn.Flags&unixSocket != 0 || conn.Kind != sock.Stream {
		return 0 // what was sent is with the peer already
	}
	n := sock.Unacknowledged(uintptr(conn.FD))
	if conn.Flags&outputEnded != 0 {
		return max(n-1, 0)
	}
	return n
}

// Control implements [driver.Driver].
func (c *Core) Control(id driver.ID, f func(fd uintptr) error) error {
	return f(uintptr(c.Conns.Get(id).FD))
}

// CanTransfer implements [driver.Transferrer].
func (*Core) CanTransfer() {}

// Finish stops all work on a socket that is about to be closed.
func (conn *Conn) Finish(reset bool) {
	conn.Flags |= Finished
	if reset && conn.Kind == sock.Stream {
		_ = unix.SetsockoptLinger(int(conn.FD), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
}

// Discard closes a finished socket that the kernel has no more requests for, and reports it.
func (c *Core) Discard(id driver.ID, conn *Conn) {
	c.closeFD(id, conn)
	c.Emit(driver.Event{ID: id, Kind: driver.Closed})
}

// Abandon undoes an Add.
func (c *Core) Abandon(id driver.ID, conn *Conn) {
	c.closeFD(id, conn)
	c.Conns.Remove(id)
}

func (c *Core) closeFD(id driver.ID, conn *Conn) {
	_ = unix.Close(int(conn.FD))
	conn.FD = -1
	if conn.Kind == sock.Listener {
		delete(c.acceptors, id)
	}
	c.udp.remove(id)
}

// Shutdown releases what the core keeps between turns.
func (c *Core) Shutdown() {
	c.dropScratch()
	c.pipes.close()
	c.udp.release()
}
