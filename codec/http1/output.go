package http1

import (
	"strconv"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

const (
	// batchSize is how much output is collected before the engine hears of it, and can push back.
	batchSize = 16 << 10
	// largestCopy is the size up to which a piece of a body joins the batch.
	largestCopy = 4 << 10
)

// An output frames messages, and collects small writes so that they cross the pipeline as one.
type output struct {
	c       *engine.Context
	batch   []byte
	chunked bool
}

// endHead adds the field that frames the body, and the empty line.
func (o *output) endHead(length int64, chunked bool) {
	switch o.chunked = chunked; {
	case chunked:
		o.batch = append(o.batch, "Transfer-Encoding: chunked\r\n\r\n"...)
	case length >= 0:
		o.batch = append(strconv.AppendInt(append(o.batch, "Content-Length: "...), length, 10), "\r\n\r\n"...)
	default:
		o.batch = append(o.batch, "\r\n"...)
	}
}

// writePiece adds a piece of a body that is not empty: a buffer or a file region.
func (o *output) writePiece(piece any, size int64) error {
	if o.chunked {
		o.batch = appendChunkSize(o.batch, size)
	}
	if b, ok := piece.(*bufpool.Buf); ok && size <= largestCopy {
		o.batch = append(o.batch, b.Bytes()...)
	} else if err := o.flush(); err != nil {
		return err
	} else if err := o.c.Write(piece); err != nil {
		return err
	}
	if o.chunked {
		o.batch = append(o.batch, "\r\n"...)
	}
	return o.flushIfFull()
}

func (o *output) endBody(trailer httpseam.Lines) {
	if o.chunked {
		o.batch = append(append(append(o.batch, "0\r\n"...), trailer...), "\r\n"...)
	}
}

func (o *output) flushIfFull() error {
	if len(o.batch) < batchSize {
		return nil
	}
	return o.flush()
}

func (o *output) flush() error {
	batch := o.batch
	if o.batch = batch[:0]; len(batch) == 0 {
		return nil
	}
	return o.c.WriteBytes(batch)
}
