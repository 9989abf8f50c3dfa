package engine

import (
	"slices"

	"github.com/whorl-engine/whorl/bufpool"
)

// messageOverhead is what a waiting message counts for on top of its bytes, so that a limit on
// bytes is also one on messages.
const messageOverhead = 128

// A Held is a message that has been kept past the call that lent it.
type Held struct {
	// Msg can be passed on like the original, until Release.
	Msg any
	// Size is the memory that it keeps, in bytes.
	Size int
	// Owner is what Release releases. It is nil if there is nothing.
	Owner interface{ Release() }
}

// Release gives the message back. Call it once, from any goroutine.
func (h Held) Release() {
	if h.Owner != nil {
		h.Owner.Release()
	}
}

// Reused is a message type whose values are only lent, because their maker uses them again.
// The engine holds such a message whenever its delivery has to wait. A message of any other type
// passes by ownership: its sender must leave it alone afterwards.
type Reused interface {
	// HoldMessage returns a copy that stays valid until it is released.
	HoldMessage() Held
}

// Hold keeps a message of any type, and the copy is of the same type, except that a
// *[bufpool.Held] becomes a *[bufpool.Buf].
func Hold(msg any) Held {
	switch m := msg.(type) {
	case *bufpool.Buf:
		return heldBuffer(m.Hold())
	case *bufpool.Held:
		return heldBuffer(m.Hold())
	case Reused:
		return m.HoldMessage()
	case *bufpool.Composite:
		kept := new(heldComposite)
		for b := range m.All(new(bufpool.View)) {
			kept.Append(b)
		}
		return Held{Msg: &kept.Composite, Size: kept.Footprint(), Owner: kept}
	case []byte:
		return Held{Msg: slices.Clone(m), Size: len(m)}
	case string:
		return Held{Msg: msg, Size: len(m)}
	}
	return Held{Msg: msg}
}

// holdOutput is Hold for a message on its way out, where a slice would become a buffer anyway.
func holdOutput(msg any) Held {
	if p, ok := msg.([]byte); ok {
		return holdBytes(p)
	}
	return Hold(msg)
}

func holdBytes(p []byte) Held {
	b := bufpool.Get(len(p))
	_, _ = b.Write(p)
	return heldBuffer(b)
}

func heldBuffer(b *bufpool.Held) Held { return Held{Msg: &b.Buf, Size: b.Footprint(), Owner: b} }

type heldComposite struct{ bufpool.Composite }

func (h *heldComposite) Release() { h.Reset() }

func (h Held) cost() int { return h.Size + messageOverhead }
