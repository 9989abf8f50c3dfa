package http2

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/build"
)

var browserFields = []string{
	"user-agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Safari/537.36",
	"accept", "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
	"accept-encoding", "gzip, deflate, br, zstd", "accept-language", "en-US,en;q=0.9", "cookie", "a=1", "cookie", "b=2",
	"sec-fetch-site", "none", "sec-fetch-mode", "navigate", "sec-fetch-dest", "document",
}

// churningBlock adds a path to the table each time that it is decoded, as Go's client has each new path do.
func churningBlock() []byte {
	var s script
	block := []byte("\x82\x86\x01\x01h\x44\x0d/some/new/one")
	for i := 0; i < len(browserFields); i += 2 {
		s.block()
		_ = s.encoder.WriteField(hpack.HeaderField{Name: browserFields[i], Value: browserFields[i+1], Sensitive: true})
		block = append(block, s.encoded.Bytes()...)
	}
	return block
}

// repeat calls measure on the loop with a function that has the server answer a read of frames for each of 32 streams.
func repeat(t testing.TB, h web.Handler, first string, frames []string, measure func(serve func())) {
	var out int
	sink := engine.OnWrite(func(_ *engine.Context, b *bufpool.Buf) error {
		out += b.Len()
		return nil
	})
	ch := enginetest.New(t, sink, Only(h, nil))
	ch.Feed(greeting + windowUpdate(0, maxWindow-defaultWindow) + first)
	input := []byte(strings.Repeat(strings.Join(frames, ""), 32))
	ch.Do(func(c *engine.Context) {
		_, front := engine.Find[engine.Handler](c.Pipeline())
		var view bufpool.View
		id := uint32(1)
		measure(func() {
			for rest := input; len(rest) > 0; {
				id += 2
				for _, frame := range frames {
					binary.BigEndian.PutUint32(rest[5:], id)
					rest = rest[len(frame):]
				}
			}
			out = 0
			front.FireRead(view.OfBytes(input))
		})
	})
	require.GreaterOrEqual(t, out, 32*2*frameHeadSize)
	require.False(t, ch.Closed())
}

func greet(w *web.Reply, _ *web.Request) error {
	w.SetHeader("Content-Type", "text/plain")
	return w.Text(200, "Hello, World!")
}

func TestRequestsDoNotAllocate(t *testing.T) {
	if build.Checked {
		t.Skip("the checks allocate")
	}
	long := make([]byte, 20000)
	for name, test := range map[string]struct {
		h      web.Handler
		frames []string
	}{
		"get":  {greet, []string{raw(headersFrame, endHeaders|endStream, 0, string(churningBlock()))}},
		"post": {web.Gather(100, greet), []string{raw(headersFrame, endHeaders, 0, string(churningBlock())), data(0, endStream, "body")}},
		"long": {func(w *web.Reply, _ *web.Request) error { return w.Send(200, "", long) }, []string{raw(headersFrame, endHeaders|endStream, 0, string(churningBlock()))}},
	} {
		allocations := -1.0
		repeat(t, test.h, "", test.frames, func(serve func()) {
			for range 20 { // until the tables have their full size
				serve()
			}
			allocations = testing.AllocsPerRun(50, serve)
		})
		require.Zero(t, allocations, name)
	}
}

// An operation is 32 requests.
func BenchmarkServe(b *testing.B) {
	for name, fields := range map[string][]string{"bare": nil, "browser": browserFields} {
		b.Run(name, func(b *testing.B) {
			var s script
			repeat(b, greet, s.get(1, "/", fields...), []string{s.get(0, "/", fields...)}, func(serve func()) {
				for b.ResetTimer(); b.Loop(); {
					serve()
				}
			})
		})
	}
}

// BenchmarkHeaders is why the tables are ours: it decodes and checks a browser's request, and encodes a reply.
func BenchmarkHeaders(b *testing.B) {
	var s script
	first := []byte(s.block(headOf("GET", "/", browserFields...)...))
	again := append([]byte(s.block(headOf("GET", "/", browserFields...)...)), "\x04\x0d/some/new/one"...)
	reply := []string{"date", "Mon, 04 Jan 2027 13:00:00 GMT", "content-type", "text/plain"}
	b.Run("ours", func(b *testing.B) {
		d, e := newDecoder(), encoder{table: table{capacity: tableSize}}
		lines := httpseam.Lines(fmt.Sprintf("%s: %s\r\n%s: %s\r\n", reply[0], reply[1], reply[2], reply[3]))
		var list fieldList
		var out []byte
		for block := first; b.Loop(); block = again {
			if err := d.decode(block, &list, 1<<20); err != nil {
				b.Fatal(err)
			}
			out = appendDecimal(e.appendLines(appendStatus(e.begin(out[:0]), 200), lines), lengthIndex, 13)
		}
	})
	b.Run("hpack", func(b *testing.B) {
		d := hpack.NewDecoder(tableSize, func(f hpack.HeaderField) {
			if !httpseam.IsToken(strings.TrimPrefix(f.Name, ":")) || !httpseam.IsValue(f.Value) {
				b.Fatal(f)
			}
		})
		var out script
		fields := append([]string{":status", "200"}, append(reply, "content-length", "13")...)
		for block := first; b.Loop(); block = again {
			if _, err := d.Write(block); err != nil || d.Close() != nil {
				b.Fatal(err)
			}
			out.block(fields...)
		}
	})
}
