package http2

import "github.com/whorl-engine/whorl/codec/internal/httpseam"

// A field is a header field, with what is known of it. A table keeps that too, so a field that the
// client repeats by its index is not checked again.
type field struct {
	name, value []byte
	kind        fieldKind
	badValue    bool
}

// size is as the tables and SETTINGS_MAX_HEADER_LIST_SIZE count it.
func (f *field) size() int { return len(f.name) + len(f.value) + 32 }

// A fieldKind says what a name means to the server.
type fieldKind uint8

const (
	methodField fieldKind = iota
	schemeField
	pathField
	authorityField

	plainField
	hostField
	cookieField
	lengthField
	expectField
	teField
	connectionField // belongs to HTTP/1
	invalidField

	pseudoFields = plainField // the number of kinds before it
)

var nameBytes = func() httpseam.ByteSet {
	set := httpseam.TokenBytes
	clear(set['A' : 'Z'+1])
	return set
}()

func kindOf(name []byte) fieldKind {
	switch string(name) {
	case ":method":
		return methodField
	case ":scheme":
		return schemeField
	case ":path":
		return pathField
	case ":authority":
		return authorityField
	case "host":
		return hostField
	case "cookie":
		return cookieField
	case "content-length":
		return lengthField
	case "expect":
		return expectField
	case "te":
		return teField
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		return connectionField
	}
	if len(name) == 0 || httpseam.Span(&nameBytes, name) < len(name) {
		return invalidField
	}
	return plainField
}

func isBadValue(value []byte) bool {
	return !httpseam.IsValue(value) || len(httpseam.TrimSpace(value)) < len(value)
}
