package http2

import "golang.org/x/net/http2/hpack"

const (
	staticFields = 61
	// tableSize is the default size of a dynamic table, and the most that either of ours may have.
	tableSize = 4096
)

// staticTable has the fields of RFC 7541, appendix A, by their index. staticNames has the first
// index of each name.
var staticTable, staticNames = func() (table [1 + staticFields]field, names map[string]int) {
	names = map[string]int{}
	for i := staticFields; i > 0; i-- {
		decoded, _ := hpack.NewDecoder(0, nil).DecodeFull([]byte{indexed | byte(i)})
		name, value := []byte(decoded[0].Name), []byte(decoded[0].Value)
		table[i], names[decoded[0].Name] = field{name: clip(name), value: clip(value), kind: kindOf(name)}, i
	}
	return table, names
}()

// The first bits of each representation in a block (RFC 7541, section 6).
const (
	indexed      = 0x80
	toBeIndexed  = 0x40
	sizeUpdate   = 0x20
	neverIndexed = 0x10
	unindexed    = 0x00
	huffman      = 0x80 // of a string
)

// A table is a dynamic table. Evicting a field leaves its bytes in place until the next call of tidy,
// so views of them last for a whole block, and a table in steady use allocates nothing.
type table struct {
	fields   []field // the oldest first, evicted ones included
	evicted  int
	text     []byte
	size     int
	capacity int
}

// live returns the fields, the newest last.
func (t *table) live() []field { return t.fields[t.evicted:] }

// at returns the field with an index in either table, or nil.
func (t *table) at(index int) *field {
	switch age := index - staticFields; {
	case index == 0 || age > len(t.live()):
		return nil
	case age > 0:
		return &t.fields[len(t.fields)-age]
	}
	return &staticTable[index]
}

// add copies f. A field that does not fit only empties the table.
func (t *table) add(f field) {
	if t.shrinkTo(t.capacity - f.size()); f.size() <= t.capacity {
		t.size += f.size()
		t.store(f)
	}
}

func (t *table) store(f field) {
	start := len(t.text)
	t.text = append(append(t.text, f.name...), f.value...)
	split := start + len(f.name)
	f.name, f.value = clip(t.text[start:split]), clip(t.text[split:])
	t.fields = append(t.fields, f)
}

func (t *table) resize(capacity int) {
	t.capacity = capacity
	t.shrinkTo(capacity)
}

func (t *table) shrinkTo(size int) {
	for ; t.size > max(size, 0); t.evicted++ {
		t.size -= t.fields[t.evicted].size()
	}
}

// tidy takes back the room of evicted fields, once there is enough to pay for moving the others.
func (t *table) tidy() {
	if t.evicted <= len(t.live()) && len(t.text) <= 2*tableSize {
		return
	}
	live := t.live()
	t.fields, t.evicted, t.text = t.fields[:0], 0, t.text[:0]
	if cap(t.text) > 4*tableSize || cap(t.fields) > tableSize/8 { // one odd block must not stay on the connection's bill
		t.fields, t.text = nil, nil
	}
	for _, f := range live { // each moves towards the front, so none is overwritten before its turn
		t.store(f)
	}
}

// clip keeps an append to a view from reaching what lies behind it.
func clip(b []byte) []byte { return b[:len(b):len(b)] }
