package proxyproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/whorl-engine/whorl/bufpool"
)

const (
	binarySignature = "\r\n\r\n\x00\r\nQUIT\n"
	// The signature is followed by a command, a family with a transport, and the length of the rest.
	commandAt, familyAt, lengthAt, prefixSize = 12, 13, 14, 16

	commandLocal, commandProxy = 0x20, 0x21 // with the version

	familyIPv4, familyIPv6, familyUnix = 1, 2, 3
	transportStream, transportDatagram = 1, 2

	pathSize      = 108
	tlvPrefixSize = 3
)

var (
	order        = binary.BigEndian
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	addressSizes = [...]int{familyIPv4: 12, familyIPv6: 36, familyUnix: 2 * pathSize}
)

func parseBinary(p []byte) (*Header, int, error) {
	if len(p) < prefixSize {
		return short(p)
	}
	command, family, transport := p[commandAt], p[familyAt]>>4, p[familyAt]&0xF
	size := prefixSize + int(order.Uint16(p[lengthAt:]))
	h := &Header{Version: 2, Local: command == commandLocal}
	switch {
	case !h.Local && command != commandProxy:
		return nil, 0, malformed("unknown version and command %#02x", command)
	case !h.Local && (family > familyUnix || transport > transportDatagram):
		return nil, 0, malformed("unknown family and transport %#02x", p[familyAt])
	case len(p) < size:
		return nil, size, bufpool.ErrShort
	case h.Local:
		return h, size, nil // the rest is to be discarded, whatever it is
	case size < prefixSize+addressSizes[family]:
		return nil, 0, malformed("%d bytes are too few for the addresses", size-prefixSize)
	}
	p = slices.Clone(p[:size])
	if family != 0 && transport != 0 {
		h.Source, h.Destination = parseAddresses(p[prefixSize:][:addressSizes[family]], family, transport)
	}
	var err error
	h.TLVs, err = parseTLVs(p[prefixSize+addressSizes[family]:])
	if err != nil && family == 0 {
		return h, size, nil // what follows an unknown family may as well be addresses
	}
	if sum, ok := h.Value(CRC32C); ok {
		err = verify(p, sum)
	}
	if err != nil {
		return nil, 0, err
	}
	return h, size, nil
}

func parseAddresses(p []byte, family, transport byte) (source, destination net.Addr) {
	address := func(i int) net.Addr {
		if family == familyUnix {
			return &net.UnixAddr{Net: unixNetworks[transport], Name: parsePath(p[i*pathSize:][:pathSize])}
		}
		size := (len(p) - 4) / 2
		ip, _ := netip.AddrFromSlice(p[i*size:][:size])
		endpoint := netip.AddrPortFrom(ip.Unmap(), order.Uint16(p[2*size+2*i:]))
		if transport == transportDatagram {
			return net.UDPAddrFromAddrPort(endpoint)
		}
		return net.TCPAddrFromAddrPort(endpoint)
	}
	return address(0), address(1)
}

var unixNetworks = [...]string{transportStream: "unix", transportDatagram: "unixgram"}

// parsePath spells an abstract name with an @, as package net does.
func parsePath(p []byte) string {
	if p = bytes.TrimRight(p, "\x00"); len(p) > 0 && p[0] == 0 {
		return "@" + string(p[1:])
	}
	name, _, _ := bytes.Cut(p, []byte{0})
	return string(name)
}

// parseTLVs returns values that are part of p.
func parseTLVs(p []byte) (tlvs []TLV, err error) {
	for len(p) > 0 {
		if len(p) < tlvPrefixSize || len(p) < tlvPrefixSize+int(order.Uint16(p[1:])) {
			return nil, malformed("a TLV of type %#02x runs past the end", p[0])
		}
		end := tlvPrefixSize + int(order.Uint16(p[1:]))
		tlvs, p = append(tlvs, TLV{Type(p[0]), p[tlvPrefixSize:end:end]}), p[end:]
	}
	return tlvs, nil
}

// verify checks sum, which is part of header, and leaves it as it was.
func verify(header, sum []byte) error {
	if len(sum) != crc32.Size {
		return malformed("the checksum has %d bytes", len(sum))
	}
	claimed := order.Uint32(sum)
	if clear(sum); crc32.Checksum(header, castagnoli) != claimed {
		return malformed("the checksum is wrong")
	}
	order.PutUint32(sum, claimed)
	return nil
}

func (h *Header) appendBinary(p []byte) ([]byte, error) {
	start, command := len(p), byte(commandProxy)
	if h.Local {
		command = commandLocal
	}
	family, addresses, ok := h.binaryAddresses()
	switch {
	case !ok:
		return nil, h.badAddresses(2)
	case h.Local && len(h.TLVs) > 0:
		return nil, errors.New("proxyproto: a Local header has no TLVs")
	}
	p = append(append(append(p, binarySignature...), command, family, 0, 0), addresses...)
	sumAt := 0
	for _, tlv := range h.TLVs {
		if tlv.Type == CRC32C && sumAt == 0 {
			tlv.Value, sumAt = make([]byte, crc32.Size), len(p)+tlvPrefixSize
		}
		p = append(order.AppendUint16(append(p, byte(tlv.Type)), uint16(len(tlv.Value))), tlv.Value...)
	}
	length := len(p) - start - prefixSize
	if length > math.MaxUint16 {
		return nil, fmt.Errorf("proxyproto: the addresses and TLVs take %d bytes, and the limit is %d", length, math.MaxUint16)
	}
	if order.PutUint16(p[start+lengthAt:], uint16(length)); sumAt != 0 {
		order.PutUint32(p[sumAt:], crc32.Checksum(p[start:], castagnoli))
	}
	return p, nil
}

func (h *Header) binaryAddresses() (familyAndTransport byte, block []byte, ok bool) {
	if source, destination, ok := internetPair[*net.TCPAddr](h); ok {
		return internetBlock(source, destination, transportStream)
	}
	if source, destination, ok := internetPair[*net.UDPAddr](h); ok {
		return internetBlock(source, destination, transportDatagram)
	}
	source, _ := h.Source.(*net.UnixAddr)
	destination, _ := h.Destination.(*net.UnixAddr)
	if source == nil || destination == nil {
		return 0, nil, h.Source == nil && h.Destination == nil
	}
	block = make([]byte, 2*pathSize)
	for i, name := range []string{source.Name, destination.Name} {
		if copy(block[i*pathSize:][:pathSize], name); strings.HasPrefix(name, "@") && name != "@" {
			block[i*pathSize] = 0
		}
	}
	transport := byte(transportStream)
	if destination.Net == unixNetworks[transportDatagram] {
		transport = transportDatagram
	}
	return familyUnix<<4 | transport, block, max(len(source.Name), len(destination.Name)) <= pathSize
}

func internetBlock(source, destination netip.AddrPort, transport byte) (byte, []byte, bool) {
	block := append(source.Addr().AsSlice(), destination.Addr().AsSlice()...)
	block = order.AppendUint16(order.AppendUint16(block, source.Port()), destination.Port())
	if source.Addr().Is4() {
		return familyIPv4<<4 | transport, block, true
	}
	return familyIPv6<<4 | transport, block, true
}
