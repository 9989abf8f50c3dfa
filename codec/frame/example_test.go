package frame_test

import (
	"fmt"
	"strings"

	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func ExampleLines() {
	shout := engine.OnRead(func(c *engine.Context, line string) error { return c.Write(strings.ToUpper(line)) })
	ch := enginetest.New(nil, frame.New(frame.Lines{}), frame.Strings(), shout)
	defer ch.Finish()

	ch.Feed("one\r\ntw", "o\n")
	fmt.Print(ch.Written())
	// Output:
	// ONE
	// TWO
}

// PostgreSQL's messages have a type byte, and then a length that counts itself.
func ExampleLength() {
	ch := enginetest.New(nil, frame.New(frame.Length{Offset: 1, Width: 4, Adjust: -4}))
	defer ch.Finish()

	ch.Feed("Z\x00\x00\x00\x05I")
	fmt.Printf("%q\n", ch.Strings())

	_ = ch.Write("Q....SELECT 1\x00") // the length is filled in
	fmt.Printf("%q\n", ch.Written())
	// Output:
	// ["Z\x00\x00\x00\x05I"]
	// "Q\x00\x00\x00\rSELECT 1\x00"
}

func ExampleDelimited() {
	ch := enginetest.New(nil, frame.New(frame.Delimited{Delimiter: "\x00"}))
	defer ch.Finish()

	fmt.Println(ch.Write("two\x00messages"))
	// Output: frame: cannot frame the message: the delimiter "\x00" starts at offset 3
}

func ExampleVarint() {
	ch := enginetest.New(nil, frame.New(frame.Varint{MaxSize: 100}))
	defer ch.Finish()

	ch.Feed("\x02hi", "\xac\x02")
	fmt.Println(ch.Strings())
	fmt.Println(ch.Err())
	// Output:
	// [hi]
	// codec: message too long: the limit is 100 bytes, and the frame's length is 300
}

func ExampleCheck() {
	fmt.Println(frame.Check(frame.Length{Width: 16}))
	// Output: frame.Length: the Width must be from 1 to 8, not 16
}
