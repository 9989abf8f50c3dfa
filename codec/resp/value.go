package resp

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"

	"github.com/whorl-engine/whorl/engine"
)

// A Kind is the type of a [Value].
type Kind byte

// The kinds, which apart from KindNull are their first bytes on the wire.
const (
	KindNull      Kind = 0
	KindSimple    Kind = '+'
	KindError     Kind = '-' // simple or bulk
	KindInt       Kind = ':'
	KindBulk      Kind = '$'
	KindArray     Kind = '*'
	KindBool      Kind = '#'
	KindDouble    Kind = ','
	KindBigNumber Kind = '('
	KindVerbatim  Kind = '='
	KindMap       Kind = '%'
	KindSet       Kind = '~'
	KindPush      Kind = '>'
)

// formatSize is the length of a verbatim string's prefix, such as "txt:".
const formatSize = 4

// A Value is a reply, or a push. The zero value is null. One that a [Client] passes on is borrowed,
// along with all that its methods return but strings and errors; [Value.Hold] keeps it.
//
// The functions that make a Value copy nothing, so their arguments must last until it is written.
type Value struct {
	kind Kind
	// variant marks the second spelling of a kind: a null array, or a bulk error.
	variant bool
	number  int64
	// A string is in one or the other, so that neither has to be converted.
	text       string
	data       []byte
	elements   []Value
	attributes *Value // a map
}

// Null returns the null that stands for a missing string.
func Null() Value { return Value{} }

// NullArray returns the null that stands for a missing array. Only RESP2 tells the two apart.
func NullArray() Value { return Value{variant: true} }

// Simple returns a status such as OK. Any CR or LF in it is sent as a space.
func Simple(text string) Value { return Value{kind: KindSimple, text: text} }

// Error returns an error, which by custom starts with a code such as ERR. Any CR or LF in it is sent
// as a space.
func Error(text string) Value { return Value{kind: KindError, text: text} }

// Errorf is [Error] with the formatting of package fmt.
func Errorf(format string, args ...any) Value { return Error(fmt.Sprintf(format, args...)) }

// Int returns an integer.
func Int(n int64) Value { return Value{kind: KindInt, number: n} }

// Bulk returns a string of any bytes. A nil slice is an empty string, not null.
func Bulk(data []byte) Value { return Value{kind: KindBulk, data: data} }

// BulkString is [Bulk] for a string.
func BulkString(text string) Value { return Value{kind: KindBulk, text: text} }

// Bool returns a truth value, which in RESP2 is the integer 1 or 0.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, number: 1}
	}
	return Value{kind: KindBool}
}

// Double returns a floating-point number, which in RESP2 is a bulk string.
func Double(f float64) Value { return Value{kind: KindDouble, number: int64(math.Float64bits(f))} }

// BigNumber returns an integer of any size, which in RESP2 is a bulk string. A nil n is null.
func BigNumber(n *big.Int) Value {
	if n == nil {
		return Null()
	}
	return Value{kind: KindBigNumber, text: n.String()}
}

// Verbatim returns text to be shown as it is, which in RESP2 is a bulk string. The format has three
// bytes, such as "txt" or "mkd", or the write fails.
func Verbatim(format, text string) Value {
	return Value{kind: KindVerbatim, number: int64(len(format)), text: format + ":" + text}
}

// Array returns a list.
func Array(elements ...Value) Value { return Value{kind: KindArray, elements: elements} }

// Map returns keys and values in turn, which in RESP2 are an array. An odd number fails the write.
func Map(keysAndValues ...Value) Value { return Value{kind: KindMap, elements: keysAndValues} }

// Set returns a collection without order, which in RESP2 is an array.
func Set(elements ...Value) Value { return Value{kind: KindSet, elements: elements} }

// Push returns a message that answers no command, which in RESP2 is an array.
func Push(elements ...Value) Value { return Value{kind: KindPush, elements: elements} }

// WithAttributes returns v with keys and values that describe it. RESP2 leaves them out.
func (v Value) WithAttributes(keysAndValues ...Value) Value {
	v.attributes = new(Map(keysAndValues...))
	return v
}

// Kind returns the type of v.
func (v Value) Kind() Kind { return v.kind }

// Bytes returns a string of any kind, the text of an error or the digits of a big number, and
// otherwise nil. They are read-only.
func (v Value) Bytes() []byte {
	if v.text != "" {
		v.data = []byte(v.text)
	}
	if v.kind == KindVerbatim {
		return v.data[v.number+1:]
	}
	return v.data
}

// Format returns that of a verbatim string, and otherwise "".
func (v Value) Format() string {
	switch {
	case v.kind != KindVerbatim:
		return ""
	case v.text != "":
		return v.text[:v.number]
	}
	return string(v.data[:v.number])
}

// Int returns an integer, 1 or 0 for a truth value, and otherwise 0.
func (v Value) Int() int64 {
	if v.kind != KindInt && v.kind != KindBool {
		return 0
	}
	return v.number
}

// Bool reports whether v is true, or an integer other than 0.
func (v Value) Bool() bool { return v.Int() != 0 }

// Float returns a double, and otherwise [Value.Int].
func (v Value) Float() float64 {
	if v.kind != KindDouble {
		return float64(v.Int())
	}
	return math.Float64frombits(uint64(v.number))
}

// Elements returns those of an array, a set or a push, or a map's keys and values in turn.
func (v Value) Elements() []Value { return v.elements }

// Attributes returns the keys and values, in turn, that came with v.
func (v Value) Attributes() []Value {
	if v.attributes == nil {
		return nil
	}
	return v.attributes.elements
}

// Err returns the text of a [KindError] as an error, and otherwise nil.
func (v Value) Err() error {
	if v.kind != KindError {
		return nil
	}
	return errors.New(v.String())
}

// String returns a copy of [Value.Bytes] where there are any, and otherwise v as package fmt would
// print its Go counterpart.
func (v Value) String() string {
	switch v.kind {
	case KindNull:
		return "<nil>"
	case KindInt:
		return strconv.FormatInt(v.number, 10)
	case KindBool:
		return strconv.FormatBool(v.Bool())
	case KindDouble:
		return fmt.Sprint(v.Float())
	case KindArray, KindMap, KindSet, KindPush:
		return fmt.Sprint(v.elements)
	}
	return string(v.Bytes())
}

// Hold returns a copy that shares no memory with v. It needs no release.
func (v Value) Hold() Value {
	v.detach()
	return v
}

// HoldMessage implements [engine.Reused].
func (v Value) HoldMessage() engine.Held {
	size := v.detach()
	return engine.Held{Msg: &v, Size: size}
}

var valueSize = int(reflect.TypeFor[Value]().Size())

// detach copies all that v points to, and returns its size.
func (v *Value) detach() int {
	size := valueSize + len(v.text) + len(v.data)
	v.data, v.elements = bytes.Clone(v.data), append(v.elements[:0:0], v.elements...)
	for i := range v.elements {
		size += v.elements[i].detach()
	}
	if v.attributes != nil {
		v.attributes = new(*v.attributes)
		size += v.attributes.detach()
	}
	return size
}
