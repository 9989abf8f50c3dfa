package resp

import (
	"errors"
	"slices"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
)

// Client returns a handler for one channel that encodes each *[Command] and passes on each reply as a
// *[Value]. It reads both versions of the protocol. Replies come in the order of their commands, with
// any [KindPush] between them. Bad input is an error as package codec describes. It panics if a limit
// is negative.
func Client(limits *Limits) engine.Handler { return &client{limits: limits.resolved()} }

// A client reads a reply twice. The first pass checks it as it arrives, and can stop at any byte.
// The second runs once it is whole, and so can point into it.
type client struct {
	codec.Stream
	limits *Limits

	at, searched int // how far the first pass has got, and has looked for a line end
	elements     int // that the reply has, or has announced
	hasParts     bool
	open         []frame // the innermost last

	reply Value
	parts []Value // of the reply, at all depths
}

// A frame is a value whose parts have not all come.
type frame struct {
	kind     Kind
	streamed bool
	left     int // below zero if streamed: minus the number so far
}

// Decode implements [codec.Decoder].
func (d *client) Decode(c *engine.Context, in *bufpool.Buf) error {
	p := in.Bytes()[:min(in.Len(), d.limits.MaxSize)]
	for whole := false; !whole; {
		next, err := readToken(&d.reply, p, d.at, d.searched)
		if err == nil {
			d.at, d.searched = next, 0
			whole, err = d.check(&d.reply)
		}
		switch {
		case err == nil:
		case !errors.Is(err, errShort):
			return err
		case next > d.limits.MaxSize:
			return pastLimit("a reply", d.limits.MaxSize, "bytes")
		default:
			d.searched, d.reply = len(p), Value{}
			return d.Need(next)
		}
	}
	if d.hasParts { // or else the first pass has read all there is
		d.parts = slices.Grow(d.parts, d.elements)
		d.build(&d.reply, p, 0)
	}
	defer d.reset()
	in.Discard(d.at)
	c.FireRead(&d.reply)
	return nil
}

func (d *client) reset() {
	if clear(d.parts); cap(d.parts) > keptElements {
		d.parts = nil
	}
	d.reply, d.parts, d.at, d.elements, d.hasParts = Value{}, d.parts[:0], 0, 0, false
}

// check places a token in the reply, and reports whether that is now whole.
func (d *client) check(token *Value) (whole bool, err error) {
	var parent frame
	if len(d.open) > 0 {
		parent = d.open[len(d.open)-1]
	}
	switch inString := parent.kind == KindBulk; {
	case inString != (token.kind == chunkPrefix):
		return false, malformed("a streamed string must consist of chunks, and nothing else may")
	case token.kind == endPrefix && (!parent.streamed || parent.kind == KindMap && parent.left%2 != 0):
		return false, malformed("an end marker is out of place")
	case token.kind == endPrefix || inString && len(token.data) == 0:
		d.open = d.open[:len(d.open)-1]
		return d.finishPart(), nil
	}
	if parent.streamed {
		d.elements++
	}
	parts := token.announced()
	if parts > int64(d.limits.MaxElements-d.elements) {
		return false, pastLimit("a reply", d.limits.MaxElements, "elements")
	}
	if !token.hasParts() {
		return d.finishPart(), nil
	}
	if len(d.open) == d.limits.MaxDepth {
		return false, pastLimit("a reply's nesting", d.limits.MaxDepth, "levels")
	}
	if d.hasParts = true; token.number == 0 && parts == 0 {
		return d.finishPart(), nil
	}
	d.elements += int(parts)
	d.open = append(d.open, frame{token.kind, token.number == streamedLength, int(parts)})
	return false, nil
}

// announced returns how many parts a header promises. Attributes count the value that they describe.
func (v *Value) announced() int64 {
	switch n := max(v.number, 0); v.kind {
	case KindMap:
		return 2 * n
	case attributePrefix:
		return 2*n + 1
	case KindArray, KindSet, KindPush:
		return n
	}
	return 0
}

// finishPart counts a complete value towards those around it, and reports whether none is left open.
func (d *client) finishPart() bool {
	for ; len(d.open) > 0; d.open = d.open[:len(d.open)-1] {
		parent := &d.open[len(d.open)-1]
		if parent.left--; parent.left != 0 {
			return false
		}
	}
	return true
}

// build is the second pass. It reads into v the value at an offset, and returns the offset that follows.
func (d *client) build(v *Value, p []byte, at int) int {
	at, _ = readToken(v, p, at, 0)
	if !v.hasParts() {
		return at
	}
	if v.number == streamedLength {
		return d.buildStreamed(v, p, at)
	}
	first := len(d.parts)
	end := first + int(v.announced())
	d.parts = d.parts[:end]
	v.number, v.elements = 0, d.parts[first:end:end]
	for i := range v.elements {
		at = d.build(&v.elements[i], p, at)
	}
	if v.kind == attributePrefix {
		// The described value and its attributes change places.
		last := len(v.elements) - 1
		slot, pairs := &v.elements[last], v.elements[:last:last]
		*v = *slot
		*slot = Map(append(pairs, v.Attributes()...)...)
		v.attributes = slot
	}
	return at
}

// buildStreamed allocates, since the parts' number is not known ahead. Redis never streams.
func (d *client) buildStreamed(v *Value, p []byte, at int) int {
	v.number = 0
	for {
		var part Value
		switch at = d.build(&part, p, at); {
		case part.kind == endPrefix || part.kind == chunkPrefix && len(part.data) == 0:
			return at
		case part.kind == chunkPrefix:
			v.data = append(v.data, part.data...)
		default:
			v.elements = append(v.elements, part)
		}
	}
}

// OnWrite implements [engine.WriteHandler].
func (d *client) OnWrite(c *engine.Context, msg any) error {
	cmd, ok := msg.(*Command)
	if !ok {
		return c.Write(msg)
	}
	if len(cmd.Args) == 0 {
		return errors.New("resp: a command has no name")
	}
	e := takeEncoder(c, RESP2)
	e.header(KindArray, int64(len(cmd.Args)))
	for _, arg := range cmd.Args {
		e.bulk(KindBulk, "", arg)
	}
	return e.finish()
}

// OnWriteFile implements [engine.FileHandler].
func (d *client) OnWriteFile(c *engine.Context, region *engine.FileRegion) error {
	return c.Write(region)
}
