package frame

import (
	"errors"
	"unicode/utf8"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
)

// ErrNotUTF8 says that [Strings] got a message that is not text.
var ErrNotUTF8 = errors.New("frame: the message is not valid UTF-8")

// Strings returns a handler that copies each inbound message to a string, which its taker may keep.
// It belongs after a decoder, since a bare read may end inside a character, and it can serve any
// number of channels. Output needs no such handler: a string can be written as it is.
func Strings() engine.Handler { return toStrings }

var toStrings = codec.DecodeMessages(text)

func text(b *bufpool.Buf) (string, error) {
	if !utf8.Valid(b.Bytes()) {
		return "", ErrNotUTF8
	}
	return b.String(), nil
}
