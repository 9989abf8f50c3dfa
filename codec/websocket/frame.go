package websocket

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

// The first byte of a frame (RFC 6455, section 5.2).
const (
	finalBit      = 0x80
	compressedBit = 0x40
	reservedBits  = 0x30
	opcodeBits    = 0x0F

	opContinuation = 0x0
	opText         = 0x1
	opBinary       = 0x2
	opClose        = 0x8
	opPing         = 0x9
	opPong         = 0xA
)

// The second byte.
const (
	maskedBit = 0x80
	length16  = 126
	length64  = 127
)

const (
	keySize    = 4
	maxHeader  = 2 + 8 + keySize
	maxControl = 125 // the payload of a control frame
)

type header struct {
	first  byte
	key    uint32 // 0 changes nothing, and so also stands for no key
	size   int    // of the header
	length uint64 // of the payload
}

func (h header) opcode() byte { return h.first & opcodeBits }

// parseHeader reads the header at the start of p, which has two bytes at least. If p is shorter
// than size, the length and the key are not set.
func parseHeader(p []byte) header {
	h := header{first: p[0], size: 2, length: uint64(p[1] &^ maskedBit)}
	switch h.length {
	case length16:
		if h.size += 2; len(p) >= h.size {
			h.length = uint64(binary.BigEndian.Uint16(p[2:]))
		}
	case length64:
		if h.size += 8; len(p) >= h.size {
			h.length = binary.BigEndian.Uint64(p[2:])
		}
	}
	if p[1]&maskedBit != 0 {
		if h.size += keySize; len(p) >= h.size {
			h.key = binary.LittleEndian.Uint32(p[h.size-keySize:])
		}
	}
	return h
}

// wellFormedLength reports whether length is written as it must be, given the frame's second byte.
func wellFormedLength(second byte, length uint64) bool {
	switch second &^ maskedBit {
	case length16:
		return length >= length16
	case length64:
		return length > math.MaxUint16 && length <= math.MaxInt64
	}
	return true
}

// appendHeader appends a header without a key.
func appendHeader(p []byte, first byte, length int) []byte {
	switch {
	case length < length16:
		return append(p, first, byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(p, first, length16), uint16(length))
	}
	return binary.BigEndian.AppendUint64(append(p, first, length64), uint64(length))
}

// unmaskFrames unmasks the whole frames at the start of p, and sets their keys to 0 so that they
// still mean the same.
func unmaskFrames(p []byte) {
	for len(p) >= 2 {
		h := parseHeader(p)
		if len(p) < h.size || uint64(len(p)-h.size) < h.length {
			return
		}
		payload := p[h.size:][:h.length]
		if h.key != 0 {
			mask(payload, payload, h.key)
			clear(p[h.size-keySize : h.size])
		}
		p = p[h.size+len(payload):]
	}
}

// checkText reports whether p can be the start of UTF-8, and how many bytes its whole characters take.
func checkText(p []byte) (whole int, ok bool) {
	whole = len(p)
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) { // a start that nothing could complete counts as full
				whole = i
			}
			break
		}
	}
	return whole, utf8.Valid(p[:whole])
}
