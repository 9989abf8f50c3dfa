package tlscodec

import (
	"encoding/binary"
	"net"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// The record layer of RFC 8446, section 5.1.
const (
	headerSize   = 5
	maxPlaintext = 1 << 14

	recordAlert     = 21
	recordHandshake = 22
)

// A transport is the connection that crypto/tls sees. It belongs to the loop, except that a step of
// the handshake has it while it runs.
type transport struct {
	channel *engine.Channel
	flight  *flight // set during the handshake

	in     []byte // lent for one call into crypto/tls
	header [headerSize]byte
	given  int // how much of the current record has been read

	sealed bufpool.Composite
}

// Read never goes past the end of a record. So crypto/tls has nothing in hand but the record that it
// is waiting for: its buffer, which never shrinks, stays small, and no call is needed to learn that
// it is empty.
func (t *transport) Read(p []byte) (int, error) {
	for len(t.in) == 0 {
		if t.flight == nil {
			return 0, errNoInput
		}
		if !t.flight.awaitInput(struct{}{}) {
			return 0, net.ErrClosed
		}
	}
	available := t.in[:min(len(t.in), len(p))]
	if t.given < headerSize {
		copy(t.header[t.given:], available)
	}
	// If the header is incomplete its length is stale, but then less than a header is available.
	size := headerSize + int(binary.BigEndian.Uint16(t.header[3:]))
	n := copy(p, available[:min(len(available), size-t.given)])
	if t.in, t.given = t.in[n:], t.given+n; t.given == size {
		t.given = 0
	}
	return n, nil
}

// Write takes everything, since any error would be final.
func (t *transport) Write(p []byte) (int, error) {
	if t.flight != nil {
		return t.flight.out.Write(p)
	}
	return t.sealed.Write(p)
}

func (t *transport) LocalAddr() net.Addr            { return t.channel.LocalAddr() }
func (t *transport) RemoteAddr() net.Addr           { return t.channel.RemoteAddr() }
func (*transport) Close() error                     { return nil }
func (*transport) SetDeadline(time.Time) error      { return nil }
func (*transport) SetReadDeadline(time.Time) error  { return nil }
func (*transport) SetWriteDeadline(time.Time) error { return nil }

// errNoInput is a temporary [net.Error], the one kind after which [tls.Conn.Read] can be called again.
var errNoInput error = noInput{}

type noInput struct{}

func (noInput) Error() string   { return "tlscodec: no input yet" }
func (noInput) Timeout() bool   { return true }
func (noInput) Temporary() bool { return true }
