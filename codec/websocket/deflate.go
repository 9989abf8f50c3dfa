package websocket

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/whorl-engine/whorl/bufpool"
)

const (
	minWindowBits = 8
	maxWindowBits = 15

	// leastDeflated is the size below which compressing a message on its own gains next to nothing.
	leastDeflated = 128

	// A sender leaves out the syncMarker that ends each message (RFC 7692, section 7.2.1). The
	// receiver puts it back, and adds a finalBlock for the decompressor to stop at.
	syncMarker = "\x00\x00\xff\xff"
	finalBlock = "\x01" + syncMarker

	// maxFinalBlocks bounds how often a message may restart the decompressor, which copies a window.
	maxFinalBlocks = 256
)

// Each message is compressed on its own, so a connection borrows a compressor only during a call.
// A sync.Pool gives a loop the one that it used last, and unlike an engine.Local does not keep one
// for each connection on the blocking backend, or for each window size that was ever asked for.
var (
	deflaters [maxWindowBits + 1]sync.Pool
	inflaters = sync.Pool{New: func() any {
		i := new(inflater)
		i.reader = flate.NewReader(&i.source)
		return i
	}}
)

type inflater struct {
	source bytes.Reader
	reader io.Reader
	spill  [1]byte
}

// deflatedLimit is the limit on a compressed message's bytes. At worst DEFLATE takes 9 bits for 8.
func deflatedLimit(limit int) int { return limit + limit/8 + 64 }

// deflate returns p compressed, or nil if that is not agreed on or does not pay.
func deflate(p []byte, windowBits uint8) *bufpool.Held {
	if windowBits == 0 || len(p) < leastDeflated {
		return nil
	}
	w, _ := deflaters[windowBits].Get().(*flate.Writer)
	// The arguments are in range, and a buffer takes every write, so nothing here can fail.
	switch {
	case w != nil:
	case windowBits == maxWindowBits:
		w, _ = flate.NewWriter(nil, flate.BestSpeed)
	default:
		w, _ = flate.NewWriterWindow(nil, 1<<windowBits)
	}
	defer deflaters[windowBits].Put(w)
	packed := bufpool.Get(len(p) / 4)
	w.Reset(&packed.Buf)
	_, _ = w.Write(p)
	_ = w.Flush()
	if packed.Truncate(packed.Len() - len(syncMarker)); packed.Len() >= len(p) {
		packed.Release()
		return nil
	}
	return packed
}

// inflate decompresses a message into out, and stops as soon as that would pass limit.
func inflate(out, packed *bufpool.Buf, limit int) *violation {
	const tail = syncMarker + finalBlock
	i := inflaters.Get().(*inflater)
	defer func() {
		i.source.Reset(nil)
		inflaters.Put(i)
	}()
	_, _ = packed.WriteString(tail)
	i.source.Reset(packed.Bytes())
	// A final block need not be the last of its message (RFC 7692, section 7.2.1).
	for blocks := 0; i.source.Len() > len(tail); blocks++ {
		if blocks == maxFinalBlocks {
			return violate(PolicyViolation, "a compressed message has more than %d final blocks", maxFinalBlocks)
		}
		if v := i.readToFinalBlock(out, limit); v != nil {
			return v
		}
	}
	if left := i.source.Len(); left != 0 && left != len(finalBlock) && left != len(tail) {
		return violate(InvalidPayload, "a compressed message is cut short")
	}
	return nil
}

func (i *inflater) readToFinalBlock(out *bufpool.Buf, limit int) *violation {
	err := i.reader.(flate.Resetter).Reset(&i.source, out.Bytes())
	for err == nil {
		var n int
		if allowed := limit - out.Len(); allowed > 0 {
			room := out.Spare(1)
			n, err = i.reader.Read(room[:min(len(room), allowed)])
			out.Commit(n)
		} else if n, err = i.reader.Read(i.spill[:]); n > 0 {
			return tooBig(limit)
		}
	}
	if !errors.Is(err, io.EOF) {
		return violate(InvalidPayload, "a compressed message is corrupt: %v", err)
	}
	return nil
}
