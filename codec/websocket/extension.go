package websocket

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
)

const (
	deflateName = "permessage-deflate"
	// noTakeover is in every offer and answer of ours. A server may impose both (RFC 7692, 7.1.1).
	noTakeover   = deflateName + "; server_no_context_takeover; client_no_context_takeover"
	deflateOffer = noTakeover + "; client_max_window_bits"
)

// deflateParams are the parameters of an offer of permessage-deflate, or of the answer to one.
type deflateParams struct {
	serverForgets          bool
	serverBits, clientBits uint8 // 0 if not given
	clientBitsBare         bool  // named without a value, as only an offer may
}

// elements yields the parts of a list that are not empty, without the spaces around them. A
// separator in a quoted string does not count.
func elements(list string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, quoted := 0, false
		for i := 0; i <= len(list); i++ {
			switch {
			case i == len(list) || list[i] == separator && !quoted:
				if part := httpseam.TrimSpace(list[start:i]); part != "" && !yield(part) {
					return
				}
				start = i + 1
			case list[i] == '"':
				quoted = !quoted
			case list[i] == '\\' && quoted && i+1 < len(list):
				i++
			}
		}
	}
}

// parseDeflate reports false for any other extension, and for a parameter that is unknown, repeated
// or has a bad value.
func parseDeflate(extension string) (params deflateParams, ok bool) {
	name, list, _ := strings.Cut(strings.ToLower(extension), ";")
	if httpseam.TrimSpace(name) != deflateName {
		return params, false
	}
	var seen []string
	for param := range elements(list, ';') {
		name, value, hasValue := strings.Cut(param, "=")
		name, bits := httpseam.TrimSpace(name), parseWindowBits(httpseam.TrimSpace(value))
		switch {
		case slices.Contains(seen, name):
			return params, false
		case name == "server_no_context_takeover" && !hasValue:
			params.serverForgets = true
		case name == "client_no_context_takeover" && !hasValue: // we impose it, and keep to it
		case name == "server_max_window_bits" && bits != 0:
			params.serverBits = bits
		case name == "client_max_window_bits" && (bits != 0 || !hasValue):
			params.clientBits, params.clientBitsBare = bits, !hasValue
		default:
			return params, false
		}
		seen = append(seen, name)
	}
	return params, true
}

// parseWindowBits returns 0 for a bad value.
func parseWindowBits(value string) uint8 {
	if len(value) > 2 && value[0] == '"' && value[len(value)-1] == '"' {
		value = strings.ReplaceAll(value[1:len(value)-1], `\`, "")
	}
	bits, err := strconv.ParseUint(value, 10, 8)
	if err != nil || value[0] == '0' || bits < minWindowBits || bits > maxWindowBits {
		return 0
	}
	return uint8(bits)
}

// acceptDeflate answers the first offer that is in order, and returns the window to compress with.
// That is 0 if there is none.
func acceptDeflate(offers []string) (answer string, windowBits uint8) {
	for _, offer := range offers {
		switch params, ok := parseDeflate(offer); {
		case ok && params.serverBits != 0:
			return fmt.Sprintf("%s; server_max_window_bits=%d", noTakeover, params.serverBits), params.serverBits
		case ok:
			return noTakeover, maxWindowBits
		}
	}
	return "", 0
}

// agreedDeflate returns the window that a server's answer to deflateOffer lets us compress with.
func agreedDeflate(answer string) (windowBits uint8, ok bool) {
	params, ok := parseDeflate(answer)
	return cmp.Or(params.clientBits, maxWindowBits), ok && params.serverForgets && !params.clientBitsBare
}
