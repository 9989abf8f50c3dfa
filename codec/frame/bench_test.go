package frame_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// From memory, every contender copies its input in reads of this size, as it would from the kernel.
const readSize = 64 << 10

// onLoop calls f on the loop of a real channel, with the place in front of the handlers.
func onLoop(t testing.TB, f func(front *engine.Context), handlers ...engine.Handler) {
	bed := testbed.New(t, engine.Auto, "tcp")
	g := bed.Group(engine.Config{Unpinned: true, StallThreshold: -1})
	front := engine.Named("front", engine.OnWrite(func(*engine.Context, *bufpool.Buf) error { return nil }))
	ch := bed.Connect(g, bed.Listen(g, testbed.Handlers(testbed.Echo), nil), testbed.Handlers(append([]engine.Handler{front}, handlers...)...))
	testbed.Await(t, engine.Submit(ch.Loop(), func() (any, error) {
		f(ch.Pipeline().Get("front"))
		return nil, nil
	}))
}

// feed passes wire on in reads.
func feed(front *engine.Context, read *bufpool.Held, wire []byte) {
	for len(wire) > 0 {
		n := min(len(wire), readSize)
		read.Reset()
		_, _ = read.Write(wire[:n])
		front.FireRead(read)
		wire = wire[n:]
	}
}

// A tally adds up the sizes of messages.
type tally struct{ bytes int }

func (t *tally) OnRead(_ *engine.Context, msg any) error {
	t.bytes += msg.(*bufpool.Buf).Len()
	return nil
}

func TestFramingAllocatesNothing(t *testing.T) {
	if build.Checked {
		t.Skip("the checks allocate")
	}
	for name, f := range fixtures {
		t.Run(name, func(t *testing.T) {
			wire := bytes.Repeat([]byte(f.wire), readSize/len(f.wire)+2) // a frame straddles two reads
			onLoop(t, func(front *engine.Context) {
				read := bufpool.Get(readSize)
				defer read.Release()
				assert.Zero(t, testing.AllocsPerRun(50, func() { feed(front, read, wire) }))
			}, frame.New(f.format), testbed.Echo)
		})
	}
	t.Run("large", func(t *testing.T) {
		wire := bytes.Repeat(lengthFrame(100_000), 4)
		onLoop(t, func(front *engine.Context) {
			read := bufpool.Get(readSize)
			defer read.Release()
			assert.Zero(t, testing.AllocsPerRun(50, func() { feed(front, read, wire) }))
		}, frame.New(frame.Length{}), testbed.Echo)
	})
}

func lineFrame(size int) []byte { return append(bytes.Repeat([]byte("x"), size), '\n') }

func lengthFrame(size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(size)), make([]byte, size)...)
}

// A replay is an endless reader that gives its wire in the same reads as feed does.
type replay struct {
	wire []byte
	at   int
}

func (r *replay) Read(p []byte) (int, error) {
	n := copy(p, r.wire[r.at:min(r.at+readSize, len(r.wire))])
	r.at = (r.at + n) % len(r.wire)
	return n, nil
}

// A peer reads count messages of at most size bytes, and returns the sum of their sizes.
type peer struct {
	name string
	read func(r io.Reader, count, size int) int
}

var fromMemory = source{
	name: "memory",
	into: func(b *testing.B, wire []byte, total int, decoder, last engine.Handler) {
		onLoop(b, func(front *engine.Context) {
			read := bufpool.Get(readSize)
			defer read.Release()
			for b.ResetTimer(); total > 0; total -= len(wire) {
				feed(front, read, wire[:min(total, len(wire))])
			}
			b.StopTimer()
		}, decoder, last)
	},
	from: func(_ *testing.B, wire []byte, _ int) io.Reader { return &replay{wire: wire} },
}

// compare reports the time for one message.
func compare(b *testing.B, format frame.Format, frameOf func(size int) []byte, peers ...peer) {
	for _, input := range []source{fromMemory, overTCP} {
		for _, size := range []int{16, 1000, 16_000, 250_000} {
			one := frameOf(size)
			wire := bytes.Repeat(one, (1<<20)/len(one))
			name := fmt.Sprintf("%s/%d/", input.name, size)
			b.Run(name+"whorl", func(b *testing.B) {
				var got tally
				input.into(b, wire, b.N*len(one), frame.New(format), &got)
				require.Equal(b, b.N*size, got.bytes)
			})
			for _, p := range peers {
				b.Run(name+p.name, func(b *testing.B) {
					require.Equal(b, b.N*size, p.read(input.from(b, wire, b.N*len(one)), b.N, size))
				})
			}
		}
	}
}

func scanner(split bufio.SplitFunc) peer {
	return peer{"Scanner", func(r io.Reader, count, size int) (total int) {
		s := bufio.NewScanner(r)
		s.Buffer(make([]byte, readSize), readSize+2*size)
		for s.Split(split); count > 0 && s.Scan(); count-- {
			total += len(s.Bytes())
		}
		return total
	}}
}

func BenchmarkLines(b *testing.B) {
	compare(b, frame.Lines{MaxSize: 1 << 20}, lineFrame, scanner(bufio.ScanLines),
		peer{"ReadLine", func(r io.Reader, count, size int) (total int) {
			reader := bufio.NewReaderSize(r, max(readSize, 2*size))
			for range count {
				line, _, _ := reader.ReadLine()
				total += len(line)
			}
			return total
		}})
}

func BenchmarkLength(b *testing.B) {
	compare(b, frame.Length{}, lengthFrame,
		scanner(func(data []byte, _ bool) (int, []byte, error) {
			if len(data) >= 4 {
				if end := 4 + int(binary.BigEndian.Uint32(data)); end <= len(data) {
					return end, data[4:end], nil
				}
			}
			return 0, nil, nil
		}),
		peer{"ReadFull", func(r io.Reader, count, size int) (total int) {
			reader, header, body := bufio.NewReaderSize(r, readSize), make([]byte, 4), make([]byte, size)
			for range count {
				_, _ = io.ReadFull(reader, header)
				n, _ := io.ReadFull(reader, body[:binary.BigEndian.Uint32(header)])
				total += n
			}
			return total
		}})
}
