package http1

import (
	"bytes"
	"errors"
	"math"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
)

func malformed(what string) error { return web.Error(http.StatusBadRequest, what) }

var (
	errBadField      = malformed("malformed header field")
	errFieldsTooLong = web.Error(http.StatusRequestHeaderFieldsTooLarge, "the header is too long")
	errTooManyFields = web.Error(http.StatusRequestHeaderFieldsTooLarge, "the header has too many fields")
)

// A section parses a head or a trailer, which is lines up to an empty one.
//
// Most come whole, and are parsed in one pass. Views cannot be kept while the rest of one is
// awaited, so then each line is checked as it comes and all are parsed again at the end.
type section struct {
	limits *web.Limits
	// unfolds says that a line may continue the one before, which a client has to accept.
	unfolds bool
	progress
}

// progress is how far an incomplete section has got, in offsets from its start.
type progress struct {
	searched int // 0 unless a section is incomplete
	limit    int // the length at which it is too long, or its first line is
	checked  int // the start of the field line that is incomplete, or -1 in the first line
	count    int // of the field lines before that
}

// awaitLine notes that b ends within the line that precedes the fields, which may be limit long.
func (s *section) awaitLine(b []byte, limit int, tooLong error) error {
	if len(b) >= limit {
		return tooLong
	}
	s.progress = progress{searched: len(b), limit: limit, checked: -1}
	return bufpool.ErrShort
}

// incomplete reports whether b is known to be a good start of a section and no more. It looks at
// each byte twice at most, however they come.
func (s *section) incomplete(b []byte, scratch web.Header) bool {
	return s.searched > 0 && s.stillIncomplete(b, scratch)
}

func (s *section) stillIncomplete(b []byte, scratch web.Header) bool {
	if len(b) < s.limit {
		if bytes.IndexByte(b[s.searched:], '\n') < 0 {
			s.searched = len(b)
			return true
		}
		if s.checked >= 0 {
			if _, _, err := s.scan(b, s.progress, scratch[:0]); errors.Is(err, bufpool.ErrShort) {
				return true
			}
		}
	}
	s.searched = 0
	return false
}

// fields appends the fields that start at b[start], and returns the offset after the empty line.
func (s *section) fields(b []byte, start int, h web.Header) (_ web.Header, end int, _ error) {
	return s.scan(b, progress{checked: start, limit: start + min(s.limits.MaxHeaderBytes, math.MaxInt-start)}, h)
}

func (s *section) scan(b []byte, p progress, h web.Header) (_ web.Header, end int, _ error) {
	b = b[:min(len(b), p.limit)]
	for ; ; p.count++ {
		line := b[p.checked:]
		if whole, _ := endsLine(line); whole {
			return h, p.checked + len("\r\n"), nil
		}
		colon := httpseam.Span(&httpseam.TokenBytes, line)
		if colon == len(line) || string(line) == "\r" {
			break
		}
		start, folded := colon+1, false
		switch c := line[colon]; {
		case colon > 0 && c == ':':
		case colon == 0 && (c == ' ' || c == '\t') && s.unfolds && p.count > 0:
			folded = true
		default:
			return h, 0, errBadField
		}
		stop := start + httpseam.ValueSpan(line[start:])
		if whole, ok := endsLine(line[stop:]); !ok {
			return h, 0, errBadField
		} else if !whole {
			break
		}
		if p.checked += stop + len("\r\n"); p.count == s.limits.MaxHeaderFields {
			return h, 0, errTooManyFields
		}
		value := httpseam.TrimSpace(line[start:stop])
		if !folded {
			h = append(h, web.Field{})
			f := &h[len(h)-1] // filled in place: copying a literal stalls on the stores that made it
			f.Name, f.Value = line[:colon:colon], value[:len(value):len(value)]
		} else if len(h) > 0 { // the view has no capacity, so the first append copies it
			last := &h[len(h)-1].Value
			*last = httpseam.TrimSpace(append(append(*last, ' '), value...))
		}
	}
	if len(b) == p.limit {
		return h, 0, errFieldsTooLong
	}
	p.searched = len(b)
	s.progress = p
	return h, 0, bufpool.ErrShort
}

// endsLine reports whether b starts with CRLF, and if not whether it still may. A bare LF is refused:
// parsers that disagree on it disagree on where messages end.
func endsLine(b []byte) (whole, ok bool) {
	if len(b) >= 2 {
		whole = b[0] == '\r' && b[1] == '\n'
		return whole, whole
	}
	return false, len(b) == 0 || b[0] == '\r'
}
