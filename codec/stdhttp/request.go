package stdhttp

import (
	"errors"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
)

var (
	errBadTarget  = errors.New("malformed request target")
	errBadTrailer = errors.New("a field that frames the body is announced as a trailer")
)

// readHead fills in r, and the URL that it points to, as net/http does. All their strings are cut
// from one.
func readHead(r *http.Request, from *web.Request) error {
	var scratch [1024]byte
	head := append(append(scratch[:0], from.Target...), from.Host...)
	kept := 0
	for _, f := range from.Header {
		if !httpseam.EqualFold(f.Name, "Host") {
			head, kept = append(appendCanonical(head, f.Name), f.Value...), kept+1
		}
	}
	rest := string(head)
	cut := func(like []byte) (s string) {
		s, rest = rest[:len(like)], rest[len(like):]
		return s
	}
	r.Method, r.ContentLength = from.Method, from.ContentLength
	r.RequestURI, r.Host = cut(from.Target), cut(from.Host)
	r.Header = make(http.Header, kept)
	values := make([]string, kept)
	for _, f := range from.Header {
		if httpseam.EqualFold(f.Name, "Host") {
			continue
		}
		name, value := cut(f.Name), cut(f.Value)
		if earlier := r.Header[name]; earlier != nil {
			r.Header[name] = append(earlier, value)
		} else {
			values[0] = value
			r.Header[name], values = values[:1:1], values[1:]
		}
	}
	if parseTarget(r.URL, r.Method, r.RequestURI) != nil {
		return errBadTarget
	}
	if from.Version >= web.HTTP2 {
		applyHTTP2(r, from)
		return nil
	}
	return applyHTTP1(r, from)
}

// appendCanonical appends a valid name as [http.CanonicalHeaderKey] spells it.
func appendCanonical(out, name []byte) []byte {
	upper := true
	for _, c := range name {
		if upper && 'a' <= c && c <= 'z' || !upper && 'A' <= c && c <= 'Z' {
			c ^= 'a' - 'A'
		}
		out, upper = append(out, c), c == '-'
	}
	return out
}

// plainPathBytes stand for themselves in a path, and package url never escapes them.
var plainPathBytes = func() (set httpseam.ByteSet) {
	for c := range set {
		path := "/" + string([]byte{byte(c)})
		set[c] = (&url.URL{Path: path}).EscapedPath() == path
	}
	return set
}()

// parseTarget is [url.ParseRequestURI], which the usual target can do without.
func parseTarget(u *url.URL, method, target string) error {
	path, query, asks := strings.Cut(target, "?")
	if strings.HasPrefix(path, "/") && httpseam.Span(&plainPathBytes, path) == len(path) && httpseam.SpanFrom(' ', query) == len(query) {
		u.Path, u.RawQuery, u.ForceQuery = path, query, asks && query == ""
		return nil
	}
	authority := method == http.MethodConnect
	if authority {
		target = "http://" + target
	}
	parsed, err := url.ParseRequestURI(target)
	if err != nil {
		return err
	}
	if *u = *parsed; authority {
		u.Scheme = ""
	}
	return nil
}

func applyHTTP1(r *http.Request, from *web.Request) error {
	r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/1.1", 1, 1
	r.Close = from.Header.HasToken("Connection", "close")
	if from.Version == web.HTTP10 {
		r.Proto, r.ProtoMinor = "HTTP/1.0", 0
		r.Close = r.Close || !from.Header.HasToken("Connection", "keep-alive")
	}
	h := r.Header
	if first(h["Pragma"]) == "no-cache" && h["Cache-Control"] == nil {
		h["Cache-Control"] = []string{"no-cache"}
	}
	if lengths := h["Content-Length"]; len(lengths) > 1 { // the server has seen that they agree
		h["Content-Length"] = lengths[:1:1]
	}
	if r.ContentLength >= 0 {
		return nil
	}
	delete(h, "Transfer-Encoding")
	if r.TransferEncoding = []string{"chunked"}; !announceTrailer(r) {
		return errBadTrailer
	}
	return nil
}

func applyHTTP2(r *http.Request, from *web.Request) {
	r.Proto, r.ProtoMajor = "HTTP/2.0", 2
	if cookies := r.Header["Cookie"]; len(cookies) > 1 {
		r.Header["Cookie"] = []string{strings.Join(cookies, "; ")}
	}
	if from.Header.HasToken("Expect", "100-continue") {
		delete(r.Header, "Expect")
	}
	announceTrailer(r)
}

// announceTrailer moves the names in the Trailer field to r.Trailer, and reports whether all may be there.
func announceTrailer(r *http.Request) (ok bool) {
	ok = true
	for name := range fieldNames(r.Header["Trailer"]) {
		if frames(name) {
			ok = false
			continue
		}
		if r.Trailer == nil {
			r.Trailer = http.Header{}
		}
		r.Trailer[name] = nil
	}
	delete(r.Header, "Trailer")
	return ok
}

// frames reports whether a field says where a body ends, and so belongs in a final head only.
func frames(name string) bool {
	return name == "Transfer-Encoding" || name == "Content-Length" || name == "Trailer"
}

// fieldNames yields the canonical names in comma-separated lists.
func fieldNames(lists []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, list := range lists {
			for name := range httpseam.Elements([]byte(list)) {
				if !yield(http.CanonicalHeaderKey(string(name))) {
					return
				}
			}
		}
	}
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
