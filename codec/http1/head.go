package http1

import (
	"bytes"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
)

var (
	errBadRequestLine = malformed("malformed request line")
	errBadStatusLine  = malformed("malformed status line")
	errLineTooLong    = web.Error(http.StatusRequestURITooLong, "the request line is too long")
	errVersion        = web.Error(http.StatusHTTPVersionNotSupported, "this is an HTTP/1.1 server")
	errHostCount      = malformed("a request needs exactly one Host field")
	errBadLength      = malformed("invalid Content-Length")
	errAmbiguous      = malformed("the length of the body is ambiguous")
	errCoding         = web.Error(http.StatusNotImplemented, "chunked is the only transfer coding that is supported")
	errExpectation    = web.Error(http.StatusExpectationFailed, "100-continue is the only expectation that is supported")
)

// parseRequest fills in r from the head at the start of b, and returns its length and what it says.
func (s *section) parseRequest(b []byte, r *web.Request, t *terms) (n int, err error) {
	if s.incomplete(b, r.Header) {
		return 0, bufpool.ErrShort
	}
	r.Method = "" // a refusal goes by it
	if n, err = s.parseRequestLine(b, r); err != nil {
		return 0, err
	}
	if r.Header, n, err = s.fields(b, n, r.Header[:0]); err != nil {
		return 0, err
	}
	if err = t.read(r.Header, r.Version); err != nil {
		return 0, err
	}
	r.Host, r.ContentLength = t.host, max(t.length, 0)
	if t.chunked {
		r.ContentLength = -1
	}
	switch {
	case t.hosts > 1 || t.hosts == 0 && r.Version == web.HTTP11:
		return 0, errHostCount
	case r.ContentLength != 0 && r.Method == http.MethodConnect:
		return 0, errAmbiguous
	case t.expectsMore:
		return 0, errExpectation
	}
	return n, nil
}

func (s *section) parseRequestLine(b []byte, r *web.Request) (n int, err error) {
	limit := s.limits.MaxRequestLine
	line := b[:min(len(b), limit)]
	method := httpseam.Span(&httpseam.TokenBytes, line)
	if method == len(line) {
		return 0, s.awaitLine(b, limit, errLineTooLong)
	}
	if method == 0 || line[method] != ' ' {
		return 0, errBadRequestLine
	}
	r.Method = httpseam.MethodName(line[:method])
	start := method + 1
	stop := start + httpseam.SpanFrom('!', line[start:])
	if stop < len(line) && (stop == start || line[stop] != ' ') {
		return 0, errBadRequestLine
	}
	if n = stop + len(" HTTP/1.1\r\n"); n > len(line) {
		if bytes.IndexByte(line[stop:], '\n') >= 0 {
			return 0, errBadRequestLine
		}
		return 0, s.awaitLine(b, limit, errLineTooLong)
	}
	if line[n-2] != '\r' || line[n-1] != '\n' {
		return 0, errBadRequestLine
	}
	r.Target = line[start:stop:stop]
	r.Version, err = parseVersion(line[stop+1:n-2], errBadRequestLine)
	return n, err
}

// parseResponse fills in r's Version, Status and Header from the head at the start of b, and returns
// its length.
func (s *section) parseResponse(b []byte, r *Response) (n int, err error) {
	if s.incomplete(b, r.Header) {
		return 0, bufpool.ErrShort
	}
	limit := s.limits.MaxRequestLine
	line := b[:min(len(b), limit)]
	stop := httpseam.ValueSpan(line)
	whole, ok := endsLine(line[stop:])
	if ok && !whole {
		return 0, s.awaitLine(b, limit, errBadStatusLine)
	}
	const code, reason = len("HTTP/1.1 "), len("HTTP/1.1 200")
	if !ok || stop < reason || line[code-1] != ' ' || stop > reason && line[reason] != ' ' {
		return 0, errBadStatusLine
	}
	status, _ := httpseam.ParseLength(line[code:reason])
	if r.Version, err = parseVersion(line, errBadStatusLine); err != nil || status < http.StatusContinue {
		return 0, errBadStatusLine
	}
	r.Status = int(status)
	r.Header, n, err = s.fields(b, stop+len("\r\n"), r.Header[:0])
	return n, err
}

// parseVersion parses eight bytes. A later minor version is treated as the latest that we know.
func parseVersion(b []byte, invalid error) (web.Version, error) {
	switch {
	case string(b[:5]) != "HTTP/" || b[5]-'0' > 9 || b[6] != '.' || b[7]-'0' > 9:
		return 0, invalid
	case b[5] != '1':
		return 0, errVersion
	case b[7] == '0':
		return web.HTTP10, nil
	}
	return web.HTTP11, nil
}

// terms are what a header says about its message's framing and its connection.
type terms struct {
	length          int64 // -1 without a Content-Length
	chunked         bool
	closes          bool // no message follows this one
	expectsContinue bool
	expectsMore     bool // than that
	hosts           int
	host            []byte
}

// read follows RFC 9112, section 6.3, and refuses all that two parsers could frame differently.
func (t *terms) read(h web.Header, version web.Version) error {
	*t = terms{length: -1}
	coded, codings, keepAlive := false, 0, false
	for i := range h {
		switch name, value := h[i].Name, h[i].Value; len(name) {
		case len("Host"):
			if httpseam.EqualFold(name, "Host") {
				t.hosts, t.host = t.hosts+1, value
			}
		case len("Expect"):
			if httpseam.EqualFold(name, "Expect") && version == web.HTTP11 {
				for expectation := range httpseam.Elements(value) {
					t.expectsContinue = httpseam.EqualFold(expectation, "100-continue")
					t.expectsMore = t.expectsMore || !t.expectsContinue
				}
			}
		case len("Connection"):
			if httpseam.EqualFold(name, "Connection") {
				t.closes = t.closes || httpseam.HasElement(value, "close")
				keepAlive = keepAlive || version == web.HTTP10 && httpseam.HasElement(value, "keep-alive")
			}
		case len("Content-Length"):
			if httpseam.EqualFold(name, "Content-Length") {
				n, ok := httpseam.ParseLength(value)
				if !ok || t.length >= 0 && n != t.length {
					return errBadLength
				}
				t.length = n
			}
		case len("Transfer-Encoding"):
			if httpseam.EqualFold(name, "Transfer-Encoding") {
				coded = true
				for coding := range httpseam.Elements(value) {
					if t.chunked {
						return errAmbiguous
					}
					codings, t.chunked = codings+1, httpseam.EqualFold(coding, "chunked")
				}
			}
		}
	}
	t.closes = t.closes || version == web.HTTP10 && !keepAlive
	switch {
	case coded && (!t.chunked || t.length >= 0 || version == web.HTTP10):
		return errAmbiguous
	case codings > 1:
		return errCoding
	}
	return nil
}
