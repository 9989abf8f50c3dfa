// Package driver is the seam between the engine, which has all the connection logic, and the ways
// of moving bytes. It is shaped like completions: the engine asks, and events answer.
//
// A driver never calls the engine. Conditions that pass by themselves, such as EAGAIN, EINTR or a
// full ring, stay inside it.
package driver

import (
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/sock"
)

// Forever is the timeout of a Poll that waits for an event or a Wake.
const Forever time.Duration = -1

// A Driver serves the sockets of one loop. Only Wake is safe off that loop. An ID may be used from
// Attach until Close is called with it.
type Driver interface {
	// Attach takes over a socket, and closes it if it fails. Receiving is off.
	Attach(s sock.Socket) (ID, error)

	// Receive is a standing request for input: data, datagrams or connections. A bounded amount may
	// still arrive after it is turned off. A reset is reported in every mode.
	Receive(id ID, mode Mode)

	// Send starts sending p, which is not empty and is the driver's until a Sent or Closed event.
	// Only then may the next Send come. If the stream fails, Failed may come in place of Sent.
	Send(id ID, p *Payload)

	// CloseWrite ends a stream's output. No Send is in flight, and none follows.
	CloseWrite(id ID)

	// Unacknowledged returns how many sent bytes would be lost if the stream were reset now.
	Unacknowledged(id ID) int

	// Control calls f with the socket's descriptor, or returns [sock.ErrNoDescriptor].
	Control(id ID, f func(fd uintptr) error) error

	// Close closes the socket, with a reset if asked and possible, and drops a Send in flight.
	// Events that were on their way may still come; Closed comes once, and last.
	Close(id ID, reset bool)

	// Poll starts what was asked for and gathers events for Next. If there are none it waits for
	// one, for a Wake or for the timeout, and it may return early. An error is fatal.
	Poll(timeout time.Duration) error

	// Next returns the next event, or nil once the last Poll's are used up, which takes bounded
	// time. It also returns, without a Poll, the outcome of requests that finished at once.
	// The event and its buffer are borrowed until the next call.
	Next() *Event

	// Wake makes the current or the next Poll return. It is safe after Shutdown.
	Wake()

	// Shutdown releases the driver, once every socket has been reported Closed.
	Shutdown()
}

// A Mode says whether and how input is wanted.
type Mode uint8

// The modes of receiving.
const (
	Off Mode = iota
	On
	// Splice is On, except that a driver that can may deliver bulk data in a [Pipe].
	Splice
)

// An EventKind says what happened, and which fields of an [Event] tell more.
type EventKind uint8

// The kinds of event.
const (
	// Received has data in Buf. On a datagram socket it is one datagram, which Packet describes.
	Received EventKind = iota
	// Spliced has data in Pipe, which is now the engine's.
	Spliced
	// EOF follows all of a stream's data, once.
	EOF
	// Sent answers a Send: N bytes or datagrams are gone, which may be fewer than asked. For a
	// stream N is positive, unless a file has ended. For datagrams, Err is the fate of the one
	// after those N.
	Sent
	// Accepted has a new connection in Socket, which is now the engine's.
	Accepted
	// Connected says that a socket that was attached while connecting has done so.
	Connected
	// Trouble has, in Err, a failure that a listener or a datagram socket survives. A listener
	// accepts no more until receiving has been turned off and on.
	Trouble
	// Failed has, in Err, the end of a stream. If receiving is on, the data that came before is
	// delivered first. It comes at most once, and the engine answers with Close.
	Failed
	// Closed says that the socket is gone. Only after it can the slot be reused.
	Closed
)

// An Event is something that happened to a socket.
type Event struct {
	ID     ID
	Kind   EventKind
	N      int
	Buf    *bufpool.Buf
	Err    error
	Packet *Packet
	Pipe   *Pipe
	Socket *sock.Socket
}

// A Payload is what one Send carries: Pieces, Datagrams, or Length bytes of a File or a Pipe.
// Only a driver that implements [Transferrer] is given the last two.
type Payload struct {
	Pieces    [][]byte // at most MaxPieces, and none is empty
	Datagrams []Datagram

	File   uintptr // a descriptor
	Offset int64
	Pipe   *Pipe

	// Length is the number of bytes, for everything but Datagrams.
	Length int
	// Urgent asks that the send not wait for the next Poll.
	Urgent bool
	// More says that a file or the end of the stream follows at once, and can share Pieces' last packet.
	More bool
}

// MaxPieces is the kernel's limit on a vectored send.
const MaxPieces = 1024

// A Transferrer is a driver that can send from files and pipes without a copy.
type Transferrer interface{ CanTransfer() }

// A Datagram is a message to send.
type Datagram struct {
	Data []byte
	Packet
}

// A Packet is what comes with a datagram.
type Packet = sock.Packet

// A Pipe holds bytes that were taken from a socket and are still in the kernel.
type Pipe struct {
	ReadFD, WriteFD int
	Len             int // bytes in it; a Send lowers this
	Home            PipeHome
}

// A PipeHome is where a pipe came from. Its methods are safe from any goroutine.
type PipeHome interface {
	// Return takes the pipe back.
	Return(*Pipe)
	// Read empties the pipe into dst, which has room for it all.
	Read(p *Pipe, dst []byte) error
}

// Release gives the pipe up, with whatever is still in it. It is safe from any goroutine.
func (p *Pipe) Release() { p.Home.Return(p) }
