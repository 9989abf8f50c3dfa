package load

import "net"

// HTTP is the [Protocol] of a server that answers GET / with Hello, World!. A reply's head differs from one server
// and one second to the next, so only its body is checked.
type HTTP struct{}

const (
	endOfHead = "\r\n\r\n"
	// headRoom is what a receive buffer allows for a head, so that a reply takes one read.
	headRoom = 256
)

// Handshake implements [Protocol].
func (HTTP) Handshake(net.Conn) error { return nil }

// Append implements [Protocol]. It has no use for the payload.
func (HTTP) Append(request, reply, _ []byte) ([]byte, []byte) {
	return append(request, "GET / HTTP/1.1\r\nHost: localhost:9000\r\n\r\n"...), append(reply, "Hello, World!"...)
}

// skipHead returns what follows the reply's head in got.
func (s *stream) skipHead(got []byte) []byte {
	for ; s.headLeft > 0 && len(got) > 0; got = got[1:] {
		if got[0] == endOfHead[len(endOfHead)-s.headLeft] {
			s.headLeft--
		} else {
			s.headLeft = len(endOfHead)
		}
	}
	return got
}
