package websocket

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// These tests follow the groups of the Autobahn suite, against an echo in each role.

// A script is what a peer sends and what it must get: replies, and then a failure unless that is 0.
type script struct {
	name    string
	send    []frame
	replies []frame
	failure Code
}

func all(frames ...frame) []frame { return frames }

// play runs each script in both roles and, if it is short, split at every byte.
func play(t *testing.T, windowBits uint8, scripts ...script) {
	for _, sc := range scripts {
		t.Run(sc.name, func(t *testing.T) {
			for _, role := range []terms{server, client} {
				role.windowBits = windowBits
				wire := (&session{client: role.client}).wire(sc.send...)
				splits := slices.Values([][]string{{wire}, chop(wire, 997)})
				if len(wire) <= 64 && !role.client {
					splits = enginetest.Splits(wire)
				}
				for pieces := range splits {
					s := start(t, role, echo)
					if s.Feed(pieces...); sc.failure != 0 {
						s.wantFailure(sc.failure, sc.replies...)
					} else {
						s.want(sc.replies...)
						require.Empty(t, s.Log())
					}
					s.Finish()
				}
			}
		})
	}
}

func chop(s string, size int) (pieces []string) {
	for ; len(s) > size; s = s[size:] {
		pieces = append(pieces, s[:size])
	}
	return append(pieces, s)
}

// failsAfterReply is a script in which bad frames come between a good message and a ping.
func failsAfterReply(name string, code Code, bad ...frame) script {
	return script{name, slices.Concat(all(text("ok")), bad, all(ping(""))), all(text("ok")), code}
}

func TestFraming(t *testing.T) {
	for _, size := range []int{0, 1, 125, 126, 127, 128, 1010, 1011, 1025, 65535, 65536} {
		messages := all(text(strings.Repeat("*", size)), bin(string(testbed.Noise(size))))
		play(t, 0, script{name: fmt.Sprint(size), send: slices.Repeat(messages, 2), replies: slices.Repeat(messages, 2)})
	}
	for name, wire := range map[string]string{
		"not masked":       unmasked(text("a")),
		"125 in two bytes": "\x82\xFE\x00\x7Dkey!",
		"65535 in eight":   "\x82\xFF\x00\x00\x00\x00\x00\x00\xFF\xFFkey!",
		"negative":         "\x82\xFF\x80\x00\x00\x00\x00\x00\x00\x00key!",
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, server, echo)
			s.Feed(wire)
			s.wantFailure(ProtocolError)
		})
	}
	s := start(t, client, echo)
	s.Feed(masked(text("a")))
	s.wantFailure(ProtocolError)
}

func TestPings(t *testing.T) {
	longest := strings.Repeat("\xFE", 125)
	play(t, 0,
		script{name: "empty", send: all(ping("")), replies: all(pong(""))},
		script{name: "binary", send: all(ping("\x00\xFF\xFE")), replies: all(pong("\x00\xFF\xFE"))},
		script{name: "longest", send: all(ping(longest)), replies: all(pong(longest))},
		script{name: "unasked pong", send: all(pong("a"), ping("b")), replies: all(pong("b"))},
		script{name: "ten", send: slices.Repeat(all(ping("p")), 10), replies: slices.Repeat(all(pong("p")), 10)},
		failsAfterReply("too long", ProtocolError, ping(longest+"!")),
	)
}

func TestReservedBitsAndOpcodes(t *testing.T) {
	for bits := byte(1); bits < 8; bits++ {
		play(t, 0,
			failsAfterReply(fmt.Sprint("text with ", bits), ProtocolError, frame{0x81 | bits<<4, "a"}),
			failsAfterReply(fmt.Sprint("ping with ", bits), ProtocolError, frame{0x89 | bits<<4, ""}))
	}
	for _, opcode := range []byte{3, 4, 5, 6, 7, 11, 12, 13, 14, 15} {
		play(t, 0, failsAfterReply(fmt.Sprint("opcode ", opcode), ProtocolError, frame{0x80 | opcode, "a"}))
	}
}

func TestFragments(t *testing.T) {
	play(t, 0,
		script{name: "two", send: fragments(text("abcd"), 2), replies: all(text("abcd"))},
		script{name: "empty", send: []frame{{1, ""}, {0, ""}, {0x80, ""}}, replies: all(text(""))},
		script{name: "empty ends", send: []frame{{2, ""}, {0, "a"}, {0x80, ""}}, replies: all(bin("a"))},
		script{name: "pings between", send: []frame{{1, "a"}, ping("1"), {0, "b"}, pong(""), ping("2"), {0x80, "c"}, text("d")},
			replies: all(pong("1"), pong("2"), text("abc"), text("d"))},
		failsAfterReply("of a ping", ProtocolError, fragments(ping("ab"), 1)...),
		failsAfterReply("of a pong", ProtocolError, fragments(pong("ab"), 1)...),
		failsAfterReply("last with no first", ProtocolError, frame{0x80, "a"}),
		failsAfterReply("middle with no first", ProtocolError, frame{0, "a"}),
		failsAfterReply("message inside another", ProtocolError, frame{1, "a"}, text("b")),
	)
}

func TestUTF8(t *testing.T) {
	for _, good := range []string{"κόσμε", "\x00\x7F", "\u0080\u07FF\u0800", "\uD7FF\uE000\uFFFD\uFFFF", "\U00010000\U0010FFFF"} {
		play(t, 0, script{name: "good", send: append(fragments(text(good), 3), text(good)), replies: all(text(good), text(good))})
	}
	for _, cut := range []string{"\xC2", "a\xE0\xA0", "\xF0\x90\x80"} {
		play(t, 0, failsAfterReply("cut short", InvalidPayload, text(cut)),
			failsAfterReply("cut short in fragments", InvalidPayload, fragments(text(cut), 1)...))
	}
	// Each is wrong at its last byte, and must fail there whatever is still to come.
	for _, bad := range []string{"\x80", "\xC0", "\xC1", "\xFF", "\xF5", "\xC2a", "\xE0\x9F", "\xED\xA0", "\xF0\x8F", "\xF4\x90", "\xF1\x80\x80a", "\xF1\x80\x80\x80\x80"} {
		bad = "κό" + bad
		play(t, 0, failsAfterReply("bad", InvalidPayload, text(bad)), script{"bad fragment", []frame{{1, bad}}, nil, InvalidPayload})

		s := start(t, server, echo)
		wire := masked(text(bad + "and more"))
		last := len(wire) - len("and more") - 1
		s.Feed(chop(wire[:last], 1)...)
		s.want()
		s.Feed(wire[last : last+1])
		s.wantFailure(InvalidPayload)
	}
}

func TestCloseFrames(t *testing.T) {
	bye, empty := closeFrame(NormalClosure, ""), frame{0x88, ""}
	play(t, 0,
		script{name: "after a message", send: all(text("a"), bye), replies: all(text("a"), bye)},
		script{name: "nothing counts after it", send: all(bye, ping(""), text("a"), bye, frame{0xFF, ""}), replies: all(bye)},
		script{name: "inside a message", send: []frame{{1, "a"}, bye, {0x80, "b"}}, replies: all(bye)},
		script{name: "empty", send: all(empty), replies: all(empty)},
		script{name: "longest", send: all(closeFrame(NormalClosure, strings.Repeat("*", 123))), replies: all(bye)},
		failsAfterReply("too long", ProtocolError, closeFrame(NormalClosure, strings.Repeat("*", 124))),
		failsAfterReply("half a code", ProtocolError, frame{0x88, "a"}),
		failsAfterReply("bad reason", InvalidPayload, closeFrame(NormalClosure, "\xED\xA0\x80")),
	)
	for _, code := range []Code{1000, 1001, 1002, 1003, 1007, 1008, 1009, 1010, 1011, 1012, 1013, 1014, 3000, 3999, 4000, 4999} {
		play(t, 0, script{name: fmt.Sprint(code), send: all(closeFrame(code, "")), replies: all(closeFrame(code, ""))})
	}
	for _, code := range []Code{0, 999, 1004, 1005, 1006, 1015, 1016, 1100, 2000, 2999, 5000, 65535} {
		play(t, 0, script{fmt.Sprint(code), all(closeFrame(code, "")), nil, ProtocolError})
	}
}

func TestLargestMessages(t *testing.T) {
	largest := text(strings.Repeat("0123456789abcdef", 1<<20))
	s := start(t, server, echo)
	s.Feed(chop(masked(largest), 1<<18)...)
	s.want(largest)

	large := bin(largest.payload[:1<<20])
	s.Feed(chop(masked(fragments(large, 64)...), 1<<16)...)
	s.want(large)

	s.Feed("\x82\xFF\x00\x00\x00\x00\x01\x00\x00\x01key!") // refused by its header
	s.wantFailure(MessageTooBig)
	assert.ErrorIs(t, s.Err(), codec.ErrTooLong)
}

func TestLimitIsExact(t *testing.T) {
	limited := deflateServer
	limited.maxMessage = 2000
	for name, form := range map[string]func(frame) []frame{
		"whole":      func(f frame) []frame { return all(f) },
		"fragments":  func(f frame) []frame { return fragments(f, 7) },
		"compressed": func(f frame) []frame { return all(compressed(f)) },
	} {
		for _, content := range []string{strings.Repeat("a", 2001), string(testbed.Noise(2001))} {
			t.Run(name, func(t *testing.T) {
				s := start(t, limited, echo)
				s.send(slices.Concat(form(bin(content[:2000])), form(bin(content)))...)
				s.wantFailure(MessageTooBig, bin(content[:2000]))
			})
		}
	}
	s := start(t, limited, echo)
	s.send(frame{0x42, strings.Repeat("\x00\x00\x00\xFF\xFF", 1000)}) // blocks that hold nothing
	s.wantFailure(MessageTooBig)
}

func TestCompressedFrames(t *testing.T) {
	hello := func(name string, frames ...frame) script {
		return script{name: name, send: slices.Repeat(frames, 2), replies: all(text("Hello"), text("Hello"))}
	}
	prose := text(strings.Repeat("It was a dark and stormy night. ", 4096))
	noise := bin(string(testbed.Noise(70000)))
	play(t, 15,
		// The examples of RFC 7692, section 7.2.3.
		hello("one block", frame{0xC1, "\xF2\x48\xCD\xC9\xC9\x07\x00"}),
		hello("fragments", frame{0x41, "\xF2\x48\xCD"}, frame{0x80, "\xC9\xC9\x07\x00"}),
		hello("stored block", frame{0xC1, "\x00\x05\x00\xFA\xFFHello\x00"}),
		hello("final block", frame{0xC1, "\xF3\x48\xCD\xC9\xC9\x07\x00\x00"}),
		hello("two blocks", frame{0xC1, "\xF2\x48\x05\x00\x00\x00\xFF\xFF\xCA\xC9\xC9\x07\x00"}),
		hello("final block and no more", frame{0xC1, "\xF3\x48\xCD\xC9\xC9\x07\x00"}),
		hello("not compressed", text("Hello")),
		script{name: "refers to before a final block", send: []frame{{0xC1, "\xF3\x48\xCD\xC9\xC9\x07\x00\xF2\x00\x11\x00\x00"}}, replies: all(text("HelloHello"))},
		script{name: "empty", send: []frame{{0xC1, "\x00"}, {0xC2, ""}}, replies: all(text(""), bin(""))},
		script{name: "large", send: append(fragments(compressed(prose), 256), compressed(noise)), replies: all(prose, noise)},
		failsAfterReply("corrupt", InvalidPayload, frame{0xC2, "\x07\x07"}),
		failsAfterReply("cut short", InvalidPayload, frame{0xC2, "\x00\x50\x00\xAF\xFFHe"}),
		failsAfterReply("refers to an earlier message", InvalidPayload, frame{0xC1, "\xF2\x00\x11\x00\x00"}),
		failsAfterReply("not text", InvalidPayload, frame{0xC1, "\x00\x01\x00\xFE\xFF\xC0\x00"}),
		failsAfterReply("bit on a ping", ProtocolError, frame{0xC9, ""}),
		failsAfterReply("bit on a continuation", ProtocolError, frame{0x41, "\xF2"}, frame{0xC0, "\x48"}),
		failsAfterReply("endless final blocks", PolicyViolation, frame{0xC2, strings.Repeat("\x03\x00", 300)}),
	)
}

func TestCompressionKeepsToTheWindow(t *testing.T) {
	for bits := uint8(minWindowBits); bits <= maxWindowBits; bits++ {
		agreed := server
		agreed.windowBits = bits
		s := start(t, agreed, echo)
		near, far := bin(strings.Repeat(string(testbed.Noise(1<<bits/2)), 8)), bin(strings.Repeat(string(testbed.Noise(1<<bits+1)), 8))
		s.send(near, near, far)
		got := s.frames()
		assert.Less(t, len(got[0].payload), len(near.payload)/2)
		assert.True(t, expanded(t, got[1]) == near, "the second message stands on its own")
		assert.Greater(t, len(got[2].payload), len(far.payload)*3/4, "repeats beyond %d bits were used", bits)
	}
}
