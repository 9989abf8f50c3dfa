package tlscodec_test

import (
	"crypto/tls"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func chunks(size int) func([]byte) [][]byte {
	return func(p []byte) [][]byte { return slices.Collect(slices.Chunk(p, size)) }
}

func TestEchoOfEachSize(t *testing.T) {
	eachRole(t, func(t *testing.T, r role) {
		p := r.start(t, testbed.Echo).shake()
		for _, read := range []int{1 << 20, 5000} {
			p.wire.split = chunks(read)
			for _, size := range []int{300 << 10, 1, 4095, 4096, 16383, 16384, 16385, 65536, 65537} {
				p.send(noise(size))
				p.want(noise(size))
			}
		}
	})
}

func TestEverySplitOfRecords(t *testing.T) {
	eachRole(t, func(t *testing.T, r role) {
		p := r.start(t).shake()
		texts := []string{"one", "2", "and three"}
		sample := p.seal(texts...)
		p.ch.FeedBytes(sample)
		want := p.plaintext()
		require.Equal(t, "one2and three", want)
		for pieces := range enginetest.Splits(sample) {
			records := p.seal(texts...) // fresh ones, since they are numbered
			for _, piece := range pieces {
				p.ch.FeedBytes(records[:len(piece)])
				records = records[len(piece):]
			}
			require.Equal(t, want, p.plaintext())
		}
	})
}

// Reads of one byte also hold crypto/tls to surviving a temporary error inside a session ticket.
func TestSplitHandshakes(t *testing.T) {
	eachRole(t, func(t *testing.T, r role) {
		for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 100} {
			ours, theirs := r.configs()
			ours.ClientSessionCache = tls.NewLRUClientSessionCache(1)
			p := r.startWith(t, ours, theirs, nil, testbed.Echo)
			p.wire.split = chunks(size)
			p.send("ping")
			p.want("ping")
		}
	})
}

func TestSmallWritesOfATurnShareARecord(t *testing.T) {
	const overhead = 5 + 1 + 16
	p := server13.start(t).shake()
	require.NoError(t, p.ch.Write("a", "bc", "def"))
	assert.Len(t, p.ch.Written(), 6+overhead)
}

func TestWritesOfMixedSizesKeepTheirOrder(t *testing.T) {
	p := server13.start(t).shake()
	all := noise(200 << 10)
	var writes []any
	for rest, i := all, 0; rest != ""; i++ {
		n := min(len(rest), []int{3, 4000, 0, 4000, 4000, 4000, 4000, 20000, 7, 16377, 1, 70000}[i%12])
		writes, rest = append(writes, rest[:n]), rest[n:]
	}
	require.NoError(t, p.ch.Write(writes...))
	p.want(all)
}

func TestAPromiseWaitsForTheRecord(t *testing.T) {
	p := server13.start(t).shake()
	var written engine.Promise
	p.ch.StallAfter(20)
	p.ch.Do(func(c *engine.Context) { assert.NoError(t, c.WriteWith("abc", &written)) })
	assert.False(t, settled(&written))
	p.ch.Resume()
	assert.True(t, settled(&written))
	p.want("abc")
}

func TestCloseNotifyEndsTheInputAndIsAnswered(t *testing.T) {
	eachRole(t, func(t *testing.T, r role) {
		p := r.start(t, testbed.Echo).shake()
		p.ch.Events()
		p.ch.FeedBytes(slices.Concat(p.seal("last"), p.closeNotify(), []byte("ignored")))
		p.want("last")
		p.wantCloseNotify()
		assert.Equal(t, []any{engine.InputClosed{}}, p.ch.Events())
		assert.True(t, p.ch.Closed())
		assert.NoError(t, p.ch.Err())
	})
}

func TestHalfClose(t *testing.T) {
	eachRole(t, func(t *testing.T, r role) {
		p := r.start(t).shake()
		p.ch.Do(func(c *engine.Context) { assert.NoError(t, c.Write("request")); assert.NoError(t, c.CloseWrite()) })
		p.want("request")
		p.wantCloseNotify()
		p.send("reply")
		assert.Equal(t, "reply", p.plaintext())
		p.ch.FeedBytes(p.closeNotify())
		assert.True(t, p.ch.Closed())
		assert.NoError(t, p.ch.Err())
	})
}

func TestAWholeConnectionBehindTheHandshake(t *testing.T) {
	var reader *engine.Context
	p := server13.start(t, engine.OnEvent(func(c *engine.Context, _ tlscodec.Established) error {
		reader = c
		c.PauseRead()
		return nil
	}))
	p.ch.Channel().CloseWrite()
	p.ch.FeedBytes(slices.Concat(p.seal("all of it"), p.closeNotify()))
	p.ch.EndInput()
	p.ch.Await(p.established)
	p.ch.Do(func(*engine.Context) { reader.ResumeRead() })
	assert.Equal(t, "all of it", p.plaintext())
	assert.True(t, p.ch.Closed())
	assert.NoError(t, p.ch.Err())
}

func TestACutStream(t *testing.T) {
	for name, test := range map[string]struct {
		options *tlscodec.Options
		partial int
		events  []any
		cause   error
	}{
		"between records": {events: []any{tlscodec.Truncated{}, engine.InputClosed{}}},
		"when required":   {options: &tlscodec.Options{RequireCloseNotify: true}, cause: tlscodec.ErrTruncated},
		"in a header":     {partial: 1, cause: tlscodec.ErrTruncated},
		"in a record":     {partial: 9, cause: io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			p := server13.startWith(t, cert.Server(), cert.Client(), test.options).shake()
			p.ch.Events()
			p.ch.FeedBytes(p.seal("whole"), p.seal("partial")[:test.partial])
			p.ch.EndInput()
			assert.Equal(t, "whole", p.plaintext())
			assert.Equal(t, test.events, p.ch.Events())
			assert.True(t, p.ch.Closed())
			assert.ErrorIs(t, p.ch.Err(), test.cause)
		})
	}
}

func TestABadRecordGetsItsAlert(t *testing.T) {
	eachRole(t, func(t *testing.T, r role) {
		var got string
		p := r.start(t, engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
			got += b.String()
			return c.Write(b)
		})).shake()
		records := p.seal("good", "bad")
		records[len(records)-1] ^= 1
		p.ch.FeedBytes(records)
		assert.Equal(t, "good", got)
		assert.ErrorContains(t, p.ch.Err(), "bad record MAC")
		assert.True(t, p.ch.OutputEnded())
		_, err := p.Read(make([]byte, 1))
		assert.ErrorContains(t, err, "remote error: tls: bad record MAC")
	})
}

func TestAPauseHoldsBackRecordsAndTheEnd(t *testing.T) {
	var got strings.Builder
	var reader *engine.Context
	p := server13.start(t, engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		assert.False(t, c.Paused())
		assert.LessOrEqual(t, b.Len(), 64<<10)
		got.Write(b.Bytes())
		reader = c
		c.PauseRead()
		return nil
	})).shake()
	all := noise(300 << 10)
	records := slices.Concat(p.seal(all), p.closeNotify())
	p.ch.FeedBytes(records[:200_001], records[200_001:])
	for got.Len() < len(all) {
		before := got.Len()
		p.ch.Do(func(*engine.Context) { reader.ResumeRead() })
		require.Greater(t, got.Len(), before)
		require.False(t, p.ch.Closed())
	}
	p.ch.Do(func(*engine.Context) { reader.ResumeRead() })
	assert.True(t, all == got.String())
	assert.True(t, p.ch.Closed())
}

func TestThePauseOnBacklogReturnsAfterTheHandshake(t *testing.T) {
	p := server13.start(t, testbed.Echo).shake()
	p.ch.Stall()
	p.wire.split = chunks(32 << 10)
	p.send(noise(1 << 20))
	assert.Greater(t, p.ch.Unread(), 800<<10)
	p.ch.Resume()
	p.want(noise(1 << 20))
}

func TestNothingGoesOutInTheClear(t *testing.T) {
	p := server13.start(t).shake()
	require.ErrorContains(t, p.ch.Write(42), "type int")

	p = server13.start(t).shake()
	p.ch.Do(func(c *engine.Context) {
		assert.NoError(t, c.Pipeline().Remove("tls"))
		assert.Error(t, c.Write("secret"))
	})
	assert.Empty(t, p.ch.Written())
	assert.ErrorContains(t, p.ch.Err(), "removed")
}

func FuzzHandshake(f *testing.F) {
	f.Add([]byte(hello(f)), false, uint8(0))
	f.Add([]byte(hello(f)+"\x14\x03\x03\x00\x01\x01\x17\x03\x03\x00\x01x"), false, uint8(3))
	f.Add([]byte("\x15\x03\x03\x00\x02\x02\x28"), true, uint8(0))
	f.Add([]byte("\x16\x03\x01\xff\xff"), true, uint8(1))
	f.Fuzz(func(t *testing.T, input []byte, client bool, split uint8) {
		p := role{client, tls.VersionTLS13}.start(t)
		p.ch.FeedBytes(chunks(16*int(split) + 1)(input)...)
		p.ch.EndInput()
		p.ch.Await(p.ch.Closed)
		require.False(t, p.established())
		require.Empty(t, p.ch.Messages())
		require.NotContains(t, p.ch.Log(), "panic")
		require.Equal(t, len(input) > 0 || client, p.ch.Err() != nil)
	})
}

// Whatever is put into a stream of records, what comes out is a prefix of what was sent.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(""), uint16(0), uint16(1), uint16(7))
	f.Add([]byte("\x17\x03\x03\x00\x00"), uint16(32), uint16(10), uint16(0))
	f.Add([]byte("\x15\x03\x03\x00\x02\x01\x00"), uint16(32), uint16(10), uint16(100))
	f.Add([]byte("x"), uint16(20000), uint16(30000), uint16(5000))
	f.Fuzz(func(t *testing.T, inserted []byte, at, size, split uint16) {
		p := server13.start(t).shake()
		text := noise(int(size))
		records := slices.Concat(p.seal(text, text), p.closeNotify())
		records = slices.Insert(records, int(at)%len(records), inserted...)
		p.ch.FeedBytes(chunks(max(int(split), len(records)/200) + 1)(records)...)
		p.ch.EndInput()
		got := p.plaintext()
		require.True(t, p.ch.Closed())
		require.True(t, strings.HasPrefix(text+text, got))
		require.True(t, got == text+text || p.ch.Err() != nil && len(inserted) > 0, "cause: %v", p.ch.Err())
		require.NotContains(t, p.ch.Log(), "panic")
	})
}
