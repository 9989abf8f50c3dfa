package http1

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
)

var (
	errBadChunk   = malformed("malformed chunk")
	errExtensions = web.Error(http.StatusRequestEntityTooLarge, "the chunk extensions are too long")
)

type bodyState uint8

const (
	noBody bodyState = iota // or no more of it
	inBody                  // of a known length
	untilEOF
	atChunk
	inChunk
	afterChunk
	inTrailer
)

// A bodyDecoder takes the framing off a body.
type bodyDecoder struct {
	state    bodyState
	left     int64 // of the body or the chunk
	searched int   // for the end of a chunk's first line
	overhead int64 // by how much extensions have outweighed data
	trailer  web.Header
	view     bufpool.View
}

// begin starts on a body of the given length, or a chunked one if that is negative.
func (d *bodyDecoder) begin(length int64) {
	d.state, d.left, d.searched, d.overhead, d.trailer = inBody, length, 0, 0, d.trailer[:0]
	if length == 0 {
		d.state = noBody
	} else if length < 0 {
		d.state = atChunk
	}
}

// step consumes the next part of the body. If that is data or the end, it is lent to take.
func (d *bodyDecoder) step(in *bufpool.Buf, s *section, take func(piece *bufpool.Buf, last bool)) (err error) {
	b := in.Bytes()
	var used, data int
	switch d.state {
	case untilEOF:
		used, data = len(b), len(b)
	case inBody, inChunk:
		data = int(min(int64(len(b)), d.left))
		if used, d.left = data, d.left-int64(data); d.left == 0 && d.state == inBody {
			d.state = noBody
		} else if d.left == 0 {
			d.state = afterChunk
		}
	case afterChunk:
		if whole, ok := endsLine(b); !ok {
			return errBadChunk
		} else if !whole {
			return bufpool.ErrShort
		}
		used, d.state = len("\r\n"), atChunk
	case atChunk:
		if used, err = d.startChunk(b, s.limits.MaxChunkExtension); err != nil {
			return err
		}
	case inTrailer:
		if s.incomplete(b, d.trailer) {
			return bufpool.ErrShort
		}
		if d.trailer, used, err = s.fields(b, 0, d.trailer[:0]); err != nil {
			return err
		}
		d.state = noBody
	}
	piece := d.view.Of(in, 0, data)
	defer d.view.Clear()
	if in.Discard(used); data > 0 || d.state == noBody {
		take(piece, d.state == noBody)
	}
	return nil
}

// Rechunk implements [httpseam.Rechunker].
func (x *exchange) Rechunk(data []byte, trailer []httpseam.Field) (out []byte) {
	state, size := x.body.state, int64(len(data))
	if state == inChunk {
		size += x.body.left
	}
	if size > 0 {
		out = append(appendChunkSize(out, size), data...)
	}
	if state == inChunk || state == afterChunk {
		return out
	}
	if size > 0 {
		out = append(out, "\r\n"...)
	}
	if state != atChunk {
		out = appendChunkSize(out, 0)
	}
	if state == noBody {
		for _, field := range trailer {
			out = fmt.Appendf(out, "%s: %s\r\n", field.Name, field.Value)
		}
		out = append(out, "\r\n"...)
	}
	return out
}

func (d *bodyDecoder) startChunk(b []byte, limit int) (n int, err error) {
	b = b[:min(len(b), limit)]
	lf := bytes.IndexByte(b[d.searched:], '\n')
	if lf < 0 {
		if d.searched = len(b); len(b) == limit {
			return 0, errExtensions
		}
		return 0, bufpool.ErrShort
	}
	n, d.searched = d.searched+lf+1, 0
	line, ok := bytes.CutSuffix(b[:n], []byte("\r\n"))
	size, digits := parseHex(line)
	extensions := httpseam.TrimSpace(line[digits:])
	if !ok || digits == 0 || len(extensions) > 0 && (extensions[0] != ';' || !httpseam.IsValue(extensions)) {
		return 0, errBadChunk
	}
	// Each chunk may have a short extension, but a body must not consist of them.
	const allowance = 128
	if d.overhead = max(d.overhead+int64(n)-allowance-min(size, 1<<40), 0); d.overhead > int64(limit) {
		return 0, errExtensions
	}
	if d.left, d.state = size, inChunk; size == 0 {
		d.state = inTrailer
	}
	return n, nil
}

// parseHex parses the digits at the start of b. There are none if their value is too large.
func parseHex(b []byte) (value int64, digits int) {
	for _, c := range b {
		digit := c - '0'
		if letter := (c | 0x20) - 'a'; letter < 6 {
			digit = 10 + letter
		} else if digit > 9 {
			break
		}
		if value >= 1<<59 {
			return 0, 0
		}
		value, digits = value<<4|int64(digit), digits+1
	}
	return value, digits
}

func appendChunkSize(out []byte, size int64) []byte {
	return append(strconv.AppendInt(out, size, 16), "\r\n"...)
}
