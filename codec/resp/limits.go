package resp

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/whorl-engine/whorl/codec"
)

// ErrMalformed says that the peer has sent something that is not RESP. Input past a limit gives
// [codec.ErrTooLong] instead.
var ErrMalformed = errors.New("resp: malformed input")

// Limits bound one inbound command or reply. A zero field takes its default, and a nil pointer all.
type Limits struct {
	// MaxSize is its size on the wire. The default is 64 MiB.
	MaxSize int
	// MaxElements counts a command's arguments, or the values at all depths of a reply. The default
	// is 1,048,576.
	MaxElements int
	// MaxDepth is how many aggregates of a reply may lie inside one another. The default is 32.
	MaxDepth int
	// MaxInline is the size of an inline command. The default is 64 KiB.
	MaxInline int
}

var defaultLimits = Limits{MaxSize: 64 << 20, MaxElements: 1 << 20, MaxDepth: 32, MaxInline: 64 << 10}

func (l *Limits) resolved() *Limits {
	if l == nil {
		return &defaultLimits
	}
	if min(l.MaxSize, l.MaxElements, l.MaxDepth, l.MaxInline) < 0 {
		panic(fmt.Sprintf("resp: a limit is negative: %+v", *l))
	}
	return &Limits{
		MaxSize: cmp.Or(l.MaxSize, defaultLimits.MaxSize), MaxElements: cmp.Or(l.MaxElements, defaultLimits.MaxElements),
		MaxDepth: cmp.Or(l.MaxDepth, defaultLimits.MaxDepth), MaxInline: cmp.Or(l.MaxInline, defaultLimits.MaxInline),
	}
}

// An inputError has a reason that suits both a log and the peer.
type inputError struct {
	kind   error
	reason string
}

func (e *inputError) Error() string { return "resp: " + e.reason }
func (e *inputError) Unwrap() error { return e.kind }

func malformed(format string, args ...any) error {
	return &inputError{ErrMalformed, fmt.Sprintf(format, args...)}
}

func pastLimit(what string, limit int, unit string) error {
	return &inputError{codec.ErrTooLong, fmt.Sprintf("%s is past the limit of %d %s", what, limit, unit)}
}
