package frame_test

import (
	"bytes"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

var fixtures = map[string]struct {
	format   frame.Format
	wire     string
	messages []string
}{
	"lines":         {frame.Lines{MaxSize: 3}, "abc\n\nx\ry\n", []string{"abc", "", "x\ry"}},
	"CRLF":          {frame.Lines{CRLF: true, MaxSize: 3}, "abc\r\n\r\nx\r\r\n", []string{"abc", "", "x\r"}},
	"delimiter":     {frame.Delimited{Delimiter: "aab", MaxSize: 3}, "xyaaabaababaab", []string{"xya", "", "ab"}},
	"fixed":         {frame.Fixed{Size: 2}, "abcd", []string{"ab", "cd"}},
	"length":        {frame.Length{MaxSize: 2}, "\x00\x00\x00\x02hi\x00\x00\x00\x00", []string{"hi", ""}},
	"3 bytes":       {frame.Length{Width: 3, LittleEndian: true}, "\x02\x00\x00hi", []string{"hi"}},
	"8 bytes":       {frame.Length{Width: 8}, "\x00\x00\x00\x00\x00\x00\x00\x02hi", []string{"hi"}},
	"counts itself": {frame.Length{Width: 2, Adjust: -2}, "\x00\x04hi\x00\x02", []string{"hi", ""}},
	"omits a byte":  {frame.Length{Width: 1, Adjust: 1}, "\x01hi", []string{"hi"}},
	"whole":         {frame.Length{Width: 1, Whole: true}, "\x02hi\x00", []string{"\x02hi", "\x00"}},
	"offset":        {frame.Length{Offset: 1, Width: 2, Adjust: -3}, "T\x00\x05hi", []string{"T\x00\x05hi"}},
	"varint":        {frame.Varint{}, "\x00\x82\x01" + strings.Repeat("v", 130), []string{"", strings.Repeat("v", 130)}},
}

func TestFixturesSplitAtEveryByte(t *testing.T) {
	for name, f := range fixtures {
		for pieces := range enginetest.Splits(f.wire) {
			require.Equal(t, f.messages, transcript(t, f.format, pieces), "%s: %q", name, pieces)
		}
	}
}

func TestFixturesEncode(t *testing.T) {
	for name, f := range fixtures {
		ch := enginetest.New(t, frame.NewEncoder(f.format))
		for _, msg := range f.messages {
			require.NoError(t, ch.Write(msg), name)
		}
		assert.Equal(t, f.wire, ch.Written(), name)
	}
}

func TestEOFInsideAFrameIsAnError(t *testing.T) {
	for name, f := range fixtures {
		ch := enginetest.New(t, frame.New(f.format))
		ch.Feed(f.wire[:len(f.wire)-1])
		if name == "whole" {
			ch.Feed("\x01")
		}
		ch.EndInput()
		assert.ErrorIs(t, ch.Err(), io.ErrUnexpectedEOF, name)
	}
}

func TestBadLengthsAreRefusedAtTheHeader(t *testing.T) {
	for _, test := range []struct {
		format frame.Format
		header string
		want   error
	}{
		{frame.Length{}, "\x00\x10\x00\x01", codec.ErrTooLong},
		{frame.Length{}, "\xff\xff\xff\xff", codec.ErrTooLong},
		{frame.Length{Width: 8, Adjust: 9}, strings.Repeat("\xff", 8), codec.ErrTooLong},
		{frame.Length{Width: 8, Adjust: -8, MaxSize: math.MaxInt}, strings.Repeat("\xff", 8), codec.ErrTooLong},
		{frame.Length{Width: 1, Whole: true, MaxSize: 5}, "\x05", codec.ErrTooLong},
		{frame.Length{Width: 2, Adjust: -2}, "\x00\x01", frame.ErrMalformed},
		{frame.Varint{}, "\x81\x80\x40", codec.ErrTooLong},
		{frame.Varint{}, strings.Repeat("\x80", 10), frame.ErrMalformed},
		{frame.Lines{}, strings.Repeat("x", 64<<10+1), codec.ErrTooLong},
		{frame.Delimited{Delimiter: ";"}, strings.Repeat("x", 64<<10+1), codec.ErrTooLong},
	} {
		ch := enginetest.New(t, frame.New(test.format))
		ch.Feed(test.header[:len(test.header)-1])
		require.False(t, ch.Closed(), "%+v", test.format)
		ch.Feed(test.header[len(test.header)-1:])
		assert.ErrorIs(t, ch.Err(), test.want, "%+v", test.format)
	}
}

func TestDecodingGoesOnAfterALongLine(t *testing.T) {
	want := []string{"a", "error: too long", "bcd"}
	for _, format := range []frame.Format{frame.Lines{MaxSize: 3}, frame.Delimited{Delimiter: "\r\n", MaxSize: 3}} {
		for pieces := range enginetest.Splits("a\r\nfar too long\r\nbcd\r\n") {
			require.Equal(t, want, transcript(t, format, pieces), "%+v: %q", format, pieces)
		}
	}
}

func TestUnframableMessagesAreRefused(t *testing.T) {
	for _, test := range []struct {
		format frame.Format
		msg    any
	}{
		{frame.Lines{}, "a\nb"},
		{frame.Lines{}, "a\r"},
		{frame.Lines{}, &engine.FileRegion{}},
		{frame.Delimited{Delimiter: "--"}, "a--b"},
		{frame.Delimited{Delimiter: "--"}, "a-"},
		{frame.Delimited{Delimiter: "--"}, &engine.FileRegion{}},
		{frame.Fixed{Size: 2}, "abc"},
		{frame.Length{Width: 1}, strings.Repeat("x", 256)},
		{frame.Length{Width: 1, Adjust: -1}, strings.Repeat("x", 255)},
		{frame.Length{Adjust: 2}, "x"},
		{frame.Length{Offset: 2}, "short"},
		{frame.Length{Offset: 2}, &engine.FileRegion{Length: 100}},
	} {
		ch := enginetest.New(t, frame.New(test.format))
		assert.ErrorIs(t, ch.Write(test.msg), frame.ErrUnframable, "%+v", test)
		assert.Empty(t, ch.Written())
		assert.True(t, ch.Closed())
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, format := range map[string]frame.Format{
		"is nil":                               nil,
		"frame.Lines: the MaxSize is negative": frame.Lines{MaxSize: -1},
		"frame.Varint: the MaxSize":            frame.Varint{MaxSize: -1},
		"Delimiter is empty":                   frame.Delimited{},
		"Size must be positive":                frame.Fixed{},
		"Width must be from 1 to 8, not 9":     frame.Length{Width: 9},
		"Offset is out of range":               frame.Length{Offset: -1},
		"Adjust is out of range":               frame.Length{Adjust: math.MinInt},
		"makes every length":                   frame.Length{Width: 1, Adjust: -256},
		"past the MaxSize of 5":                frame.Length{Offset: 2, MaxSize: 5},
	} {
		assert.ErrorContains(t, frame.Check(format), want)
		ignoreErrors := engine.OnError(func(*engine.Context, error) error { return nil })
		assert.ErrorContains(t, enginetest.New(t, frame.New(format), ignoreErrors).Err(), want)
	}
}

func TestFramesNest(t *testing.T) {
	for _, size := range []int{3, 50_000} {
		text := strings.Repeat("x", size)
		ch := enginetest.New(t, frame.New(frame.Varint{}), frame.New(frame.Lines{}))
		require.NoError(t, ch.Write(text))
		wire := ch.Written()
		assert.Equal(t, []string{text + "\n"}, transcript(t, frame.Varint{}, []string{wire}))
		ch.Feed(wire)
		assert.Equal(t, []string{text}, ch.Strings())
	}
}

func TestAnUpgradeLosesNothing(t *testing.T) {
	upgrade := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		if b.String() != "BINARY" {
			return c.Write(b)
		}
		if err := c.Write("OK"); err != nil {
			return err
		}
		return c.Pipeline().Replace("frames", frame.New(frame.Length{Width: 1}))
	})
	for pieces := range enginetest.Splits("a\r\nBINARY\r\n\x03b\nc\x01\n") {
		ch := enginetest.New(t, engine.Named("frames", frame.New(frame.Lines{})), upgrade)
		ch.Feed(pieces...)
		ch.EndInput()
		require.Equal(t, "a\nOK\n\x03b\nc\x01\n", ch.Written(), "%q", pieces)
		require.NoError(t, ch.Err())
		ch.Finish()
	}
}

func TestFramesCrossEveryTransport(t *testing.T) {
	content := strings.Repeat("file", 100_000)
	path := filepath.Join(t.TempDir(), "content")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()

	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		server := bed.Serve(func(p *engine.Pipeline) { p.AddLast(frame.New(frame.Length{}), testbed.Echo) })
		replies := make(chan string, 3)
		client := bed.Connect(server.Channels()[0].Loop().Group(), server, func(p *engine.Pipeline) {
			p.AddLast(frame.New(frame.Length{}), frame.Strings(), engine.OnRead(func(_ *engine.Context, s string) error {
				replies <- s
				return nil
			}))
		})
		for _, msg := range []any{"a", &engine.FileRegion{File: file, Length: int64(len(content))}, ""} {
			require.NoError(t, client.Write(msg))
		}
		for _, want := range []string{"a", content, ""} {
			assert.True(t, want == testbed.Receive(t, replies), "the reply of %d bytes", len(want))
		}
	})
}

func TestStringsAreText(t *testing.T) {
	ch := enginetest.New(t, frame.New(frame.Lines{}), frame.Strings())
	ch.Feed("caf\xc3", "\xa9\n\xff\n")
	assert.Equal(t, []any{"café"}, ch.Messages())
	assert.ErrorIs(t, ch.Err(), frame.ErrNotUTF8)
}

func TestLogKeepsAPeersBytesAsText(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	ch := enginetest.New(t, frame.Log(logger, slog.LevelInfo), frame.Log(logger, slog.LevelDebug), testbed.Echo)
	input := "\x1b[2J\nlevel=ERROR\xff" + strings.Repeat("x", 10_000)
	ch.Feed(input)
	ch.EndInput()
	assert.Equal(t, input, ch.Written())

	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	require.Len(t, lines, 5)
	for i, what := range []string{"open", "read", "write", "event", "close"} {
		assert.Contains(t, lines[i], "msg="+what)
	}
	assert.Contains(t, lines[1], `bytes=10017 dump="00000000  1b 5b 32 4a 0a`)
	assert.Less(t, len(lines[1]), 3000)
}

func TestAPauseTakesEffectAtTheNextFrame(t *testing.T) {
	for name, f := range fixtures {
		ch := enginetest.New(t, frame.New(f.format), engine.Named("user", engine.OnRead(func(c *engine.Context, msg any) error {
			c.FireRead(msg)
			c.PauseRead()
			return nil
		})))
		ch.Feed(f.wire)
		for _, want := range f.messages {
			require.Equal(t, []string{want}, ch.Strings(), name)
			ch.Do(func(c *engine.Context) { c.Pipeline().Get("user").ResumeRead() })
		}
	}
}
