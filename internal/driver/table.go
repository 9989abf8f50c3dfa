package driver

// An ID names a socket within its driver. Slots are small and reused, so they suit an index; the
// generation tells a socket from those that had its slot before. The zero ID names nothing.
type ID struct{ Slot, Generation uint32 }

// GenerationBits is how much of a generation is used, which leaves a driver room to pack an ID and
// a tag into 64 bits.
const GenerationBits = 28

// Token packs id into the low 60 bits of a word that the kernel can carry.
func (id ID) Token() uint64 { return uint64(id.Generation)<<32 | uint64(id.Slot) }

// FromToken undoes [ID.Token], and ignores the top bits.
func FromToken(token uint64) ID {
	return ID{Slot: uint32(token), Generation: uint32(token>>32) & (1<<GenerationBits - 1)}
}

// A Table gives out IDs and keeps a T for each. The zero value is empty.
type Table[T any] struct {
	pages []*[pageSlots]slot[T] // so that a T never moves, and growth leaves no garbage
	used  uint32
	free  []uint32
}

const pageSlots = 32

type slot[T any] struct {
	generation uint32 // odd while in use
	value      T
}

func (t *Table[T]) at(i uint32) *slot[T] { return &t.pages[i/pageSlots][i%pageSlots] }

// Add returns a new ID and its zero T.
func (t *Table[T]) Add() (ID, *T) {
	i := t.used
	if n := len(t.free); n > 0 {
		i, t.free = t.free[n-1], t.free[:n-1]
	} else if t.used++; i%pageSlots == 0 {
		t.pages = append(t.pages, new([pageSlots]slot[T]))
	}
	s := t.at(i)
	s.generation++
	return ID{Slot: i, Generation: s.generation}, &s.value
}

// Get returns the T of an ID that Add gave out, or nil if it has been removed.
func (t *Table[T]) Get(id ID) *T {
	if s := t.at(id.Slot); s.generation == id.Generation {
		return &s.value
	}
	return nil
}

// Remove frees the slot of id.
func (t *Table[T]) Remove(id ID) {
	*t.at(id.Slot) = slot[T]{generation: (id.Generation + 1) & (1<<GenerationBits - 1)}
	t.free = append(t.free, id.Slot)
}
