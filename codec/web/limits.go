package web

import (
	"cmp"
	"fmt"
	"time"
)

// Limits bound what a peer may send, and how slowly. A zero field takes its default, and a nil pointer
// all. A function that is given a negative one panics.
type Limits struct {
	// MaxRequestLine is the length of the request line, past which the status is 414. The default is 8 KiB.
	MaxRequestLine int
	// MaxHeaderBytes and MaxHeaderFields bound the header, and also the trailer. Past either the
	// status is 431. The defaults are 64 KiB and 256.
	MaxHeaderBytes, MaxHeaderFields int
	// MaxChunkExtension is the length of the line that starts a chunk, and by how much a body's
	// extensions may outweigh its data. Past it the status is 413. The default is 4 KiB.
	MaxChunkExtension int
	// MaxStreams is how many requests an HTTP/2 connection may have under way. The default is 250.
	MaxStreams int

	// HeaderTimeout is the time from a request's first byte to the end of its head, after which the
	// status is 408. A new connection gets as long to send that byte. The default is 10 seconds.
	HeaderTimeout time.Duration
	// BodyTimeout is the longest silence within a body, after which the status is 408. The default
	// is 30 seconds.
	BodyTimeout time.Duration
	// SendTimeout is how long a client may take nothing of a backlog before its connection is reset.
	// That is checked at this interval, so the reset may take twice as long. The default is 30 seconds.
	SendTimeout time.Duration
	// IdleTimeout is how long a connection is kept between requests. The default is 75 seconds.
	IdleTimeout time.Duration
}

var defaultLimits = Limits{
	MaxRequestLine: 8 << 10, MaxHeaderBytes: 64 << 10, MaxHeaderFields: 256, MaxChunkExtension: 4 << 10, MaxStreams: 250,
	HeaderTimeout: 10 * time.Second, BodyTimeout: 30 * time.Second, SendTimeout: 30 * time.Second,
	IdleTimeout: 75 * time.Second,
}

// WithDefaults returns the limits that are in force.
func (l *Limits) WithDefaults() Limits {
	d := defaultLimits
	if l == nil {
		return d
	}
	return Limits{
		MaxRequestLine:    limitOr(l.MaxRequestLine, d.MaxRequestLine),
		MaxHeaderBytes:    limitOr(l.MaxHeaderBytes, d.MaxHeaderBytes),
		MaxHeaderFields:   limitOr(l.MaxHeaderFields, d.MaxHeaderFields),
		MaxChunkExtension: limitOr(l.MaxChunkExtension, d.MaxChunkExtension),
		MaxStreams:        limitOr(l.MaxStreams, d.MaxStreams),
		HeaderTimeout:     limitOr(l.HeaderTimeout, d.HeaderTimeout),
		BodyTimeout:       limitOr(l.BodyTimeout, d.BodyTimeout),
		SendTimeout:       limitOr(l.SendTimeout, d.SendTimeout),
		IdleTimeout:       limitOr(l.IdleTimeout, d.IdleTimeout),
	}
}

func limitOr[T int | time.Duration](limit, fallback T) T {
	if limit < 0 {
		panic(fmt.Sprint("web: a limit is negative: ", limit))
	}
	return cmp.Or(limit, fallback)
}
