package load

import (
	"fmt"
	"net"
)

// Redis is the [Protocol] of a server that knows Redis's ECHO.
type Redis struct{}

// Handshake implements [Protocol].
func (Redis) Handshake(net.Conn) error { return nil }

// Append implements [Protocol].
func (Redis) Append(request, reply, payload []byte) ([]byte, []byte) {
	bulk := fmt.Appendf(nil, "$%d\r\n%s\r\n", len(payload), payload)
	return append(append(request, "*2\r\n$4\r\nECHO\r\n"...), bulk...), append(reply, bulk...)
}
