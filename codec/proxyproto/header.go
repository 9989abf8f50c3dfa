package proxyproto

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/whorl-engine/whorl/bufpool"
)

// ErrMalformed says that input is not a PROXY header.
var ErrMalformed = errors.New("proxyproto: malformed header")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// A Header says whom a connection is on behalf of.
type Header struct {
	// Version is 1 for the text form, or 2 for the binary one. Zero is written as 2.
	Version int
	// Local says that the proxy made the connection for itself, as for a health check. Version 1
	// cannot tell that from unknown addresses.
	Local bool
	// Source is the client, and Destination is what it connected to. Both are nil if they are
	// unknown, and otherwise both a *[net.TCPAddr], or in version 2 both a *[net.UDPAddr] or both a
	// *[net.UnixAddr].
	Source, Destination net.Addr
	// TLVs are further facts, in version 2.
	TLVs []TLV
}

// A TLV is a typed value in a header.
type TLV struct {
	Type  Type
	Value []byte
}

// A Type says what a [TLV] holds. Those from 0xE0 to 0xEF are for vendors, such as cloud balancers.
type Type uint8

// The registered types.
const (
	ALPN      Type = 0x01 // the protocol that TLS chose
	Authority Type = 0x02 // the host name that the client asked for
	CRC32C    Type = 0x03 // a checksum, which is verified when read and filled in when written
	Padding   Type = 0x04
	UniqueID  Type = 0x05 // up to 128 bytes that identify the connection
	SSL       Type = 0x20 // see [Header.TLS]
	NetNS     Type = 0x30 // the name of a network namespace

	// These are found in [TLS.TLVs].
	SSLVersion            Type = 0x21
	SSLCommonName         Type = 0x22
	SSLCipher             Type = 0x23
	SSLSignatureAlgorithm Type = 0x24
	SSLKeyAlgorithm       Type = 0x25
)

// Value returns the value of the first TLV of a type, and whether there is one.
func (h *Header) Value(t Type) ([]byte, bool) {
	for _, tlv := range h.TLVs {
		if tlv.Type == t {
			return tlv.Value, true
		}
	}
	return nil, false
}

// TLS describes a client's TLS connection to the proxy.
type TLS struct {
	// Verified says that the client showed a certificate, and that the proxy verified it.
	Verified bool
	TLVs     []TLV
}

// TLS returns what the header's [SSL] value says. It reports false if the client did not use TLS, or
// the value is missing or malformed.
func (h *Header) TLS() (TLS, bool) {
	const usedTLS, showedCertificate = 0x01, 0x02 | 0x04 // on this connection, or earlier in its session
	v, _ := h.Value(SSL)
	if len(v) < 5 || v[0]&usedTLS == 0 {
		return TLS{}, false
	}
	tlvs, err := parseTLVs(v[5:])
	if err != nil {
		return TLS{}, false
	}
	return TLS{Verified: v[0]&showedCertificate != 0 && order.Uint32(v[1:]) == 0, TLVs: tlvs}, true
}

// Parse reads a header of either version from the front of p, which it borrows, and returns its
// size. If p ends too soon the error is [bufpool.ErrShort], and the size is the least that it can be.
// Any other error wraps [ErrMalformed].
func Parse(p []byte) (h *Header, size int, err error) {
	switch {
	case couldStartWith(p, binarySignature):
		return parseBinary(p)
	case couldStartWith(p, textSignature):
		return parseText(p)
	}
	return nil, 0, malformed("the connection starts with %q", p[:min(len(p), len(binarySignature))])
}

func couldStartWith(p []byte, prefix string) bool {
	return strings.HasPrefix(prefix, string(p[:min(len(p), len(prefix))]))
}

func short(p []byte) (*Header, int, error) { return nil, len(p) + 1, bufpool.ErrShort }

// AppendBinary appends the header as it is sent, in either version. It fails if the version cannot
// express all that the header says.
func (h *Header) AppendBinary(p []byte) ([]byte, error) {
	switch {
	case h.Local && (h.Source != nil || h.Destination != nil):
		return nil, errors.New("proxyproto: a Local header has no addresses")
	case h.Version == 1:
		return h.appendText(p)
	case h.Version == 2 || h.Version == 0:
		return h.appendBinary(p)
	}
	return nil, fmt.Errorf("proxyproto: there is no version %d", h.Version)
}

// internetPair returns the header's addresses in one family, if both are valid and of type T.
func internetPair[T interface{ AddrPort() netip.AddrPort }](h *Header) (source, destination netip.AddrPort, ok bool) {
	from, fromOK := h.Source.(T)
	to, toOK := h.Destination.(T)
	if !fromOK || !toOK {
		return source, destination, false
	}
	source, destination = from.AddrPort(), to.AddrPort()
	both4 := source.Addr().Unmap().Is4() && destination.Addr().Unmap().Is4()
	inFamily := func(a netip.AddrPort) netip.AddrPort {
		ip := netip.AddrFrom16(a.Addr().As16()) // which drops a zone
		if both4 {
			ip = ip.Unmap()
		}
		return netip.AddrPortFrom(ip, a.Port())
	}
	return inFamily(source), inFamily(destination), source.IsValid() && destination.IsValid()
}

func (h *Header) badAddresses(version int) error {
	return fmt.Errorf("proxyproto: version %d cannot carry a connection from %T %v to %T %v",
		version, h.Source, h.Source, h.Destination, h.Destination)
}
