package bufpool

import (
	"errors"
	"sync"
)

var errReleasedTwice = errors.New("bufpool: buffer released twice")

// A Held is a buffer that its owner must release, once. Lend it out as &h.Buf.
type Held struct {
	Buf
	live   bool
	record *record
}

var headers = sync.Pool{New: func() any { return new(Held) }}

func newHeld(payer *Account) *Held {
	h := headers.Get().(*Held)
	h.payer, h.live = payer, true
	if t := trackerFor(payer); t != nil {
		h.record = track(t, h)
	}
	return h
}

// Get returns an empty buffer with room for at least size bytes.
func Get(size int) *Held { return (*Account)(nil).Get(size) }

// Wrap returns a buffer whose unread bytes are p, without a copy. Nothing in this package changes p,
// and the caller must not either until released is called: once, by whichever goroutine drops the
// last reference. released may be nil.
func Wrap(p []byte, released func()) *Held {
	if released == nil {
		released = func() {}
	}
	h := newHeld(nil)
	h.data = p[:len(p):len(p)]
	h.block, h.claim = &block{mem: h.data, returned: released}, plainClaim
	h.block.state.Store(int64(plainClaim))
	return h
}

// Hold returns a buffer of the caller's own with b's unread bytes. It consumes nothing.
func (b *Buf) Hold() *Held { return b.Slice(0, b.Len()) }

// Slice is like [Buf.Hold] for the unread bytes from offset from up to offset to. The two buffers
// share memory, except that a short piece is copied so that it does not pin a large block.
func (b *Buf) Slice(from, to int) *Held {
	piece := b.Bytes()[from:to]
	h := newHeld(b.payer)
	if b.block.worthSharing(len(piece)) {
		h.data, h.read = b.data[:b.read+to], b.read+from
		h.block, h.claim = b.block, b.block.share(b.payer)
	} else if len(piece) > 0 {
		h.Grow(len(piece))
		h.data = append(h.data, piece...)
	}
	return h
}

// Release gives the buffer back. Any goroutine may call it. Neither h nor a slice that it returned
// may be used afterwards.
func (h *Held) Release() {
	if !h.live {
		panic(errReleasedTwice)
	}
	h.live, h.payer = false, nil
	h.drop()
	if h.record != nil {
		h.record.forget() // a tracked header is not reused, so that a second Release is caught
		return
	}
	headers.Put(h)
}

// A View lends out bytes as a [Buf] without copying or counting them, which is how a decoder passes
// on a frame at no cost. A borrower that changes or holds the Buf gets what it would from any other.
// The zero value is empty, and a View can be reused.
type View struct{ buf Buf }

// Of returns the unread bytes of b from offset from up to offset to. The result is valid until the
// next call on v, and b must not be changed or given back before then.
func (v *View) Of(b *Buf, from, to int) *Buf {
	_ = b.Bytes()[from:to]
	if b != &v.buf { // narrowing its own result, the view keeps what a borrower made it hold
		v.buf.drop()
	}
	v.buf.data, v.buf.read = b.data[:b.read+to], b.read+from
	v.buf.block, v.buf.payer = b.block, b.payer
	return &v.buf
}

// OfBytes is like [View.Of] for the caller's memory, which a borrower can keep only by copying.
func (v *View) OfBytes(p []byte) *Buf {
	v.Clear()
	v.buf.data = p
	return &v.buf
}

// Clear ends the loan. Call it once the borrower has returned.
func (v *View) Clear() {
	v.buf.drop()
	v.buf.payer = nil
}
