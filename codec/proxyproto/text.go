package proxyproto

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const (
	textSignature = "PROXY "
	longestLine   = 107 // with its CRLF
)

func parseText(p []byte) (*Header, int, error) {
	line, _, whole := bytes.Cut(p[:min(len(p), longestLine)], []byte("\n"))
	switch {
	case !whole && len(p) < longestLine:
		return short(p)
	case !whole:
		return nil, 0, malformed("the line is longer than %d bytes", longestLine)
	case !bytes.HasSuffix(line, []byte("\r")):
		return nil, 0, malformed("the line does not end in CRLF")
	}
	h, size := &Header{Version: 1}, len(line)+1
	fields := strings.Split(string(line[len(textSignature):len(line)-1]), " ")
	if fields[0] == "UNKNOWN" {
		return h, size, nil
	}
	if len(fields) == 5 && (fields[0] == "TCP4" || fields[0] == "TCP6") {
		source, sourceOK := parseEndpoint(fields[0], fields[1], fields[3])
		destination, destinationOK := parseEndpoint(fields[0], fields[2], fields[4])
		if sourceOK && destinationOK {
			h.Source, h.Destination = source, destination
			return h, size, nil
		}
	}
	return nil, 0, malformed("%q", line)
}

func parseEndpoint(family, address, port string) (net.Addr, bool) {
	ip, ipErr := netip.ParseAddr(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if ipErr != nil || portErr != nil || ip.Is4() != (family == "TCP4") || ip.Zone() != "" || port[0] == '0' && port != "0" {
		return nil, false
	}
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip.Unmap(), uint16(number))), true
}

func (h *Header) appendText(p []byte) ([]byte, error) {
	source, destination, ok := internetPair[*net.TCPAddr](h)
	switch {
	case len(h.TLVs) > 0:
		return nil, errors.New("proxyproto: version 1 has no TLVs")
	case h.Source == nil && h.Destination == nil:
		return append(p, "PROXY UNKNOWN\r\n"...), nil
	case !ok:
		return nil, h.badAddresses(1)
	}
	family := "TCP6"
	if source.Addr().Is4() {
		family = "TCP4"
	}
	return fmt.Appendf(p, "PROXY %s %s %s %d %d\r\n", family,
		formatIP(source.Addr()), formatIP(destination.Addr()), source.Port(), destination.Port()), nil
}

// formatIP keeps to hexadecimal for a mapped address, since the grammar has no dots in IPv6.
func formatIP(ip netip.Addr) string {
	if ip.Is4In6() {
		return ip.StringExpanded()
	}
	return ip.String()
}
