package http2

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
)

// largestIndexed keeps one field from pushing all others out of the table.
const largestIndexed = tableSize / 4

var (
	statusIndex = staticNames[":status"]
	lengthIndex = staticNames["content-length"]
	dateName    = []byte("date")
)

// An encoder makes header blocks. The fields that replies repeat take a byte each, so it spends no
// time on Huffman codes for the rest.
type encoder struct {
	table   table
	resized bool // since the last block
	lowest  int  // capacity in that time
}

// limit obeys SETTINGS_HEADER_TABLE_SIZE.
func (e *encoder) limit(size uint32) {
	capacity := int(min(size, tableSize))
	if capacity == e.table.capacity {
		return
	}
	if !e.resized || capacity < e.lowest {
		e.resized, e.lowest = true, capacity
	}
	e.table.resize(capacity)
}

// begin appends what must come first in a block.
func (e *encoder) begin(out []byte) []byte {
	if e.table.tidy(); !e.resized {
		return out
	}
	if e.resized = false; e.lowest < e.table.capacity {
		out = appendNumber(out, sizeUpdate, 5, e.lowest)
	}
	return appendNumber(out, sizeUpdate, 5, e.table.capacity)
}

func (e *encoder) appendLines(out []byte, lines httpseam.Lines) []byte {
	for name, value := range lines.All() {
		out = e.appendField(out, name, value)
	}
	return out
}

// appendField takes a name in any case. It leaves out the fields that HTTP/2 forbids.
func (e *encoder) appendField(out, name, value []byte) []byte {
	live := e.table.live()
	for i := len(live) - 1; i >= 0; i-- {
		if f := &live[i]; len(f.name) == len(name) && bytes.Equal(f.value, value) && httpseam.EqualFold(f.name, name) {
			return appendNumber(out, indexed, 7, staticFields+len(live)-i)
		}
	}
	var short [64]byte
	lower := append(short[:0], name...)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	if kind := kindOf(lower); kind == connectionField || kind == teField {
		return out
	}
	index := staticNames[string(lower)]
	switch f := (field{name: name, value: value}); {
	case isSecret(lower):
		out = appendNumber(out, neverIndexed, 4, index)
	case isUnique(lower) || f.size() > min(largestIndexed, e.table.capacity):
		out = appendNumber(out, unindexed, 4, index)
	default:
		out = appendNumber(out, toBeIndexed, 6, index)
		e.table.add(f)
	}
	if index == 0 {
		out = appendString(out, lower)
	}
	return appendString(out, value)
}

// isSecret reports whether a value could be guessed at by seeing how well other replies compress.
func isSecret(name []byte) bool {
	return string(name) == "set-cookie" || string(name) == "authorization" || string(name) == "proxy-authorization"
}

// isUnique reports whether a value is unlikely to come again.
func isUnique(name []byte) bool {
	switch string(name) {
	case "etag", "last-modified", "content-range", "location", "age":
		return true
	}
	return false
}

func appendStatus(out []byte, status int) []byte {
	if status == http.StatusOK {
		return append(out, indexed|byte(statusIndex))
	}
	return appendDecimal(out, statusIndex, int64(status))
}

// appendDecimal appends a field whose name has the index, and whose value is n.
func appendDecimal(out []byte, index int, n int64) []byte {
	out = append(appendNumber(out, unindexed, 4, index), 0)
	start := len(out)
	out = strconv.AppendInt(out, n, 10)
	out[start-1] = byte(len(out) - start)
	return out
}

func appendString(out, s []byte) []byte { return append(appendNumber(out, 0, 7, len(s)), s...) }

// appendNumber starts n in the low bits of a byte whose others are those of first.
func appendNumber(out []byte, first byte, bits, n int) []byte {
	full := 1<<bits - 1
	if n < full {
		return append(out, first|byte(n))
	}
	out = append(out, first|byte(full))
	for n -= full; n >= 0x80; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return append(out, byte(n))
}
