package websocket

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestMaskAgreesWithTheDefinition(t *testing.T) {
	noise := testbed.Noise(400)
	for size := range 300 {
		for offset := range 5 {
			src := noise[offset:][:size]
			want := append(slices.Clone(src), "guard"...)
			xor(want[:size], []byte{1, 2, 4, 8})
			for _, f := range []func(dst, src []byte, key uint32) uint32{mask, maskWords} {
				inPlace, inTwo := append(slices.Clone(src), "guard"...), append(make([]byte, size), "guard"...)
				f(inPlace, inPlace[:size], 0x08040201)
				f(inTwo[size/3:], src[size/3:], f(inTwo, src[:size/3], 0x08040201))
				require.Equal(t, want, inPlace)
				require.Equal(t, want, inTwo)
			}
		}
	}
}

// FuzzServer checks that any input gets well-formed output, and the same however it is split.
func FuzzServer(f *testing.F) {
	f.Add([]byte(masked(text("κόσμε"), ping("p"), closeFrame(NormalClosure, "bye"))), uint8(3))
	f.Add([]byte(masked(fragments(compressed(text(strings.Repeat("ab", 100))), 4)...)), uint8(0))
	f.Add([]byte(masked(bin(strings.Repeat("x", 1100)), frame{1, "\xCE"}, pong(""), frame{0x80, "\xBA"})), uint8(200))
	f.Fuzz(func(t *testing.T, wire []byte, step uint8) {
		limited := deflateServer
		limited.maxMessage = 2000
		whole, split := start(t, limited, echo), start(t, limited, echo)
		whole.FeedBytes(wire)
		split.Feed(chop(string(wire), int(step)+1)...)
		got := whole.frames()
		require.Equal(t, got, split.frames())
		require.NotContains(t, whole.Log(), "panic")
		for i, f := range got {
			switch f = expanded(t, f); f.first {
			case 0x81:
				require.True(t, utf8.ValidString(f.payload))
			case 0x88:
				require.Len(t, got, i+1)
			default:
				require.Contains(t, []byte{0x82, 0x8A}, f.first)
			}
			require.LessOrEqual(t, len(f.payload), limited.maxMessage)
		}
	})
}

// FuzzOffers checks that whatever a server answers, our client would agree to.
func FuzzOffers(f *testing.F) {
	f.Add(deflateOffer)
	f.Add(`x; a="\",", permessage-deflate; server_max_window_bits="1\0"`)
	f.Fuzz(func(t *testing.T, offers string) {
		if answer, bits := acceptDeflate(slices.Collect(elements(offers, ','))); bits != 0 {
			_, ok := agreedDeflate(answer)
			require.True(t, ok && bits >= minWindowBits && bits <= maxWindowBits, answer)
		}
	})
}
