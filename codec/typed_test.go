package codec_test

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func readSized(in *bufpool.Buf) (string, error) {
	size, err := in.ReadUint16(binary.BigEndian)
	if err != nil {
		return "", err
	}
	if size == 0 {
		return "", codec.ErrSkip
	}
	text, err := in.Next(int(size))
	return string(text), err
}

func TestDecodeBytesUnderAnySplit(t *testing.T) {
	for pieces := range enginetest.Splits("\x00\x01a\x00\x00\x00\x04fits\x00\x05longs\x00\x01b") {
		ch := enginetest.New(t, codec.DecodeBytes(readSized).MaxSize(6))
		ch.Feed(pieces...)
		require.Equal(t, []any{"a", "fits"}, ch.Messages())
		require.ErrorIs(t, ch.Err(), codec.ErrTooLong)
		ch.Finish()
	}
}

func TestDecodeBytesHasADefaultLimit(t *testing.T) {
	ch := enginetest.New(t, codec.DecodeBytes(func(*bufpool.Buf) (int, error) { return 0, bufpool.ErrShort }))
	ch.Feed(strings.Repeat("x", codec.DefaultMaxSize-1))
	require.False(t, ch.Closed())
	ch.Feed("x")
	assert.ErrorIs(t, ch.Err(), codec.ErrTooLong)
	assert.Panics(t, func() { codec.DecodeBytes(readSized).MaxSize(0) })
}

func TestNeedSavesCallsAndRefusesEarly(t *testing.T) {
	calls := 0
	ch := enginetest.New(t, codec.DecodeBytes(func(in *bufpool.Buf) (*bufpool.Held, error) {
		calls++
		size := int(in.Bytes()[0] - '0')
		if in.Len() < size {
			return nil, codec.Need(size)
		}
		defer in.Discard(size)
		return in.Slice(1, size), nil
	}).MaxSize(5))
	ch.Feed("5", "a", "b", "c", "d")
	assert.Equal(t, []string{"abcd"}, ch.Strings())
	assert.Equal(t, 2, calls)
	ch.Feed("6")
	assert.ErrorIs(t, ch.Err(), codec.ErrTooLong)
	assert.ErrorIs(t, codec.Need(1), bufpool.ErrShort)
}

func TestAMessageOutOfNothingIsAnError(t *testing.T) {
	ch := enginetest.New(t, codec.DecodeBytes(func(*bufpool.Buf) (int, error) { return 1, nil }))
	ch.Feed("a")
	assert.Empty(t, ch.Messages())
	assert.ErrorContains(t, ch.Err(), "neither consumes")
}

func TestEncodeBytes(t *testing.T) {
	ch := enginetest.New(t, codec.EncodeBytes(func(out *bufpool.Buf, n int) error {
		_, _ = out.WriteString(strconv.Itoa(n))
		return map[int]error{0: codec.ErrSkip, -1: errBang}[n]
	}))
	require.NoError(t, ch.Write(1, 0, " raw ", 23))
	assert.Equal(t, "1 raw 23", ch.Written())
	assert.ErrorIs(t, ch.Write(-1), errBang)
	assert.Empty(t, ch.Written())
	assert.ErrorIs(t, ch.Err(), errBang)
}

func TestEncodersOfStringsAndSlicesSeeBytes(t *testing.T) {
	ch := enginetest.New(t,
		codec.EncodeMessages(func(s string) (string, error) { return strconv.Quote(s), nil }),
		codec.EncodeMessages(func(p []byte) ([]byte, error) { return bytes.ToUpper(p), nil }))
	require.NoError(t, ch.Write("a", []byte("b")))
	assert.Equal(t, `"A""B"`, ch.Written())
}

func TestDecodeMessages(t *testing.T) {
	ch := enginetest.New(t, codec.DecodeMessages(func(s string) (int, error) {
		if s == "" {
			return 0, codec.ErrSkip
		}
		return strconv.Atoi(s)
	}))
	ch.FeedMessage("1", "", 2.5, "x", "3")
	assert.Equal(t, []any{1, 2.5}, ch.Messages())
	assert.ErrorIs(t, ch.Err(), strconv.ErrSyntax)
}
