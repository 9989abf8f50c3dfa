package web

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
)

// Routes maps patterns to handlers. A pattern is a path, with a method and a space before it unless
// it is for any method. GET also matches HEAD.
//
//	"/echo"                 that path only
//	"GET /users/{id}"       one segment that is not empty, for [Request.Param]
//	"GET /files/{name...}"  all the rest
//
// Where several match, the first segment in which they differ decides: a literal before {id} before
// {name...}. Then one with a method comes before one without.
type Routes map[string]Handler

type route struct {
	pattern  string
	method   string
	segments []segment
	fixed    string // the path, if it has no parameter
	handler  Handler
}

type segment struct {
	kind segmentKind
	text string // the literal, or the parameter's name
}

type segmentKind int

const (
	literal segmentKind = iota
	single
	remainder
)

// Route returns a handler that calls the one whose pattern matches. If none does the status is 404,
// or 405 if only the method is wrong. It panics if a pattern is malformed or two are equivalent.
func Route(routes Routes) Handler {
	table := make([]*route, 0, len(routes))
	for pattern, h := range routes {
		table = append(table, parseRoute(pattern, h))
	}
	slices.SortFunc(table, compareRoutes)
	for i := 1; i < len(table); i++ {
		if compareRoutes(table[i-1], table[i]) == 0 {
			panic(fmt.Sprintf("web: the patterns %q and %q match the same requests", table[i-1].pattern, table[i].pattern))
		}
	}
	return func(w *Reply, r *Request) error {
		escaped := len(r.rawPath) != len(r.Path)
		for _, rt := range table {
			if rt.allows(r.Method) && rt.matches(r.rawPath, escaped) {
				r.route = rt
				return rt.handler(w, r)
			}
		}
		return refuseRoute(w, r, table)
	}
}

var errNotFound = Error(http.StatusNotFound, "")

func refuseRoute(w *Reply, r *Request, table []*route) error {
	var allowed []string
	for _, rt := range table {
		if rt.matches(r.rawPath, true) {
			if allowed = append(allowed, rt.method); rt.method == http.MethodGet {
				allowed = append(allowed, http.MethodHead)
			}
		}
	}
	if len(allowed) == 0 {
		return errNotFound
	}
	slices.Sort(allowed)
	w.SetHeader("Allow", strings.Join(slices.Compact(allowed), ", "))
	return Error(http.StatusMethodNotAllowed, "")
}

func parseRoute(pattern string, h Handler) *route {
	rt := &route{pattern: pattern, handler: h}
	path := pattern
	if method, rest, ok := strings.Cut(pattern, " "); ok && httpseam.IsToken(method) {
		rt.method, path = method, rest
	}
	valid := h != nil && strings.HasPrefix(path, "/")
	texts := strings.Split(path, "/")[1:]
	for i, text := range texts {
		s := segment{text: text}
		if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
			s = segment{single, text[1 : len(text)-1]}
			if name, ok := strings.CutSuffix(s.text, "..."); ok {
				s = segment{remainder, name}
			}
			valid = valid && s.text != "" && (s.kind == single || i == len(texts)-1)
		}
		valid = valid && !strings.ContainsAny(s.text, "{}")
		rt.segments = append(rt.segments, s)
	}
	if !strings.Contains(path, "{") {
		rt.fixed = path
	}
	if !valid {
		panic(fmt.Sprintf(`web: the route %q needs a handler and a pattern like "GET /users/{id}"`, pattern))
	}
	return rt
}

// compareRoutes puts the more specific first.
func compareRoutes(a, b *route) int {
	order := slices.CompareFunc(a.segments, b.segments, func(x, y segment) int {
		if x.kind != literal || y.kind != literal {
			return int(x.kind - y.kind)
		}
		return strings.Compare(x.text, y.text)
	})
	if order != 0 {
		return order
	}
	return strings.Compare(b.method, a.method) // HEAD, then GET, then any
}

func (rt *route) allows(method string) bool {
	return rt.method == "" || rt.method == method || rt.method == http.MethodGet && method == http.MethodHead
}

// matches goes by the path as it was sent, so that an escaped slash does not part segments.
func (rt *route) matches(path []byte, escaped bool) bool {
	if rt.fixed != "" && !escaped {
		return string(path) == rt.fixed
	}
	for _, s := range rt.segments {
		if len(path) == 0 || path[0] != '/' {
			return false
		}
		if s.kind == remainder {
			return true
		}
		var text []byte
		if text, path = cutSegment(path); escaped {
			text, _ = unescape(text, false)
		}
		if s.kind == literal && string(text) != s.text || s.kind == single && len(text) == 0 {
			return false
		}
	}
	return len(path) == 0
}

// cutSegment splits a path that starts with a slash before its second.
func cutSegment(path []byte) (first, rest []byte) {
	if i := bytes.IndexByte(path[1:], '/'); i >= 0 {
		return path[1 : 1+i : 1+i], path[1+i:]
	}
	return path[1:], nil
}

// Param returns the part of the path, decoded, that matched {name} or {name...} in the pattern of
// the request's route. It is nil if the pattern has no such part.
func (r *Request) Param(name string) []byte {
	return r.param(func(s segment) bool { return s.kind != literal && s.text == name })
}

func (r *Request) param(wanted func(segment) bool) []byte {
	if r.route == nil {
		return nil
	}
	path := r.rawPath
	for _, s := range r.route.segments {
		text := path[1:]
		if s.kind != remainder {
			text, path = cutSegment(path)
		}
		if wanted(s) {
			text, _ = unescape(text, false)
			return text
		}
	}
	return nil
}
