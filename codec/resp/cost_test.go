package resp_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func skipIfChecked(t *testing.T) {
	if build.Checked {
		t.Skip("a checked build allocates")
	}
}

func TestServerAllocatesNothing(t *testing.T) {
	skipIfChecked(t)
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		answer := engine.OnRead(func(c *engine.Context, cmd *resp.Command) error {
			held := cmd.Hold()
			defer held.Release()
			if string(cmd.Name()) == "ECHO" {
				return resp.Write(c, resp.Bulk(held.Args[1]))
			}
			return resp.Write(c, resp.Simple("OK"))
		})
		conn := b.Dial(b.Serve(func(p *engine.Pipeline) { p.AddLast(resp.Server(nil), answer) }))
		request, want := []byte(wire("*2 $4 echo $2 hi ")+`set "a" b`+"\n"), wire("$2 hi +OK ")
		got := make([]byte, len(want))
		assert.Zero(t, testing.AllocsPerRun(200, func() {
			_, _ = conn.Write(request)
			_, _ = io.ReadFull(conn, got)
		}))
		assert.Equal(t, want, string(got))
	})
}

// onLoop runs f with a function that shows input to the decoder, whose messages and output are counted and dropped.
func onLoop(t enginetest.TB, decoder engine.Handler, f func(c *engine.Context, feed func([]byte))) (messages int) {
	var first *engine.Context
	ch := enginetest.New(t,
		engine.OnOpen(func(c *engine.Context) error { first = c; return nil }),
		engine.OnWrite(func(*engine.Context, *bufpool.Buf) error { return nil }),
		decoder,
		engine.OnRead(func(*engine.Context, any) error { messages++; return nil }))
	defer ch.Finish()
	var view bufpool.View
	ch.Do(func(c *engine.Context) { f(c, func(p []byte) { first.FireRead(view.OfBytes(p)) }) })
	return messages
}

func TestClientAllocatesNothing(t *testing.T) {
	skipIfChecked(t)
	cmd, reply := resp.NewCommand("GET", "key"), []byte(wire("+OK :12345 |1 +a ,1.5 %1 $1 k *2 #t _ "))
	assert.Equal(t, 3*101, onLoop(t, resp.Client(nil), func(c *engine.Context, feed func([]byte)) {
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			_ = c.Write(cmd)
			feed(reply)
		}))
	}))
}

// At these sizes, starting over at each byte would take minutes.
func TestAByteAtATimeIsLinearAndAllocatesLittle(t *testing.T) {
	skipIfChecked(t)
	const n = 200_000
	manyArguments, long := wire(fmt.Sprint("*", n, " ")+strings.Repeat("$1 a ", n)), strings.Repeat("a", 10*n)
	limits := &resp.Limits{MaxInline: 8 << 20}
	for _, c := range []struct {
		decoder engine.Handler
		input   string
	}{
		{resp.Server(limits), manyArguments}, {resp.Server(limits), long + "\n"},
		{resp.Client(limits), manyArguments}, {resp.Client(limits), wire("+" + long + " ")},
	} {
		input := []byte(c.input)
		require.Equal(t, 2, onLoop(t, c.decoder, func(_ *engine.Context, feed func([]byte)) {
			assert.Less(t, testing.AllocsPerRun(1, func() {
				for i := range input {
					feed(input[i : i+1])
				}
			}), 1000.0)
		}))
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, c := range []struct {
		name    string
		decoder func(*resp.Limits) engine.Handler
		input   string
	}{
		{"command", resp.Server, wire("*3 $3 SET $16 key:__rand_int__ $3 xxx ")},
		{"bulk", resp.Client, wire("$3 xxx ")},
		{"array-of-100", resp.Client, wire("*100 " + strings.Repeat("$3 xxx ", 100))},
	} {
		b.Run(c.name, func(b *testing.B) {
			const depth = 16
			input := []byte(strings.Repeat(c.input, depth))
			onLoop(b, c.decoder(nil), func(_ *engine.Context, feed func([]byte)) {
				for range b.N / depth {
					feed(input)
				}
			})
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	value := []byte("xxx")
	onLoop(b, resp.Server(nil), func(c *engine.Context, _ func([]byte)) {
		for range b.N {
			_ = resp.Write(c, resp.Bulk(value))
		}
	})
}
