package bufpool

import (
	"bytes"
	"io"
	"iter"
)

// Short pieces are packed into a small block at first, and into larger ones once they prove many.
const (
	firstPackSize = 2 << 10
	laterPackSize = 16 << 10
)

// A Composite is a queue of bytes made of pieces of other buffers, whose memory it shares. Short
// pieces are packed together instead. Bytes never move once they are in it.
//
// The zero value is empty. It holds memory until its bytes are consumed or it is reset, and it must
// not be copied.
type Composite struct {
	_ noCopy

	// Unsponsored keeps what the composite holds off the accounts of the buffers it came from, for
	// an owner that counts [Composite.Footprint] itself.
	Unsponsored bool

	parts      []part // those before head have been consumed
	head       int
	lastShared int // one more than the index of the newest shared part, or at most head if none
	length     int
	footprint  int
	record     *record
}

type part struct {
	block    *block
	claim    claim
	from, to int
	cost     int  // its share of the footprint
	packs    bool // the rest of the block is this composite's to fill
}

func (p *part) bytes() []byte { return p.block.mem[p.from:p.to:p.to] }

// Len returns the number of unread bytes.
func (c *Composite) Len() int { return c.length }

// Footprint returns the size of the blocks that c keeps from being reused.
func (c *Composite) Footprint() int { return c.footprint }

// Append adds the unread bytes of b, which it borrows and does not consume.
func (c *Composite) Append(b *Buf) {
	payer := b.payer
	if c.Unsponsored {
		payer = nil
	}
	if b.block.worthSharing(b.Len()) {
		c.share(b.block, b.read, len(b.data), payer)
	} else {
		c.pack(b.Bytes(), payer)
	}
}

// Write implements [io.Writer] by copying p. The error is always nil.
func (c *Composite) Write(p []byte) (int, error) {
	c.pack(p, nil)
	return len(p), nil
}

func (c *Composite) share(b *block, from, to int, payer *Account) {
	c.length += to - from
	if c.lastShared > c.head && c.parts[c.lastShared-1].block == b {
		// A block that is added piece by piece counts once, until its last piece has gone.
		previous := &c.parts[c.lastShared-1]
		if c.lastShared == len(c.parts) && previous.to == from {
			previous.to = to
			return
		}
		c.footprint -= previous.cost
		previous.cost = 0
	}
	c.push(part{block: b, claim: b.share(payer), from: from, to: to}, payer)
	c.lastShared = len(c.parts)
}

func (c *Composite) pack(p []byte, payer *Account) {
	const largestPack = 1 << 20
	c.length += len(p)
	for size := firstPackSize; len(p) > 0; {
		if last := len(c.parts) - 1; last >= c.head && c.parts[last].packs {
			tail := &c.parts[last]
			n := copy(tail.block.mem[tail.to:], p)
			tail.to += n
			if p, size = p[n:], laterPackSize; len(p) == 0 {
				return
			}
		}
		b := takeBlock(min(max(size, len(p)), largestPack), payer)
		c.push(part{block: b, claim: claimFor(payer), packs: true}, payer)
	}
}

func (c *Composite) push(p part, payer *Account) {
	if t := trackerFor(payer); t != nil && c.record == nil {
		c.record = track(t, nil)
	}
	if len(c.parts) == cap(c.parts) && c.head > len(c.parts)/2 {
		kept := copy(c.parts, c.parts[c.head:])
		clear(c.parts[kept:])
		c.parts, c.lastShared, c.head = c.parts[:kept], c.lastShared-c.head, 0
	}
	p.cost = len(p.block.mem)
	c.footprint += p.cost
	c.parts = append(c.parts, p)
}

// Discard consumes n bytes. It panics if there are fewer.
func (c *Composite) Discard(n int) {
	if uint(n) > uint(c.length) {
		panic(shortOrNegative(n))
	}
	for n > 0 {
		p := &c.parts[c.head]
		step := min(n, p.to-p.from)
		n, c.length, p.from = n-step, c.length-step, p.from+step
		if p.from == p.to {
			c.pop()
		}
	}
}

// pop releases the first part. That comes last, since it may run a callback that appends to c.
func (c *Composite) pop() {
	p := &c.parts[c.head]
	block, claim := p.block, p.claim
	c.footprint -= p.cost
	p.block = nil
	if c.head++; c.head == len(c.parts) {
		c.rewind()
	}
	block.release(claim)
}

// rewind starts an emptied composite afresh, without the long list of parts that a burst leaves.
func (c *Composite) rewind() {
	const keptParts = 256
	c.parts, c.head, c.lastShared = c.parts[:0], 0, 0
	if cap(c.parts) > keptParts {
		c.parts = nil
	}
	if c.record != nil {
		c.record.forget()
		c.record = nil
	}
}

// Reset empties c and releases all that it holds.
func (c *Composite) Reset() { c.Discard(c.length) }

// Pieces appends to dst the unread pieces that make up the first limit bytes, or as many as fit in
// dst's capacity. They are read-only, and valid until they are consumed.
func (c *Composite) Pieces(dst [][]byte, limit int) [][]byte {
	for i := c.head; i < len(c.parts) && limit > 0 && len(dst) < cap(dst); i++ {
		p := c.parts[i].bytes()
		dst = append(dst, p[:min(len(p), limit)])
		limit -= len(p)
	}
	return dst
}

// All lends out each unread piece in turn, through v. It consumes nothing, and c must not change
// meanwhile.
func (c *Composite) All(v *View) iter.Seq[*Buf] {
	return func(yield func(*Buf) bool) {
		defer v.Clear()
		for i, more := c.head, true; more && i < len(c.parts); i++ {
			p := &c.parts[i]
			b := v.OfBytes(p.block.mem[:p.to])
			b.read, b.block = p.from, p.block
			if p.claim == chargedClaim {
				b.payer = p.block.payer.Load()
			}
			more = yield(b)
		}
	}
}

// IndexByte returns the offset of the first unread b, or -1.
func (c *Composite) IndexByte(b byte) int {
	offset := 0
	for _, p := range c.parts[c.head:] {
		if i := bytes.IndexByte(p.bytes(), b); i >= 0 {
			return offset + i
		}
		offset += p.to - p.from
	}
	return -1
}

// Read implements [io.Reader].
func (c *Composite) Read(p []byte) (int, error) {
	if c.length == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	total := 0
	for c.length > 0 && total < len(p) {
		n := copy(p[total:], c.parts[c.head].bytes())
		c.Discard(n)
		total += n
	}
	return total, nil
}

// WriteTo implements [io.WriterTo].
func (c *Composite) WriteTo(w io.Writer) (total int64, err error) {
	for c.length > 0 && err == nil {
		var n int
		n, err = writeAll(w, c.parts[c.head].bytes())
		c.Discard(n)
		total += int64(n)
	}
	return total, err
}
