package resp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/whorl-engine/whorl/engine"
)

// A Protocol is a version of RESP. Writing one to a [Server]'s channel has the replies after it
// encoded in that version, as HELLO asks. The first is RESP2.
type Protocol int

// The versions.
const (
	RESP2 Protocol = 2
	RESP3 Protocol = 3
)

// pieceSize is how much is gathered for one write. A longer string is written from where it is.
const pieceSize = 16 << 10

// loopState is what the channels of a loop share, so that an idle one has none of it.
type loopState struct {
	reply   Value // lent by Write
	encoder encoder
}

var loops = engine.NewLocal(func(*engine.Loop) *loopState { return new(loopState) })

// Write is [engine.Context.Write] for a Value, without the allocation of putting one in an interface.
func Write(c *engine.Context, v Value) error {
	lent := &loops.Get(c.Channel().Loop()).reply
	outer := *lent // writes can nest
	*lent = v
	err := c.Write(lent)
	*lent = outer
	return err
}

// An encoder writes one message, and keeps the first error.
type encoder struct {
	c        *engine.Context
	protocol Protocol
	out      []byte
	err      error
}

func takeEncoder(c *engine.Context, protocol Protocol) *encoder {
	e := &loops.Get(c.Channel().Loop()).encoder
	if e.c != nil { // a handler that it writes to is writing on another channel
		e = new(encoder)
	}
	e.c, e.protocol = c, protocol
	return e
}

// finish writes what is left, and frees e for the next message.
func (e *encoder) finish() error {
	e.drain()
	err := e.err
	if e.c, e.err = nil, nil; cap(e.out) > 4*pieceSize {
		e.out = nil
	}
	return err
}

func (e *encoder) drain() {
	e.write(e.out)
	e.out = e.out[:0]
}

func (e *encoder) write(p []byte) {
	if e.err == nil && len(p) > 0 {
		e.err = e.c.WriteBytes(p)
	}
}

func (e *encoder) header(kind Kind, n int64) {
	if uint64(n) < 10 {
		e.out = append(e.out, byte(kind), '0'+byte(n), '\r', '\n')
		return
	}
	e.out = append(strconv.AppendInt(append(e.out, byte(kind)), n, 10), '\r', '\n')
}

// bulk encodes text or data, whichever is not empty. The same goes for line.
func (e *encoder) bulk(kind Kind, text string, data []byte) {
	e.header(kind, int64(len(text)+len(data)))
	switch {
	case len(data) >= pieceSize:
		e.drain()
		e.write(data)
	case len(text) >= pieceSize:
		if e.drain(); e.err == nil {
			e.err = e.c.Write(text)
		}
	default:
		e.out = append(append(e.out, text...), data...)
	}
	if e.out = append(e.out, '\r', '\n'); len(e.out) >= pieceSize {
		e.drain()
	}
}

// line turns CR and LF into spaces, so that text from a peer cannot pass for another reply.
func (e *encoder) line(kind Kind, text string, data []byte) {
	start := len(e.out)
	out := append(append(append(e.out, byte(kind)), text...), data...)
	for i := start; i < len(out); i++ {
		if out[i] == '\r' || out[i] == '\n' {
			out[i] = ' '
		}
	}
	e.out = append(out, '\r', '\n')
}

func (e *encoder) value(v *Value) {
	if v.attributes != nil && e.protocol == RESP3 {
		e.aggregate(attributePrefix, v.attributes.elements)
	}
	switch v.kind {
	case KindBulk:
		e.bulk(KindBulk, v.text, v.data)
	case KindSimple:
		e.line(KindSimple, v.text, v.data)
	case KindInt:
		e.header(KindInt, v.number)
	case KindArray, KindMap, KindSet, KindPush:
		e.aggregate(v.kind, v.elements)
	default:
		if v.kind == KindVerbatim && v.number != formatSize-1 {
			e.err = cmp.Or(e.err, fmt.Errorf("resp: the format %q of a verbatim string does not have three bytes", v.Format()))
		} else if e.protocol == RESP3 {
			e.scalar3(v)
		} else {
			e.scalar2(v)
		}
	}
}

func (e *encoder) aggregate(kind Kind, elements []Value) {
	n, paired := len(elements), kind == KindMap || kind == attributePrefix
	switch {
	case paired && n%2 != 0:
		e.err = cmp.Or(e.err, errors.New("resp: a map has a key without a value"))
	case e.protocol == RESP2:
		kind = KindArray
	case paired:
		n /= 2
	}
	e.header(kind, int64(n))
	for i := range elements {
		if e.value(&elements[i]); len(e.out) >= pieceSize {
			e.drain()
		}
	}
}

func (e *encoder) scalar3(v *Value) {
	switch {
	case v.kind == KindNull:
		e.line(nullPrefix, "", nil)
	case v.kind == KindBool:
		e.line(KindBool, "ft"[v.number:v.number+1], nil)
	case v.kind == KindDouble:
		e.out = append(appendDouble(append(e.out, byte(KindDouble)), v.Float()), '\r', '\n')
	case v.kind == KindVerbatim:
		e.bulk(KindVerbatim, v.text, v.data)
	case v.variant:
		e.bulk(bulkErrorPrefix, v.text, v.data)
	default:
		e.line(v.kind, v.text, v.data)
	}
}

func (e *encoder) scalar2(v *Value) {
	switch {
	case v.kind == KindNull && v.variant:
		e.header(KindArray, nullLength)
	case v.kind == KindNull:
		e.header(KindBulk, nullLength)
	case v.kind == KindError:
		e.line(KindError, v.text, v.data)
	case v.kind == KindBool:
		e.header(KindInt, v.number)
	case v.kind == KindDouble:
		var room [32]byte
		digits := appendDouble(room[:0], v.Float())
		e.header(KindBulk, int64(len(digits)))
		e.out = append(append(e.out, digits...), '\r', '\n')
	case v.kind == KindVerbatim && v.text != "":
		e.bulk(KindBulk, v.text[formatSize:], nil)
	case v.kind == KindVerbatim:
		e.bulk(KindBulk, "", v.data[formatSize:])
	default:
		e.bulk(KindBulk, v.text, v.data)
	}
}

// appendDouble uses an exponent where C's %.17g would, as Redis does.
func appendDouble(b []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(b, "nan"...)
	case math.IsInf(f, 1):
		return append(b, "inf"...)
	case math.IsInf(f, -1):
		return append(b, "-inf"...)
	case size >= 1e-4 && size < 1e17:
		return strconv.AppendFloat(b, f, 'f', -1, 64)
	}
	return strconv.AppendFloat(b, f, 'g', -1, 64)
}
