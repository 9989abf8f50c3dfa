package websocket

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// The tests' own reading of RFC 6455, which shares no code with the package's.

// A frame is a first byte and a payload.
type frame struct {
	first   byte
	payload string
}

func (f frame) GoString() string {
	return fmt.Sprintf("{%#x %.40q, %d bytes}", f.first, f.payload, len(f.payload))
}

func text(s string) frame { return frame{0x81, s} }
func bin(s string) frame  { return frame{0x82, s} }
func ping(s string) frame { return frame{0x89, s} }
func pong(s string) frame { return frame{0x8A, s} }

func closeFrame(code Code, reason string) frame {
	return frame{0x88, string(binary.BigEndian.AppendUint16(nil, uint16(code))) + reason}
}

// fragments cuts a message into frames of size bytes.
func fragments(whole frame, size int) (parts []frame) {
	first := whole.first &^ 0x80
	for rest := whole.payload; len(parts) == 0 || rest != ""; first = 0 {
		n := min(size, len(rest))
		parts, rest = append(parts, frame{first, rest[:n]}), rest[n:]
	}
	parts[len(parts)-1].first |= 0x80
	return parts
}

func masked(frames ...frame) string   { return encode([]byte{0x37, 0xFA, 0x21, 0x3D}, frames) }
func unmasked(frames ...frame) string { return encode(nil, frames) }

func encode(key []byte, frames []frame) string {
	var wire []byte
	bit := byte(len(key) / 4 << 7)
	for _, f := range frames {
		switch n := len(f.payload); {
		case n <= 125:
			wire = append(wire, f.first, bit|byte(n))
		case n <= 65535:
			wire = append(wire, f.first, bit|126, byte(n>>8), byte(n))
		default:
			wire = binary.BigEndian.AppendUint64(append(wire, f.first, bit|127), uint64(n))
		}
		wire = append(append(wire, key...), f.payload...)
		xor(wire[len(wire)-len(f.payload):], key)
	}
	return string(wire)
}

func xor(p, key []byte) {
	if len(key) > 0 {
		for i := range p {
			p[i] ^= key[i&3]
		}
	}
}

func readFrame(r io.Reader) (f frame, key []byte, err error) {
	take := func(n uint64) []byte {
		p := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(r, p)
		}
		return p
	}
	start := take(2)
	n := uint64(start[1] & 0x7F)
	switch n {
	case 126:
		n = uint64(binary.BigEndian.Uint16(take(2)))
	case 127:
		n = binary.BigEndian.Uint64(take(8))
	}
	key = take(uint64(start[1] >> 7 * 4))
	payload := take(n)
	xor(payload, key)
	return frame{start[0], string(payload)}, key, err
}

func wantFrame(t testing.TB, r *bufio.Reader, want frame) {
	t.Helper()
	got, _, err := readFrame(r)
	require.NoError(t, err)
	require.True(t, want == got, "want %#v, got %#v", want, got)
}

func squeeze(s string) string {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.BestSpeed)
	_, _ = io.WriteString(w, s)
	_ = w.Flush()
	return strings.TrimSuffix(out.String(), "\x00\x00\xff\xff")
}

func compressed(f frame) frame { return frame{f.first | 0x40, squeeze(f.payload)} }

func expanded(t testing.TB, f frame) frame {
	if f.first&0x40 == 0 {
		return f
	}
	plain, err := io.ReadAll(flate.NewReader(strings.NewReader(f.payload + "\x00\x00\xff\xff\x01\x00\x00\xff\xff")))
	require.NoError(t, err)
	return frame{f.first &^ 0x40, string(plain)}
}

// A session is an end of ours whose handshake is over, and whose peer the test plays.
type session struct {
	*enginetest.Channel
	t      testing.TB
	client bool
}

var (
	server        = terms{maxMessage: 16 << 20, closeTimeout: defaultCloseTimeout}
	client        = terms{maxMessage: 16 << 20, closeTimeout: defaultCloseTimeout, client: true}
	deflateServer = terms{maxMessage: 16 << 20, closeTimeout: defaultCloseTimeout, windowBits: 15}

	echo = engine.OnRead(func(c *engine.Context, m *Message) error { return c.Write(m) })
)

func start(t testing.TB, agreed terms, handlers ...engine.Handler) *session {
	return &session{enginetest.New(t, append([]engine.Handler{&conn{terms: agreed}}, handlers...)...), t, agreed.client}
}

func (s *session) wire(frames ...frame) string {
	if s.client {
		return unmasked(frames...)
	}
	return masked(frames...)
}

func (s *session) send(frames ...frame) { s.Feed(s.wire(frames...)) }

// frames returns what the peer has got since the last call.
func (s *session) frames() (got []frame) {
	s.t.Helper()
	for r := strings.NewReader(s.Written()); r.Len() > 0; {
		f, key, err := readFrame(r)
		require.NoError(s.t, err)
		require.Equal(s.t, s.client, len(key) > 0, "only a client masks")
		got = append(got, f)
	}
	return got
}

// want compares the frames that the peer has got, decompressed and without the reasons of failures.
func (s *session) want(want ...frame) {
	s.t.Helper()
	got := s.frames()
	for i, f := range got {
		if got[i] = expanded(s.t, f); f.first == 0x88 && i < len(want) && len(want[i].payload) == 2 {
			got[i].payload = f.payload[:min(2, len(f.payload))]
		}
	}
	require.Len(s.t, got, len(want), "want %#v, got %#v", want, got)
	for i := range want {
		require.True(s.t, want[i] == got[i], "frame %d: want %#v, got %#v", i, want[i], got[i])
	}
}

// wantFailure checks that the peer has got replies, then the code, and then an orderly end.
func (s *session) wantFailure(code Code, replies ...frame) {
	s.t.Helper()
	s.want(append(replies, closeFrame(code, ""))...)
	require.True(s.t, s.Closed() && s.OutputEnded())
	require.ErrorAs(s.t, s.Err(), new(*violation))
}
