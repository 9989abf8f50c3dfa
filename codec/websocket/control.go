package websocket

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/whorl-engine/whorl/codec"
)

// A Code says why a connection closed. Applications may use 3000 to 4999 as they like.
type Code uint16

// The codes of RFC 6455, section 7.4.1. NoStatus and AbnormalClosure are never sent.
const (
	NormalClosure    Code = 1000
	GoingAway        Code = 1001
	ProtocolError    Code = 1002
	UnsupportedData  Code = 1003
	NoStatus         Code = 1005
	AbnormalClosure  Code = 1006
	InvalidPayload   Code = 1007
	PolicyViolation  Code = 1008
	MessageTooBig    Code = 1009
	MissingExtension Code = 1010
	InternalError    Code = 1011
)

// sendable reports whether a close frame may carry c. IANA's registry adds 1012 to 1014.
func (c Code) sendable() bool {
	return c >= NormalClosure && c <= UnsupportedData || c >= InvalidPayload && c <= 1014 || c >= 3000 && c <= 4999
}

type (
	// Ping is a message to write, of at most 125 bytes. The peer's pings are answered unseen.
	Ping struct{ Data string }

	// Pong is the event for the peer's answer to a [Ping]. It can also be written, as a heartbeat
	// that needs no answer.
	Pong struct{ Data string }

	// Close is a message to write. It closes the channel, with a code other than [NormalClosure] or
	// with a reason, which is cut to 123 bytes.
	Close struct {
		Code   Code
		Reason string
	}

	// Ended is the event that follows the peer's last message, just before [engine.InputClosed].
	// There is none if the connection is reset, or is let go before the peer has answered a close.
	Ended struct {
		// Code and Reason are the peer's, unless Err is set.
		Code   Code
		Reason string
		// Err says how the peer broke the protocol or a limit, and Code is then what it is told.
		// If it merely hung up, they are [io.ErrUnexpectedEOF] and [AbnormalClosure].
		Err error
	}
)

func (c Close) check() error {
	if !c.Code.sendable() {
		return fmt.Errorf("websocket: close code %d may not be sent", c.Code)
	}
	if !utf8.ValidString(c.Reason) {
		return fmt.Errorf("websocket: the close reason %q is not UTF-8", c.Reason)
	}
	return nil
}

func (c Close) payload() []byte {
	if c.Code == NoStatus {
		return nil
	}
	p := append(binary.BigEndian.AppendUint16(nil, uint16(c.Code)), c.Reason...)
	if len(p) > maxControl {
		whole, _ := checkText(p[2:maxControl])
		p = p[:2+whole]
	}
	return p
}

func parseClose(payload []byte) (Close, *violation) {
	switch len(payload) {
	case 0:
		return Close{Code: NoStatus}, nil
	case 1:
		return Close{}, violate(ProtocolError, "a close frame has half a code")
	}
	c := Close{Code(binary.BigEndian.Uint16(payload)), string(payload[2:])}
	switch {
	case !c.Code.sendable():
		return c, violate(ProtocolError, "close code %d is not allowed", c.Code)
	case !utf8.ValidString(c.Reason):
		return c, violate(InvalidPayload, "a close reason is not UTF-8")
	}
	return c, nil
}

// A violation is a peer's breach of the protocol or of a limit, in the words that it is told.
type violation struct{ Close }

func violate(code Code, format string, args ...any) *violation {
	return &violation{Close{code, fmt.Sprintf(format, args...)}}
}

func tooBig(limit int) *violation {
	return violate(MessageTooBig, "a message is past the limit of %d bytes", limit)
}

func badText() *violation { return violate(InvalidPayload, "a text message is not UTF-8") }

func (v *violation) Error() string { return "websocket: " + v.Reason }

// Is has a message past the limit match the error that other codecs give for one.
func (v *violation) Is(target error) bool {
	return v.Code == MessageTooBig && target == codec.ErrTooLong
}
