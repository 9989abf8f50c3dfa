package http2

import (
	"bytes"

	"golang.org/x/net/http2/hpack"
)

var (
	errBadBlock     = &violation{compressionError, "a header block is cut short or has a number that is too large"}
	errBadIndex     = &violation{compressionError, "a header block has an index that is in neither table"}
	errBadHuffman   = &violation{compressionError, "a header block has an invalid Huffman code"}
	errBadTableSize = &violation{compressionError, "a header table's size is too large or comes after a field"}
	errHugeHeader   = &violation{enhanceYourCalm, "a header is far past its limit"}
)

// A fieldList is a decoded block. Its fields are views of the block, the tables and text.
type fieldList struct {
	fields []field
	size   int
	text   bytes.Buffer
}

// A decoder decodes header blocks (RFC 7541). That of package hpack allocates a string for each
// literal, and cannot keep the outcome of a field's checks in its table.
type decoder struct{ table table }

// decode fills in list, which is valid until the next call. It gives up once the list's size is past
// limit, which bounds its time and memory however well the block is compressed.
func (d *decoder) decode(block []byte, list *fieldList, limit int) (err error) {
	d.table.tidy()
	list.fields, list.size = list.fields[:0], 0
	list.text.Reset()
	for len(block) > 0 {
		var n int
		first := block[0]
		if n, block, err = readNumber(block, prefixBits(first)); err != nil {
			return err
		}
		if first&(indexed|toBeIndexed|sizeUpdate) == sizeUpdate {
			if n > tableSize || len(list.fields) > 0 {
				return errBadTableSize
			}
			d.table.resize(n)
			continue
		}
		known := d.table.at(n)
		switch {
		case known != nil:
			list.fields = append(list.fields, *known)
		case n == 0 && first&indexed == 0:
			list.fields = append(list.fields, field{})
		default:
			return errBadIndex
		}
		f := &list.fields[len(list.fields)-1]
		if first&indexed == 0 {
			if block, err = list.readLiteral(block, f, known == nil); err != nil {
				return err
			}
			if first&toBeIndexed != 0 {
				d.table.add(*f)
			}
		}
		if list.size += f.size(); list.size > limit {
			return errHugeHeader
		}
	}
	return nil
}

// prefixBits returns how many bits of a representation's first byte belong to its number.
func prefixBits(first byte) int {
	switch {
	case first&indexed != 0:
		return 7
	case first&toBeIndexed != 0:
		return 6
	case first&sizeUpdate != 0:
		return 5
	}
	return 4
}

// readNumber reads a number that starts in the low bits of b[0].
func readNumber(b []byte, bits int) (n int, rest []byte, err error) {
	full := 1<<bits - 1
	if n = int(b[0]) & full; n < full {
		return n, b[1:], nil
	}
	const mostBytes = 4 // more than any length or index needs, and too few to overflow
	for i := 1; i < len(b) && i <= mostBytes; i++ {
		if n += int(b[i]&0x7f) << (7 * (i - 1)); b[i] < 0x80 {
			return n, b[i+1:], nil
		}
	}
	return 0, nil, errBadBlock
}

func (list *fieldList) readLiteral(b []byte, f *field, withName bool) (rest []byte, err error) {
	if withName {
		if f.name, b, err = list.readString(b); err != nil {
			return nil, err
		}
		f.kind = kindOf(f.name)
	}
	f.value, b, err = list.readString(b)
	f.badValue = isBadValue(f.value)
	return b, err
}

func (list *fieldList) readString(b []byte) (s, rest []byte, err error) {
	if len(b) == 0 {
		return nil, nil, errBadBlock
	}
	n, rest, err := readNumber(b, 7)
	if err != nil || n > len(rest) {
		return nil, nil, errBadBlock
	}
	if s, rest = clip(rest[:n]), rest[n:]; b[0]&huffman == 0 || n == 0 {
		return s, rest, nil
	}
	start := list.text.Len()
	if _, err := hpack.HuffmanDecode(&list.text, s); err != nil {
		return nil, nil, errBadHuffman
	}
	return clip(list.text.Bytes()[start:]), rest, nil
}
