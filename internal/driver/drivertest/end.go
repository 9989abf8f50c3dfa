package drivertest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// An end is an attached socket, and what has happened to it.
type end struct {
	rig  *rig
	id   driver.ID
	kind sock.Kind
	mode driver.Mode

	// These replace what is done with an event by default.
	onData func(*bufpool.Buf)
	onPipe func(*driver.Pipe)
	onSent func(*driver.Event)

	got       []byte
	datagrams []driver.Datagram
	accepted  []sock.Socket
	troubles  []error
	failure   error

	queue   [][]byte
	payload driver.Payload
	sent    int

	everOn, sending, connected, eof, closing, closed bool
}

func (e *end) receive(mode driver.Mode) {
	e.mode, e.everOn = mode, e.everOn || mode != driver.Off
	e.rig.driver.Receive(e.id, mode)
}

// write queues pieces, and sends them as the driver allows.
func (e *end) write(pieces ...[]byte) {
	e.queue = append(e.queue, pieces...)
	if e.sending || e.closing || e.failure != nil || len(e.queue) == 0 {
		return
	}
	p := driver.Payload{Pieces: slices.Clone(e.queue[:min(len(e.queue), driver.MaxPieces)])}
	for _, piece := range p.Pieces {
		p.Length += len(piece)
	}
	e.send(p)
}

func (e *end) send(p driver.Payload) {
	e.payload, e.sending = p, true
	e.rig.driver.Send(e.id, &e.payload)
}

func (e *end) echo() {
	e.onData = func(b *bufpool.Buf) { e.write(bytes.Clone(b.Bytes())) }
	e.receive(driver.On)
}

func (e *end) close(reset bool) {
	if !e.closing {
		e.closing = true
		e.rig.driver.Close(e.id, reset)
	}
}

// handle checks that the event may come now, and notes it.
func (e *end) handle(event *driver.Event) {
	allowed := e.failure == nil
	input := allowed && e.everOn && !e.eof
	switch event.Kind {
	case driver.Received:
		e.allow(event, input && (e.kind == sock.Datagram || event.Buf.Len() > 0))
		e.received(event)
	case driver.Spliced:
		e.allow(event, input && e.onPipe != nil && event.Pipe.Len > 0)
		e.onPipe(event.Pipe)
	case driver.EOF:
		e.allow(event, input && e.kind == sock.Stream)
		e.eof = true
	case driver.Sent:
		e.allow(event, allowed && e.sending)
		e.sending = false
		e.advance(event)
	case driver.Accepted:
		e.allow(event, input && e.kind == sock.Listener)
		e.accepted = append(e.accepted, *event.Socket)
	case driver.Connected:
		e.allow(event, allowed && !e.connected)
		e.connected = true
	case driver.Trouble:
		e.allow(event, e.kind != sock.Stream && event.Err != nil)
		e.troubles = append(e.troubles, event.Err)
	case driver.Failed:
		e.allow(event, allowed && e.kind == sock.Stream && event.Err != nil)
		e.failure = event.Err
	case driver.Closed:
		e.allow(event, e.closing)
		e.closed = true
		delete(e.rig.ends, e.id.Slot)
		for _, s := range e.accepted {
			s.Close()
		}
	}
}

func (e *end) allow(event *driver.Event, allowed bool) {
	if !allowed {
		e.rig.Fatalf("event out of place: %+v (EOF %v, failure %v)", *event, e.eof, e.failure)
	}
}

func (e *end) received(event *driver.Event) {
	switch {
	case e.kind == sock.Datagram:
		e.datagrams = append(e.datagrams, driver.Datagram{Data: []byte(event.Buf.String()), Packet: *event.Packet})
	case e.onData != nil:
		e.onData(event.Buf)
	default:
		e.got = append(e.got, event.Buf.Bytes()...)
	}
}

func (e *end) advance(event *driver.Event) {
	if e.sent += event.N; e.onSent != nil {
		e.onSent(event)
		return
	}
	e.allow(event, event.N > 0 && event.N <= e.payload.Length && event.Err == nil)
	for n := event.N; n > 0; {
		taken := min(n, len(e.queue[0]))
		n -= taken
		if e.queue[0] = e.queue[0][taken:]; len(e.queue[0]) == 0 {
			e.queue = e.queue[1:]
		}
	}
	e.write()
}

func (e *end) nextAccepted() (s sock.Socket) {
	e.rig.until("a connection is accepted", func() bool { return len(e.accepted) > 0 })
	s, e.accepted = e.accepted[0], e.accepted[1:]
	return s
}

// wantData waits for exactly these bytes, and forgets them.
func (e *end) wantData(want []byte) {
	e.rig.Helper()
	e.rig.until("the data has come", func() bool { return len(e.got) >= len(want) || e.eof || e.failure != nil })
	e.rig.same(want, e.got)
	e.got = e.got[:0]
}

func (e *end) wantSent() {
	e.rig.Helper()
	e.rig.until("all is sent", func() bool { return !e.sending || e.failure != nil })
	require.NoError(e.rig, e.failure)
}

func (e *end) wantEOF() {
	e.rig.Helper()
	e.rig.until("EOF", func() bool { return e.eof || e.failure != nil })
	require.NoError(e.rig, e.failure)
}

// wantReset takes either error, since the kernel's choice depends on what came before.
func (e *end) wantReset() {
	e.rig.Helper()
	e.rig.until("Failed", func() bool { return e.failure != nil })
	if !errors.Is(e.failure, syscall.EPIPE) {
		require.ErrorIs(e.rig, e.failure, syscall.ECONNRESET)
	}
}

func (e *end) wantClosed(reset bool) {
	e.rig.Helper()
	e.close(reset)
	e.rig.until("Closed", func() bool { return e.closed })
}

// block leaves e with a send that waits for room. Its peer must not be receiving.
func (e *end) block() {
	e.write(flood())
	e.rig.until("sending has begun", func() bool { return e.sent > 0 })
	e.rig.settle()
	require.True(e.rig, e.sending, "there is no back-pressure")
}

// primeReset readies the peer, which must not be receiving, to reset e when it is closed. A Unix socket
// does that only if it has unread input.
func (e *end) primeReset() {
	if e.rig.transport.Network == "unix" {
		e.write(sample(1))
		e.wantSent()
	}
}

// primeResetOf is [end.primeReset] for a dialled socket that is not attached.
func (r *rig) primeResetOf(s sock.Socket) {
	if s.Unix {
		_, err := s.Handle.(io.Writer).Write(sample(1))
		require.NoError(r, err)
	}
}
