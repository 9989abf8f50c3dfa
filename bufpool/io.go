package bufpool

import (
	"encoding/binary"
	"io"
	"reflect"
)

// Read implements [io.Reader].
func (b *Buf) Read(p []byte) (int, error) {
	if b.Len() == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	n := copy(p, b.Bytes())
	b.read += n
	return n, nil
}

// ReadByte implements [io.ByteReader].
func (b *Buf) ReadByte() (byte, error) {
	if b.Len() == 0 {
		return 0, io.EOF
	}
	b.read++
	return b.data[b.read-1], nil
}

// WriteTo implements [io.WriterTo].
func (b *Buf) WriteTo(w io.Writer) (int64, error) {
	n, err := writeAll(w, b.Bytes())
	b.Discard(n)
	return int64(n), err
}

func writeAll(w io.Writer, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := w.Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	return n, err
}

// Write implements [io.Writer]. The error is always nil.
func (b *Buf) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if room := len(p); room > cap(b.data)-len(b.data) || !b.block.ownedAlone(b.claim) {
		// p may be a view of b's own memory, so that has to outlive the move, untouched.
		if old := b.block; old != nil && overlap(p, old.mem) {
			defer old.release(old.share(nil))
			room = max(room, b.Len()/2) // makeRoom adds no slack to a block that looks shared
		}
		b.makeRoom(room)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// overlap reports whether p lies in mem. Views have their capacity cut, so only addresses tell.
func overlap(p, mem []byte) bool {
	return len(p) > 0 && len(mem) > 0 && address(p)-address(mem) < uintptr(len(mem))
}

// address avoids [reflect.Value.Pointer], which would move every argument of Write to the heap.
func address(p []byte) uintptr { return uintptr(reflect.ValueOf(&p[0]).UnsafePointer()) }

// WriteString implements [io.StringWriter]. The error is always nil.
func (b *Buf) WriteString(s string) (int, error) {
	if s != "" {
		copy(b.extend(len(s)), s)
	}
	return len(s), nil
}

// WriteByte implements [io.ByteWriter]. The error is always nil.
func (b *Buf) WriteByte(c byte) error {
	b.extend(1)[0] = c
	return nil
}

// ReadFrom implements [io.ReaderFrom].
func (b *Buf) ReadFrom(r io.Reader) (int64, error) {
	const smallestRead = 512
	var total int64
	for {
		n, err := r.Read(b.Spare(smallestRead))
		b.Commit(n)
		total += int64(n)
		if err == io.EOF {
			return total, nil
		}
		if err != nil {
			return total, err
		}
	}
}

// extend adds n bytes for the caller to set.
func (b *Buf) extend(n int) []byte {
	room := b.Spare(n)[:n]
	b.Commit(n)
	return room
}

// WriteUint16 appends v in the given byte order.
func (b *Buf) WriteUint16(order binary.ByteOrder, v uint16) { order.PutUint16(b.extend(2), v) }

// WriteUint32 appends v in the given byte order.
func (b *Buf) WriteUint32(order binary.ByteOrder, v uint32) { order.PutUint32(b.extend(4), v) }

// WriteUint64 appends v in the given byte order.
func (b *Buf) WriteUint64(order binary.ByteOrder, v uint64) { order.PutUint64(b.extend(8), v) }

// ReadUint16 consumes an integer in the given byte order, or returns [ErrShort].
func (b *Buf) ReadUint16(order binary.ByteOrder) (uint16, error) {
	return readInteger(b, 2, order.Uint16)
}

// ReadUint32 consumes an integer in the given byte order, or returns [ErrShort].
func (b *Buf) ReadUint32(order binary.ByteOrder) (uint32, error) {
	return readInteger(b, 4, order.Uint32)
}

// ReadUint64 consumes an integer in the given byte order, or returns [ErrShort].
func (b *Buf) ReadUint64(order binary.ByteOrder) (uint64, error) {
	return readInteger(b, 8, order.Uint64)
}

func readInteger[T uint16 | uint32 | uint64](b *Buf, size int, decode func([]byte) T) (T, error) {
	p, err := b.Next(size)
	if err != nil {
		return 0, err
	}
	return decode(p), nil
}
