package codec_test

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

var errBang = errors.New("a word starts with a bang")

// words decodes words that end in a semicolon.
type words struct{ codec.Stream }

func (*words) Decode(c *engine.Context, in *bufpool.Buf) error {
	end := in.IndexByte(';')
	switch {
	case in.Bytes()[0] == '!':
		return errBang
	case end < 0:
		return bufpool.ErrShort
	}
	word, _ := in.Next(end + 1)
	c.FireRead(string(word[:end]))
	return nil
}

// step is a decoder that is a function.
type step struct {
	codec.Stream
	f func(s *step, c *engine.Context, in *bufpool.Buf) error
}

func (s *step) Decode(c *engine.Context, in *bufpool.Buf) error { return s.f(s, c, in) }

// at returns a handler that passes every string on, and then calls f if it was word.
func at(word string, f func(c *engine.Context)) engine.Handler {
	return engine.OnRead(func(c *engine.Context, msg string) error {
		if c.FireRead(msg); msg == word {
			f(c)
		}
		return nil
	})
}

func pause(c *engine.Context) { c.PauseRead() }

func resume(ch *enginetest.Channel, name string) {
	ch.Do(func(c *engine.Context) { c.Pipeline().Get(name).ResumeRead() })
}

func TestStreamUnderAnySplit(t *testing.T) {
	long := strings.Repeat("x", 300)
	for pieces := range enginetest.Splits("a;;" + long + ";bc;") {
		decoder := new(words)
		ch := enginetest.New(t, decoder)
		ch.Feed(pieces...)
		require.Equal(t, []string{"a", "", long, "bc"}, ch.Strings())
		require.Zero(t, decoder.Buffered())
		ch.EndInput()
		require.NoError(t, ch.Err())
		require.True(t, ch.OutputEnded())
		ch.Finish()
	}
}

func TestOnlyTheStartOfAReadIsCopied(t *testing.T) {
	var seen []int
	ch := enginetest.New(t, &step{f: func(s *step, _ *engine.Context, in *bufpool.Buf) error {
		switch seen = append(seen, in.Len()); len(seen) {
		case 1:
			return s.Need(4)
		case 2:
			in.Discard(4)
		default:
			in.Discard(in.Len())
		}
		return nil
	}})
	ch.Feed("ab", strings.Repeat("c", 10_002))
	require.Len(t, seen, 3)
	assert.Less(t, seen[1], 256, "the tail, topped up")
	assert.Equal(t, 10_000, seen[2], "the rest, where it arrived")
}

func TestALargeMessageInSmallPiecesCostsLinearWork(t *testing.T) {
	const size, piece = 1 << 20, 512
	calls := 0
	ch := enginetest.New(t, &step{f: func(s *step, _ *engine.Context, in *bufpool.Buf) error {
		if calls++; in.Len() < size {
			return s.Need(size)
		}
		in.Discard(size)
		return nil
	}})
	for range size / piece {
		ch.Feed(strings.Repeat("x", piece))
	}
	assert.Equal(t, 2, calls)
}

func TestMemoryFollowsTheBytesThatCame(t *testing.T) {
	var blocks []int
	ch := enginetest.New(t, &step{f: func(s *step, _ *engine.Context, _ *bufpool.Buf) error {
		return s.Need(1 << 30)
	}}, engine.OnRead(func(_ *engine.Context, rest *bufpool.Buf) error {
		blocks = append(blocks, rest.Len(), rest.Footprint())
		return nil
	}))
	ch.Feed(strings.Repeat("x", 1000), strings.Repeat("x", 4000))
	ch.Do(func(c *engine.Context) { assert.NoError(t, c.Pipeline().Remove(c.Pipeline().Names()[0])) })
	require.Len(t, blocks, 2)
	assert.Equal(t, 5000, blocks[0])
	assert.LessOrEqual(t, blocks[1], 8*5000)
}

func TestAPauseStopsDecodingBetweenMessages(t *testing.T) {
	for pieces := range enginetest.Splits("a;stop;b;stop;c;") {
		ch := enginetest.New(t, new(words), engine.Named("user", at("stop", pause)))
		ch.Feed(pieces...)
		ch.EndInput()
		require.Equal(t, []string{"a", "stop"}, ch.Strings())
		resume(ch, "user")
		require.Equal(t, []string{"b", "stop"}, ch.Strings())
		require.False(t, ch.Closed())
		resume(ch, "user")
		require.Equal(t, []string{"c"}, ch.Strings())
		require.True(t, ch.OutputEnded())
		ch.Finish()
	}
}

// A handler such as TLS ends the input by itself, whether or not the channel is paused.
func TestAnEarlierHandlersEOFWaitsBehindUnreadMessages(t *testing.T) {
	endsInput := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		c.FireRead(b)
		c.FireEvent(engine.InputClosed{})
		return nil
	})
	ch := enginetest.New(t, endsInput, new(words), engine.Named("user", at("stop", pause)))
	ch.Feed("stop;last;")
	assert.Empty(t, ch.Events())
	resume(ch, "user")
	assert.Equal(t, []string{"stop", "last"}, ch.Strings())
	assert.Equal(t, []any{engine.InputClosed{}}, ch.Events())
	assert.NoError(t, ch.Err())
}

func TestRemovalPassesUnreadBytesOn(t *testing.T) {
	for pieces := range enginetest.Splits("a;raw;b;c") {
		ch := enginetest.New(t, engine.Named("words", new(words)),
			at("raw", func(c *engine.Context) { assert.NoError(t, c.Pipeline().Remove("words")) }))
		ch.Feed(pieces...)
		got := ch.Strings()
		require.Equal(t, []string{"a", "raw"}, got[:2])
		require.Equal(t, "b;c", strings.Join(got[2:], ""))
		ch.Finish()
	}
}

func TestEOFInsideAMessageIsAnError(t *testing.T) {
	ch := enginetest.New(t, new(words))
	ch.Feed("a;b")
	ch.EndInput()
	assert.ErrorIs(t, ch.Err(), io.ErrUnexpectedEOF)
	assert.False(t, ch.OutputEnded())
}

type lenientWords struct{ words }

func (*lenientWords) Finish(c *engine.Context, rest *bufpool.Buf) error {
	c.FireRead("last " + rest.String())
	rest.Discard(rest.Len())
	return nil
}

func TestAFinisherHasTheLastWord(t *testing.T) {
	for input, want := range map[string]string{"a;b": "last b", "a;": "last "} {
		ch := enginetest.New(t, new(lenientWords))
		ch.Feed(input)
		ch.EndInput()
		assert.Equal(t, []string{"a", want}, ch.Strings())
		assert.True(t, ch.OutputEnded())
	}
}

func TestNothingIsDecodedAfterAnError(t *testing.T) {
	for pieces := range enginetest.Splits("a;!b;c;d") {
		var errs []error
		ch := enginetest.New(t, new(words), engine.OnError(func(_ *engine.Context, err error) error {
			errs = append(errs, err)
			return nil
		}))
		ch.Feed(pieces...)
		ch.EndInput()
		require.Equal(t, []string{"a"}, ch.Strings())
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], errBang)
		require.True(t, ch.OutputEnded())
		ch.Finish()
	}
}

func TestRepliesBeforeAnErrorAreSent(t *testing.T) {
	reply := strings.Repeat("r", 3<<20)
	for name, handler := range map[string]engine.Handler{
		"on the loop": engine.OnRead(func(c *engine.Context, _ string) error { return c.Write(reply) }),
		"offloaded":   engine.Offload(nil, func(w *engine.Work, _ string) error { return w.Write(reply) }),
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
				causes := make(chan error, 1)
				conn := bed.Dial(bed.Serve(func(p *engine.Pipeline) {
					p.AddLast(new(words), handler, engine.OnClose(func(_ *engine.Context, cause error) { causes <- cause }))
				}))
				_, err := io.WriteString(conn, "a;b;!c;d;")
				require.NoError(t, err)
				n, err := io.Copy(io.Discard, conn)
				assert.EqualValues(t, 2*len(reply), n)
				assert.ErrorIs(t, err, syscall.ECONNRESET)
				assert.ErrorIs(t, testbed.Receive(t, causes), errBang)
				assert.Contains(t, bed.Log.String(), errBang.Error())
			})
		})
	}
}

func TestOtherMessagesPassAStreamBy(t *testing.T) {
	ch := enginetest.New(t, new(words))
	ch.Feed("a")
	ch.FeedMessage(7)
	ch.Feed(";")
	assert.Equal(t, []any{7, "a"}, ch.Messages())
}

func TestMisuseOfAStreamIsNamed(t *testing.T) {
	type undecoded struct{ codec.Stream }
	ch := enginetest.New(t, new(undecoded))
	ch.Feed("a")
	assert.ErrorContains(t, ch.Err(), "undecoded embeds a Stream but is not a Decoder")

	ch = enginetest.New(t, &step{f: func(*step, *engine.Context, *bufpool.Buf) error { return nil }})
	ch.Feed("a")
	assert.ErrorContains(t, ch.Err(), "neither consumes")

	shared := new(words)
	enginetest.New(t, shared)
	assert.ErrorContains(t, enginetest.New(t, shared).Err(), "words keeps state")
}
