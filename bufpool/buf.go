package bufpool

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrShort is returned by a read that needs more bytes than the buffer has. It consumes nothing.
var ErrShort = errors.New("bufpool: not enough bytes")

// A Buf is a borrowed buffer. Reads consume bytes from its front, and writes add to its back,
// growing it as needed. Offsets count from the first unread byte. A Buf must not be copied.
type Buf struct {
	_ noCopy

	data []byte // ends at the write position; starts where block.mem does, if there is a block
	read int    // the read position in data

	block *block
	claim claim    // noClaim while the memory is only borrowed
	payer *Account // charged for the claims that are taken from now on
}

// noCopy makes go vet report a copy.
type noCopy struct{}

func (*noCopy) Lock()   {}
func (*noCopy) Unlock() {}

// Len returns the number of unread bytes.
func (b *Buf) Len() int { return len(b.data) - b.read }

// Footprint returns the size of the memory that b keeps from being reused.
func (b *Buf) Footprint() int {
	if b.block == nil {
		return b.Len()
	}
	return len(b.block.mem)
}

// Bytes returns the unread bytes. They are read-only, and valid until b is changed or given back.
func (b *Buf) Bytes() []byte { return b.data[b.read:len(b.data):len(b.data)] }

// String returns a copy of the unread bytes.
func (b *Buf) String() string { return string(b.Bytes()) }

// Mutable is like [Buf.Bytes], but the caller may change the result until b is next shared. If b's
// memory is shared now, it is copied first.
func (b *Buf) Mutable() []byte {
	b.Grow(0)
	return b.Bytes()
}

// IndexByte returns the offset of the first unread c, or -1.
func (b *Buf) IndexByte(c byte) int { return bytes.IndexByte(b.Bytes(), c) }

// Index returns the offset of the first unread sep, or -1.
func (b *Buf) Index(sep []byte) int { return bytes.Index(b.Bytes(), sep) }

// Next consumes n bytes and returns them, on the terms of [Buf.Bytes]. It returns [ErrShort] if
// there are fewer.
func (b *Buf) Next(n int) ([]byte, error) {
	if uint(n) > uint(b.Len()) {
		return nil, shortOrNegative(n)
	}
	b.read += n
	return b.data[b.read-n : b.read : b.read], nil
}

func shortOrNegative(n int) error {
	if n < 0 {
		return fmt.Errorf("bufpool: negative length %d", n)
	}
	return ErrShort
}

// Discard consumes n bytes. It panics if there are fewer.
func (b *Buf) Discard(n int) {
	_ = b.Bytes()[n:]
	b.read += n
}

// Truncate keeps the first n unread bytes only. It panics if there are fewer.
func (b *Buf) Truncate(n int) {
	_ = b.Bytes()[n:]
	b.data = b.data[:b.read+n]
}

// Reset empties b and keeps its memory, unless that is shared.
func (b *Buf) Reset() {
	if !b.block.ownedAlone(b.claim) {
		b.drop()
	}
	b.data, b.read = b.data[:0], 0
}

// Grow makes room to write n more bytes. It panics if n is negative.
func (b *Buf) Grow(n int) {
	if uint(n) > uint(cap(b.data)-len(b.data)) || !b.block.ownedAlone(b.claim) {
		b.makeRoom(n)
	}
}

// makeRoom moves the unread bytes to the front of a block that b owns alone. A byte is moved a
// constant number of times on average, however small the writes are.
func (b *Buf) makeRoom(n int) {
	unread := b.Bytes()
	need := len(unread) + n
	if need < len(unread) {
		panic(fmt.Sprintf("bufpool: cannot grow by %d bytes", n))
	}
	if b.block.ownedAlone(b.claim) {
		if need <= cap(b.data) && len(unread) <= b.read {
			b.data, b.read = append(b.data[:0], unread...), 0
			return
		}
		need = max(need, len(unread)+len(unread)/2)
	}
	fresh := takeBlock(need, b.payer)
	data := append(fresh.mem[:0], unread...)
	b.drop()
	b.data, b.block, b.claim = data, fresh, claimFor(b.payer)
}

// Spare makes room for at least n more bytes and returns all the room there is, for the caller to
// fill and then [Buf.Commit].
func (b *Buf) Spare(n int) []byte {
	b.Grow(n)
	return b.data[len(b.data):cap(b.data)]
}

// Commit adds the first n bytes of the last [Buf.Spare] to the unread bytes.
func (b *Buf) Commit(n int) {
	_ = b.data[len(b.data):cap(b.data)][n:]
	b.data = b.data[:len(b.data)+n]
}

// drop leaves b empty and without memory.
func (b *Buf) drop() {
	block, claim := b.block, b.claim
	b.data, b.read, b.block, b.claim = nil, 0, nil, noClaim
	if claim != noClaim {
		block.release(claim)
	}
}
