package resp

import (
	"bytes"
	"strconv"

	"github.com/whorl-engine/whorl/bufpool"
)

// The functions that read from p at an offset return the offset that follows. With errShort it is
// instead the least size at which p could be enough.
var errShort = bufpool.ErrShort

// The first bytes that are not a Kind.
const (
	nullPrefix      = '_'
	bulkErrorPrefix = '!'
	attributePrefix = '|'
	chunkPrefix     = ';'
	endPrefix       = '.'
)

// The lengths that are not a number.
const (
	nullLength     = -1
	streamedLength = -2
)

// readLength reads a length and its line end.
func readLength(p []byte, at int) (n int64, next int, err error) {
	const mostDigits = 18 // so that it neither overflows nor takes long to read again
	for next = at; next < len(p) && p[next]-'0' <= 9 && next-at < mostDigits; next++ {
		n = 10*n + int64(p[next]-'0')
	}
	if next == at {
		switch rest := p[at:]; {
		case len(rest) == 0 || string(rest) == "-":
			return 0, len(p) + 1, errShort
		case rest[0] == '?':
			n, next = streamedLength, at+1
		case rest[0] == '-' && rest[1] == '1':
			n, next = nullLength, at+2
		default:
			return 0, 0, malformed("a length is not a number")
		}
	}
	if hasLineEnd(p, next) {
		return n, next + 2, nil
	}
	next, err = noLineEnd(p, next, "a length")
	return 0, next, err
}

func hasLineEnd(p []byte, at int) bool { return at+1 < len(p) && p[at] == '\r' && p[at+1] == '\n' }

func noLineEnd(p []byte, at int, after string) (need int, err error) {
	if at >= len(p) || at == len(p)-1 && p[at] == '\r' {
		return at + 2, errShort
	}
	return 0, malformed("CRLF is missing after %s", after)
}

// readBody reads the n bytes of a string, and their line end.
func readBody(p []byte, at int, n int64) (body []byte, next int, err error) {
	const beyondAnyMemory = 1<<(strconv.IntSize-2) - 1
	end := at + int(min(n, beyondAnyMemory))
	if hasLineEnd(p, end) {
		return p[at:end:end], end + 2, nil
	}
	next, err = noLineEnd(p, end, "a string")
	return nil, next, err
}

// readLine reads up to a line end, of which there is no sign before offset searched.
func readLine(p []byte, at, searched int) (line []byte, next int, err error) {
	from := max(at, searched)
	length := bytes.IndexByte(p[from:], '\n')
	if length < 0 {
		return nil, len(p) + 1, errShort
	}
	end := from + length - 1
	if end < at || bytes.IndexByte(p[at:end+1], '\r') != end-at {
		return nil, 0, malformed("a line has a bare CR or LF")
	}
	return p[at:end:end], end + 2, nil
}

// readToken reads into v a whole value, or else the header of something with parts. Then v.kind is
// the first byte, and v.number the length.
func readToken(v *Value, p []byte, at, searched int) (next int, err error) {
	if at == len(p) {
		return at + 1, errShort
	}
	*v = Value{kind: Kind(p[at])}
	switch v.kind {
	case KindBulk, bulkErrorPrefix, KindVerbatim, chunkPrefix, KindArray, KindMap, KindSet, KindPush, attributePrefix:
		if v.number, next, err = readLength(p, at+1); err != nil {
			return next, err
		}
		return v.readSized(p, next)
	case KindSimple, KindError, KindBigNumber, KindInt, KindDouble, KindBool, nullPrefix, endPrefix:
		if v.data, next, err = readLine(p, at+1, searched); err != nil {
			return next, err
		}
		return next, v.interpretLine()
	}
	return 0, malformed("%q starts no value", p[at:at+1])
}

func (v *Value) readSized(p []byte, at int) (next int, err error) {
	switch kind, n := v.kind, v.number; {
	case n == nullLength && (kind == KindBulk || kind == KindArray):
		*v = Value{variant: kind == KindArray}
		return at, nil
	case n == streamedLength && (kind == KindBulk || kind == KindArray || kind == KindMap || kind == KindSet):
		return at, nil
	case n < 0:
		return 0, malformed("%q needs a length", byte(kind))
	case v.hasParts() || kind == chunkPrefix && n == 0:
		return at, nil
	}
	if v.data, next, err = readBody(p, at, v.number); err != nil {
		return next, err
	}
	switch v.number = 0; v.kind {
	case bulkErrorPrefix:
		v.kind, v.variant = KindError, true
	case KindVerbatim:
		if v.number = formatSize - 1; len(v.data) < formatSize || v.data[v.number] != ':' {
			return 0, malformed("a verbatim string has no format")
		}
	}
	return next, nil
}

// hasParts reports whether a token is only a header.
func (v *Value) hasParts() bool {
	switch v.kind {
	case KindArray, KindMap, KindSet, KindPush, attributePrefix:
		return true
	}
	return v.kind == KindBulk && v.number == streamedLength
}

func (v *Value) interpretLine() error {
	kind, line, valid := v.kind, v.data, true
	switch kind {
	case KindBigNumber:
		valid = isInteger(line)
	case KindInt:
		n, err := strconv.ParseInt(string(line), 10, 64)
		*v, valid = Int(n), err == nil
	case KindDouble:
		f, err := strconv.ParseFloat(string(line), 64)
		if string(line) == "-nan" { // as Redis wrote it until 7.2
			f, err = strconv.ParseFloat("nan", 64)
		}
		*v, valid = Double(f), err == nil && !bytes.ContainsAny(line, "xX_")
	case KindBool:
		*v, valid = Bool(string(line) == "t"), string(line) == "t" || string(line) == "f"
	case nullPrefix:
		*v, valid = Null(), len(line) == 0
	case endPrefix:
		valid = len(line) == 0
	}
	if !valid {
		return malformed("%.40q cannot follow %q", line, byte(kind))
	}
	return nil
}

func isInteger(digits []byte) bool {
	if len(digits) > 0 && (digits[0] == '-' || digits[0] == '+') {
		digits = digits[1:]
	}
	return len(digits) > 0 && len(bytes.TrimLeft(digits, "0123456789")) == 0
}
