package frame

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
)

// Length is the format of frames with an unsigned length field. Its zero value has four big-endian
// bytes in front of each message. Writing a message whose length the field cannot hold is an error.
type Length struct {
	// Width is the size of the field, from 1 to 8 bytes. The default is 4.
	Width int
	// LittleEndian puts the field's least significant byte first.
	LittleEndian bool
	// Offset is how many bytes of the frame come before the field. Unless it is zero, it implies Whole.
	Offset int
	// Adjust is added to the field's value to get the number of bytes that follow the field. For a
	// length that counts the whole frame, it is -(Offset + Width).
	Adjust int
	// Whole makes the message the whole frame, and not just what follows the field. A message that
	// is written then has a place for the field, which is filled in as it goes out.
	Whole bool
	// MaxSize is the size of the largest message. The default is [codec.DefaultMaxSize].
	MaxSize int
}

type length struct {
	Length
	header  int    // the bytes up to the end of the field
	kept    int    // how many of those the message includes
	largest uint64 // that the field can hold
}

func (f Length) framer() (_ framer, err error) {
	if f.MaxSize, err = limitOr(f.MaxSize, codec.DefaultMaxSize); err != nil {
		return nil, err
	}
	switch f.Width = cmp.Or(f.Width, 4); {
	case f.Width < 1 || f.Width > 8:
		return nil, fmt.Errorf("the Width must be from 1 to 8, not %d", f.Width)
	case f.Offset < 0 || f.Offset > largestSetting:
		return nil, fmt.Errorf("the Offset is out of range: %d", f.Offset)
	case f.Adjust < -largestSetting || f.Adjust > largestSetting:
		return nil, fmt.Errorf("the Adjust is out of range: %d", f.Adjust)
	}
	ready := &length{Length: f, header: f.Offset + f.Width, largest: math.MaxUint64 >> (64 - 8*f.Width)}
	if f.Whole || f.Offset > 0 {
		ready.kept = ready.header
	}
	if least := ready.kept + max(f.Adjust, 0); least > f.MaxSize {
		return nil, fmt.Errorf("the shortest message has %d bytes, which is past the MaxSize of %d", least, f.MaxSize)
	}
	if f.Adjust < 0 && uint64(-f.Adjust) > ready.largest {
		return nil, fmt.Errorf("an Adjust of %d makes every length of %d bytes negative", f.Adjust, f.Width)
	}
	return ready, nil
}

func (f *length) next(d *decoder, c *engine.Context, in *bufpool.Buf) (err error) {
	c.FireEach(func() any {
		p := in.Bytes()
		if len(p) < f.header {
			err = d.Need(f.header)
			return nil
		}
		value := f.read(p[f.Offset:])
		rest := int(min(value, uint64(4*largestSetting))) + f.Adjust
		switch size := f.header + rest; {
		case rest < 0:
			err = fmt.Errorf("%w: the field holds %d, which with an Adjust of %d is negative", ErrMalformed, value, f.Adjust)
		case f.kept+rest > f.MaxSize:
			err = announced(value, f.MaxSize)
		case len(p) < size:
			err = d.Need(size)
		default:
			return d.cut(in, f.header-f.kept, size, size)
		}
		return nil
	})
	return err
}

func announced(value uint64, limit int) error {
	return fmt.Errorf("%w, and the frame's length is %d", codec.TooLong(limit), value)
}

// read returns the field at the start of p, by one load where p is long enough.
func (f *length) read(p []byte) uint64 {
	if len(p) < 8 {
		var padded [8]byte
		copy(padded[:], p)
		p = padded[:]
	}
	if f.LittleEndian {
		return binary.LittleEndian.Uint64(p) & f.largest
	}
	return binary.BigEndian.Uint64(p) >> (uint(64-8*f.Width) & 63)
}

func (f *length) wrap(scratch, content []byte, size int64) (envelope, error) {
	value := size - int64(f.kept) - int64(f.Adjust)
	switch {
	case content == nil && f.kept > 0:
		return envelope{}, fmt.Errorf("%w: the length field would be inside the file", ErrUnframable)
	case size < int64(f.kept):
		return envelope{}, fmt.Errorf("%w: it has %d bytes, and the length field ends at %d", ErrUnframable, size, f.kept)
	case value < 0 || uint64(value) > f.largest:
		return envelope{}, fmt.Errorf("%w: a length of %d does not fit a field of %d bytes", ErrUnframable, value, f.Width)
	}
	head := append(scratch, content[:f.Offset]...)
	if f.LittleEndian {
		head = binary.LittleEndian.AppendUint64(head, uint64(value))
	} else {
		head = binary.BigEndian.AppendUint64(head, uint64(value)<<(64-8*f.Width))
	}
	return envelope{head: head[:f.header], replaces: f.kept}, nil
}

// Varint is the format of messages that follow their length as a base-128 varint, as delimited
// Protocol Buffers do.
type Varint struct {
	// MaxSize is the size of the largest message. The default is [codec.DefaultMaxSize].
	MaxSize int
}

type varint Varint

func (f Varint) framer() (_ framer, err error) {
	f.MaxSize, err = limitOr(f.MaxSize, codec.DefaultMaxSize)
	return (*varint)(&f), err
}

func (f *varint) next(d *decoder, c *engine.Context, in *bufpool.Buf) (err error) {
	c.FireEach(func() any {
		value, header := binary.Uvarint(in.Bytes())
		switch size := header + int(value); {
		case header < 0 || header == 0 && in.Len() >= binary.MaxVarintLen64:
			err = fmt.Errorf("%w: the varint overflows 64 bits", ErrMalformed)
		case header == 0:
			err = bufpool.ErrShort
		case value > uint64(f.MaxSize):
			err = announced(value, f.MaxSize)
		case in.Len() < size:
			err = d.Need(size)
		default:
			return d.cut(in, header, size, size)
		}
		return nil
	})
	return err
}

func (*varint) wrap(scratch, _ []byte, size int64) (envelope, error) {
	return envelope{head: binary.AppendUvarint(scratch, uint64(size))}, nil
}

// Fixed is the format of messages that all have one size. Writing any other is an error.
type Fixed struct {
	// Size is at least one byte.
	Size int
}

type fixed Fixed

func (f Fixed) framer() (framer, error) {
	if f.Size < 1 {
		return nil, fmt.Errorf("the Size must be positive, not %d", f.Size)
	}
	return (*fixed)(&f), nil
}

func (f *fixed) next(d *decoder, c *engine.Context, in *bufpool.Buf) (err error) {
	c.FireEach(func() any {
		if in.Len() < f.Size {
			err = d.Need(f.Size)
			return nil
		}
		return d.cut(in, 0, f.Size, f.Size)
	})
	return err
}

func (f *fixed) wrap(scratch, _ []byte, size int64) (envelope, error) {
	if size != int64(f.Size) {
		return envelope{}, fmt.Errorf("%w: it has %d bytes, not %d", ErrUnframable, size, f.Size)
	}
	return envelope{head: scratch}, nil
}
