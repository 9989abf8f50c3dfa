package frame

import (
	"sync"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// An envelope turns a message into a frame.
type envelope struct {
	head     []byte
	replaces int // how many of the message's first bytes the head stands in for
	tail     string
}

// smallMessage is the size up to which copying a message costs less than sharing its memory.
const smallMessage = 2 << 10

// A workspace is what one write needs. Pooling it keeps it off idle connections.
type workspace struct {
	scratch [2 * smallMessage]byte
	pieces  bufpool.Composite
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

type encoder struct{ format framer }

// OnWrite passes a frame on in one write, since the handler before may frame its writes in turn.
func (e encoder) OnWrite(c *engine.Context, msg any) error {
	b, ok := msg.(*bufpool.Buf)
	if !ok {
		return c.Write(msg)
	}
	content := b.Bytes()
	if content == nil {
		content = []byte{}
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	wrapping, err := e.format.wrap(w.scratch[:0], content, int64(len(content)))
	if err != nil {
		return err
	}
	if b.Discard(wrapping.replaces); b.Len() <= smallMessage {
		return c.WriteBytes(append(append(wrapping.head, b.Bytes()...), wrapping.tail...))
	}
	defer w.pieces.Reset()
	_, _ = w.pieces.Write(wrapping.head)
	w.pieces.Append(b)
	_, _ = w.pieces.Write(append(w.scratch[:0], wrapping.tail...))
	return c.Write(&w.pieces)
}

// OnWriteFile sends a file as one frame, in the formats that need not see its bytes.
func (e encoder) OnWriteFile(c *engine.Context, region *engine.FileRegion) error {
	wrapping, err := e.format.wrap(nil, nil, region.Length)
	if err == nil && len(wrapping.head) > 0 {
		err = c.WriteBytes(wrapping.head)
	}
	if err != nil {
		return err
	}
	return c.Write(region)
}
