package http2

import (
	"net/http"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
)

var (
	errBadField   = &violation{protocolError, "a header field is malformed, or not allowed in HTTP/2"}
	errPseudo     = &violation{protocolError, "a pseudo-header field is missing, repeated, malformed or out of place"}
	errTwoHosts   = &violation{protocolError, "a request names two hosts"}
	errBadLength  = &violation{protocolError, "a body does not match its content-length"}
	errBadTrailer = &violation{protocolError, "a trailer does not end its stream"}

	errLongTarget  = &web.StatusError{Status: http.StatusRequestURITooLong, Message: "the request's target is too long"}
	errLongHeader  = &web.StatusError{Status: http.StatusRequestHeaderFieldsTooLarge, Message: "the header is too long or has too many fields"}
	errNoHost      = &web.StatusError{Status: http.StatusBadRequest, Message: "the request names no host"}
	errExpectation = &web.StatusError{Status: http.StatusExpectationFailed, Message: "100-continue is the only expectation that is supported"}
)

// A head is what a request's fields say. The value of one that is absent is nil.
type head struct {
	pseudo      [pseudoFields][]byte
	expectsMore bool // than 100 Continue
}

// readHead fills in the stream's request, or says how it breaks RFC 9113, section 8, or else why it
// is not to be served.
func (st *stream) readHead(list *fieldList) (malformed *violation, refusal *web.StatusError) {
	var h head
	fields := list.fields
	for ; len(fields) > 0 && fields[0].kind < pseudoFields; fields = fields[1:] {
		f := &fields[0]
		if f.badValue || h.pseudo[f.kind] != nil {
			return errPseudo, nil
		}
		h.pseudo[f.kind] = f.value
	}
	r, l := &st.request, &st.s.limits
	if v := st.readFields(fields, &h); v != nil {
		return v, nil
	}
	if !h.readTarget(r) {
		return errPseudo, nil
	}
	if r.Version, r.ContentLength = web.HTTP2, st.left; !st.receiving {
		if r.ContentLength, st.expecting = 0, false; st.left > 0 {
			return errBadLength, nil
		}
	}
	switch {
	case len(r.Target) > l.MaxRequestLine:
		return nil, errLongTarget
	case list.size > st.s.maxHeaderList() || len(r.Header) > l.MaxHeaderFields:
		return nil, errLongHeader
	case r.Host == nil:
		return nil, errNoHost
	case h.expectsMore:
		return nil, errExpectation
	}
	return nil, nil
}

func (h *head) readTarget(r *web.Request) (ok bool) {
	scheme, path := h.pseudo[schemeField], h.pseudo[pathField]
	r.Method, r.Host, r.Target = httpseam.MethodName(h.pseudo[methodField]), h.pseudo[authorityField], path
	switch {
	case r.Method == http.MethodConnect:
		r.Target = r.Host
		return scheme == nil && path == nil && r.Host != nil
	case !httpseam.IsToken(r.Method) || !httpseam.IsToken(scheme) || len(path) == 0:
		return false
	case path[0] == '/':
		return httpseam.SpanFrom('!', path) == len(path)
	}
	return string(path) == "*" && r.Method == http.MethodOptions
}

// readFields sets the request's Header, in which the cookies are one field as they are in HTTP/1.1.
func (st *stream) readFields(fields []field, h *head) *violation {
	header, cookies := st.request.Header[:0], &st.s.scratch.cookies
	firstCookie := -1
	*cookies = (*cookies)[:0]
	for i := range fields {
		f := &fields[i]
		if f.kind != plainField || f.badValue {
			if v := st.readField(f, h); v != nil {
				return v
			}
		}
		if f.kind == cookieField && firstCookie >= 0 {
			joined := &header[firstCookie].Value
			if len(*cookies) == 0 {
				*cookies = append(*cookies, *joined...)
			}
			*cookies = append(append(*cookies, "; "...), f.value...)
			*joined = clip(*cookies)
			continue
		}
		if f.kind == cookieField {
			firstCookie = len(header)
		}
		header = append(header, web.Field{Name: f.name, Value: f.value})
	}
	st.request.Header = header
	return nil
}

func (st *stream) readField(f *field, h *head) *violation {
	if v := f.check(); v != nil {
		return v
	}
	switch f.kind {
	case hostField:
		if host := &h.pseudo[authorityField]; *host == nil {
			*host = f.value
		} else if !httpseam.EqualFold(*host, f.value) {
			return errTwoHosts
		}
	case lengthField:
		n, ok := httpseam.ParseLength(f.value)
		if !ok || st.left >= 0 && n != st.left {
			return errBadLength
		}
		st.left = n
	case expectField:
		if httpseam.EqualFold(f.value, "100-continue") {
			st.expecting = true
		} else if len(f.value) > 0 {
			h.expectsMore = true
		}
	case teField:
		st.takesTrailers = true
	}
	return nil
}

// check says why f cannot be among the regular fields of a head or a trailer.
func (f *field) check() *violation {
	switch {
	case f.kind < pseudoFields:
		return errPseudo
	case f.badValue, f.kind >= connectionField, f.kind == teField && !httpseam.EqualFold(f.value, "trailers"):
		return errBadField
	}
	return nil
}

func (st *stream) onTrailer(list *fieldList, last bool) {
	s := st.s
	trailer := s.scratch.trailer[:0]
	var v *violation
	for i := 0; i < len(list.fields) && v == nil; i++ {
		f := &list.fields[i]
		trailer, v = append(trailer, web.Field{Name: f.name, Value: f.value}), f.check()
	}
	switch s.scratch.trailer = trailer; {
	case !st.receiving:
		st.reject(errStreamClosed)
	case !last:
		st.reject(errBadTrailer)
	case v != nil:
		st.reject(v)
	case list.size > s.limits.MaxHeaderBytes || len(trailer) > s.limits.MaxHeaderFields:
		s.annoy(wasteCost)
		st.receiving = false
		st.refuse(errLongHeader)
	default:
		st.receive(s.scratch.view.OfBytes(nil), true, trailer)
	}
}
