package load

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
)

// WebSocket is the [Protocol] of a server that answers each text message at /ws with the same.
type WebSocket struct{}

// Handshake implements [Protocol], with the key of the example in RFC 6455.
func (WebSocket) Handshake(conn net.Conn) error {
	const key, accept = "dGhlIHNhbXBsZSBub25jZQ==", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
	_, err := fmt.Fprintf(conn, "GET /ws HTTP/1.1\r\nHost: %v\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n", conn.RemoteAddr(), key)
	if err != nil {
		return err
	}
	reader := bufio.NewReaderSize(conn, 512)
	answer, err := http.ReadResponse(reader, nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMissingBytes, err)
	}
	if answer.StatusCode != http.StatusSwitchingProtocols || answer.Header.Get("Sec-WebSocket-Accept") != accept || reader.Buffered() > 0 {
		return fmt.Errorf("%w: the answer to a WebSocket handshake is %s with %v", ErrWrongBytes, answer.Status, answer.Header)
	}
	return nil
}

// Append implements [Protocol]. It makes ASCII of the payload, which the server has to check as UTF-8.
func (WebSocket) Append(request, reply, payload []byte) ([]byte, []byte) {
	const masked = 0x80
	key := binary.BigEndian.AppendUint32(nil, rand.Uint32())
	request = append(appendTextHeader(request, masked, len(payload)), key...)
	reply = appendTextHeader(reply, 0, len(payload))
	for i, b := range payload {
		b &= 0x7F
		request, reply = append(request, b^key[i%len(key)]), append(reply, b)
	}
	return request, reply
}

func appendTextHeader(p []byte, maskBit byte, length int) []byte {
	const finalText = 0x81
	switch {
	case length < 126:
		return append(p, finalText, maskBit|byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(p, finalText, maskBit|126), uint16(length))
	}
	return binary.BigEndian.AppendUint64(append(p, finalText, maskBit|127), uint64(length))
}
