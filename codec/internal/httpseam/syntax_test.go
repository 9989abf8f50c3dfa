package httpseam

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each pair of bytes is tried across the words of a string, since one byte can carry into the next.
func TestSpanFromAgreesWithAPlainLoop(t *testing.T) {
	for _, at := range []int{0, 7, 14, 16} {
		s := bytes.Repeat([]byte("a"), 18)
		for pair := range 1 << 16 {
			s[at], s[at+1] = byte(pair), byte(pair>>8)
			want := 0
			for want < len(s) && s[want] >= '!' && s[want] != 0x7f {
				want++
			}
			if got := SpanFrom('!', s); got != want {
				require.Equal(t, want, got, "%q", s)
			}
		}
	}
}

func TestEqualFoldFoldsLettersOnly(t *testing.T) {
	for a := range byte(128) {
		for b := range byte(128) {
			require.Equal(t, strings.EqualFold(string(a), string(b)), EqualFold(string(a), []byte{b}), "%q %q", a, b)
		}
	}
}
