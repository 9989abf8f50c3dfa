package bufpool

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/internal/build"
)

type operation struct {
	name string
	run  func()
}

// hotPaths returns the operations that must be quick and allocate nothing.
func hotPaths(tb testing.TB) []operation {
	a := openAccount(new(Ledger))
	short, long, scratch := filled(nil, 64), filled(nil, 16<<10), Get(64)
	for _, h := range []*Held{short, long, scratch} {
		tb.Cleanup(h.Release)
	}
	var v View
	var c Composite
	pieces := make([][]byte, 0, 4)
	return []operation{
		{"get", func() { Get(4096).Release() }},
		{"get charged", func() { a.Get(4096).Release() }},
		{"hold short", func() { short.Hold().Release() }},
		{"hold long", func() { long.Hold().Release() }},
		{"hold charged", func() {
			b := v.Of(&long.Buf, 0, long.Len())
			Sponsor(b, a)
			b.Hold().Release()
		}},
		{"view", func() { v.Of(&long.Buf, 1, 100) }},
		{"write from the stack", func() {
			var header [16]byte
			_, _ = scratch.Write(header[:])
			scratch.Reset()
		}},
		{"integers", func() {
			scratch.WriteUint32(binary.BigEndian, 1)
			_, _ = scratch.ReadUint32(binary.BigEndian)
		}},
		{"composite", func() {
			c.Append(&short.Buf)
			c.Append(&long.Buf)
			c.Pieces(pieces, c.Len())
			for piece := range c.All(&v) {
				piece.Discard(1)
			}
			c.Reset()
		}},
	}
}

func TestHotPathsAllocateNothing(t *testing.T) {
	if build.Checked {
		t.Skip("checked builds record stacks, or have sync.Pool drop items")
	}
	for _, path := range hotPaths(t) {
		assert.Zero(t, testing.AllocsPerRun(100, path.run), path.name)
	}
}

func BenchmarkHotPaths(b *testing.B) {
	for _, path := range hotPaths(b) {
		b.Run(path.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				path.run()
			}
		})
	}
}

func BenchmarkGetInParallel(b *testing.B) {
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			Get(4096).Release()
		}
	})
}
