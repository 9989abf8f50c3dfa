package httpseam

import (
	"bytes"
	"iter"
	"math"
	"math/bits"
	"net/http"
)

// A Field is a header field. It is the same type as web.Field.
type Field = struct{ Name, Value []byte }

// Text is either form of a run of bytes.
type Text interface{ string | []byte }

// A ByteSet is a set of bytes.
type ByteSet [256]bool

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

var (
	// TokenBytes are those of a method or a field's name (RFC 9110, section 5.6.2).
	TokenBytes = setOf(alphanumeric + "!#$%&'*+-.^_`|~")
	// HostBytes are those of a host and its port (RFC 3986, section 3.2.2).
	HostBytes = setOf(alphanumeric + "-._~!$&'()*+,;=%:[]")
)

func setOf(members string) (set ByteSet) {
	for _, c := range []byte(members) {
		set[c] = true
	}
	return set
}

// Span returns how many bytes at the start of s are in the set.
func Span[T Text](set *ByteSet, s T) int {
	for i := range len(s) {
		if !set[s[i]] {
			return i
		}
	}
	return len(s)
}

// IsToken reports whether s can be a method or a field's name.
func IsToken[T Text](s T) bool { return len(s) > 0 && Span(&TokenBytes, s) == len(s) }

// IsValue reports whether s can be a field's value.
func IsValue[T Text](s T) bool { return ValueSpan(s) == len(s) }

// ValueSpan returns the offset of the first control character in s that is not a tab, or len(s).
func ValueSpan[T Text](s T) int {
	n := SpanFrom(' ', s)
	for n < len(s) && s[n] == '\t' {
		n += 1 + SpanFrom(' ', s[n+1:])
	}
	return n
}

// SpanFrom returns the offset of the first byte of s that is below lowest or is DEL, or len(s).
// lowest is ASCII.
func SpanFrom[T Text](lowest byte, s T) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(s); n += 8 {
		p := s[n : n+8]
		word := uint64(p[0]) | uint64(p[1])<<8 | uint64(p[2])<<16 | uint64(p[3])<<24 |
			uint64(p[4])<<32 | uint64(p[5])<<40 | uint64(p[6])<<48 | uint64(p[7])<<56
		// Of the ASCII bytes, a low one borrows and DEL carries into its top bit. Either can disturb
		// only the bytes after it.
		if found := ((word - ones*uint64(lowest)) | (word&^tops + ones)) &^ word & tops; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(s) && s[n] >= lowest && s[n] != 0x7f {
		n++
	}
	return n
}

// EqualFold reports whether two ASCII names differ in case at most.
func EqualFold[A, B Text](a A, b B) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if x, y := a[i], b[i]; x != y && (x^y != 0x20 || (x|0x20)-'a' > 'z'-'a') {
			return false
		}
	}
	return true
}

// TrimSpace cuts spaces and tabs from both ends of s.
func TrimSpace[T Text](s T) T {
	for len(s) > 0 && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for len(s) > 0 && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// Elements yields the members of a comma-separated list that are not empty.
func Elements(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for element := range bytes.SplitSeq(list, []byte{','}) {
			if element = TrimSpace(element); len(element) > 0 && !yield(element) {
				return
			}
		}
	}
}

// HasElement reports whether a comma-separated list has the token, in any case.
func HasElement(list []byte, token string) bool {
	for element := range Elements(list) {
		if EqualFold(element, token) {
			return true
		}
	}
	return false
}

// ParseLength parses the value of a Content-Length field.
func ParseLength[T Text](s T) (n int64, ok bool) {
	for i := range len(s) {
		digit := int64(s[i] - '0')
		if digit > 9 || n > (math.MaxInt64-digit)/10 {
			return 0, false
		}
		n = 10*n + digit
	}
	return n, len(s) > 0
}

var methods = [...]string{
	http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodHead,
	http.MethodPatch, http.MethodOptions, http.MethodConnect, http.MethodTrace,
}

// MethodName returns b as a string, which it allocates only for a method that is not a standard one.
func MethodName(b []byte) string {
	if string(b) == http.MethodGet {
		return http.MethodGet
	}
	for _, method := range methods {
		if string(b) == method {
			return method
		}
	}
	return string(b)
}
