package codec_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

type point struct{ X, Y uint16 }

func ExampleDecodeBytes() {
	ch := enginetest.New(nil, codec.DecodeBytes(func(in *bufpool.Buf) (p point, err error) {
		if p.X, err = in.ReadUint16(binary.BigEndian); err == nil {
			p.Y, err = in.ReadUint16(binary.BigEndian) // if this is short, X is read again later
		}
		return p, err
	}))
	defer ch.Finish()

	ch.Feed("\x00\x01\x00", "\x02\x00\x03\x00\x04")
	fmt.Println(ch.Messages())
	// Output: [{1 2} {3 4}]
}

func ExampleEncodeBytes() {
	ch := enginetest.New(nil, codec.EncodeBytes(func(out *bufpool.Buf, p point) error {
		out.WriteUint16(binary.BigEndian, p.X)
		out.WriteUint16(binary.BigEndian, p.Y)
		return nil
	}))
	defer ch.Finish()

	fmt.Println(ch.Write(point{1, 2}))
	fmt.Printf("% x\n", ch.Written())
	// Output:
	// <nil>
	// 00 01 00 02
}

// A server that speaks JSON, one value a line.
func ExampleDecodeMessages() {
	ch := enginetest.New(nil,
		frame.New(frame.Lines{}),
		codec.DecodeMessages(func(line *bufpool.Buf) (p point, err error) {
			err = json.Unmarshal(line.Bytes(), &p)
			return p, err
		}),
		codec.EncodeMessages(func(p point) ([]byte, error) { return json.Marshal(p) }),
		engine.OnRead(func(c *engine.Context, p point) error { return c.Write(point{p.Y, p.X}) }),
	)
	defer ch.Finish()

	ch.Feed(`{"X":1,"Y":2}` + "\n")
	fmt.Print(ch.Written())
	// Output: {"X":2,"Y":1}
}

// runLengths decodes pairs of a count and a letter. It keeps the count between reads.
type runLengths struct {
	codec.Stream
	count int
}

func (d *runLengths) Decode(c *engine.Context, in *bufpool.Buf) error {
	next, err := in.ReadByte()
	if next >= '0' && next <= '9' {
		d.count = int(next - '0')
	} else {
		c.FireRead(fmt.Sprintf("%d of %c", d.count, next))
	}
	return err
}

func ExampleStream() {
	ch := enginetest.New(nil, new(runLengths))
	defer ch.Finish()

	ch.Feed("3a2", "b")
	fmt.Printf("%q\n", ch.Strings())
	// Output: ["3 of a" "2 of b"]
}
