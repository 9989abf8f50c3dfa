package web

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

// A Version is a version of HTTP.
type Version uint8

// The versions.
const (
	HTTP10 Version = 10
	HTTP11 Version = 11
	HTTP2  Version = 20
)

// String returns the version as HTTP/1 spells it, such as "HTTP/1.1".
func (v Version) String() string {
	return "HTTP/" + strconv.Itoa(int(v/10)) + "." + strconv.Itoa(int(v%10))
}

// A Request is borrowed along with its [Reply]. Its slices are read-only views of the receive buffer:
// to keep one past the call in hand, copy it, as string(r.Path) does.
type Request struct {
	Method  string
	Version Version
	// Target is as it was sent, such as "/a%20b?q=1".
	Target []byte
	// Path is the target's path with its escapes decoded, such as "/a b". It is not cleaned, so it
	// may have ".." in it. It is empty for CONNECT.
	Path []byte
	// RawQuery is what follows the target's question mark. See [Request.Query].
	RawQuery []byte
	// Host is the host, and perhaps the port, that the request is for.
	Host   []byte
	Header Header
	// ContentLength is the length of the body, or -1 if the client has not said.
	ContentLength int64

	// Body is the whole body, in a handler that [Gather] calls.
	Body []byte
	// Trailer is set once the body has ended.
	Trailer Header

	rawPath []byte
	route   *route
	x       *exchange // nil in a clone
}

// Channel returns the connection that the request came on, or nil for a clone.
func (r *Request) Channel() *engine.Channel {
	if r.x == nil {
		return nil
	}
	return r.x.c.Channel()
}

// Context returns a context that ends when the client leaves or the reply has ended. It may be kept.
func (r *Request) Context() context.Context {
	if r.x == nil {
		return context.Background()
	}
	return r.x.context()
}

// Clone returns a copy that is the caller's to keep. It has a body only if that was gathered.
func (r *Request) Clone() *Request {
	clone := new(Request)
	r.cloneTo(clone, new(arena))
	return clone
}

func (r *Request) cloneTo(clone *Request, memory *arena) {
	header := append(clone.Header[:0], r.Header...)
	*clone = *r
	clone.x, clone.Header, clone.Body, clone.Trailer = nil, header, bytes.Clone(r.Body), r.Trailer.Clone()
	clone.moveTo(memory)
}

// moveTo has the head's views point into memory.
func (r *Request) moveTo(memory *arena) {
	*memory = slices.Grow(*memory, 3*len(r.Target)+len(r.Host)+r.Header.size())
	for _, view := range [...]*[]byte{&r.Target, &r.Path, &r.rawPath, &r.RawQuery, &r.Host} {
		memory.keep(view)
	}
	memory.keepHeader(r.Header)
}

// Query returns the first value of a query parameter, decoded, or nil if there is none. A pair with
// a bad escape counts as absent.
func (r *Request) Query(name string) []byte {
	for pair := range bytes.SplitSeq(r.RawQuery, []byte{'&'}) {
		key, value, hasValue := bytes.Cut(pair, []byte{'='})
		if key, ok := unescape(key, true); !ok || string(key) != name {
			continue
		}
		if !hasValue {
			return []byte{}
		}
		if value, ok := unescape(value, true); ok {
			return value
		}
	}
	return nil
}

var (
	errBadTarget = Error(http.StatusBadRequest, "malformed request target")
	errBadHost   = Error(http.StatusBadRequest, "malformed host")
	root         = []byte("/")
)

// parseTarget takes apart the four forms of RFC 9112, section 3.2.
func (r *Request) parseTarget() error {
	path := r.Target
	r.Path, r.rawPath, r.RawQuery = nil, nil, nil
	if !isHost(r.Host) {
		return errBadHost
	}
	switch {
	case r.Method == http.MethodConnect:
		port := path[bytes.LastIndexByte(path, ':')+1:]
		if _, ok := httpseam.ParseLength(port); !ok || len(port)+1 >= len(path) || !isHost(path) {
			return errBadTarget
		}
		r.Host = path
		return nil
	case len(path) > 0 && path[0] == '/':
	case string(path) == "*" && r.Method == http.MethodOptions:
	default:
		scheme, rest, _ := bytes.Cut(path, []byte("://"))
		n := httpseam.Span(&httpseam.HostBytes, rest)
		if r.Host, path = rest[:n], rest[n:]; n == 0 || len(path) > 0 && path[0] != '/' && path[0] != '?' ||
			!httpseam.EqualFold(scheme, "http") && !httpseam.EqualFold(scheme, "https") {
			return errBadTarget
		}
	}
	return r.parsePath(path)
}

// parsePath makes one pass, since most paths are too short for a vector search to pay.
func (r *Request) parsePath(path []byte) error {
	escaped := false
	for i, c := range path {
		if c == '?' {
			path, r.RawQuery = path[:i:i], path[i+1:]
			break
		}
		escaped = escaped || c == '%'
	}
	if len(path) == 0 {
		path = root[:1:1]
	}
	decoded := path
	if escaped {
		var ok bool
		if decoded, ok = unescape(path, false); !ok {
			return errBadTarget
		}
	}
	r.Path, r.rawPath = decoded, path
	return nil
}

func isHost(s []byte) bool { return httpseam.Span(&httpseam.HostBytes, s) == len(s) }

// unescape decodes percent escapes, and in a query plus signs. It allocates only if there are any.
func unescape(s []byte, query bool) (decoded []byte, ok bool) {
	if bytes.IndexByte(s, '%') < 0 && (!query || bytes.IndexByte(s, '+') < 0) {
		return s, true
	}
	decode := url.PathUnescape
	if query {
		decode = url.QueryUnescape
	}
	text, err := decode(string(s))
	return []byte(text), err == nil
}
