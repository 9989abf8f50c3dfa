package codec

import (
	"errors"
	"fmt"

	"github.com/whorl-engine/whorl/bufpool"
)

var (
	// ErrTooLong says that a message is past a size limit.
	ErrTooLong = errors.New("message too long")

	// ErrSkip is returned by a codec's function that has nothing to pass on for what it was given.
	ErrSkip = errors.New("codec: nothing to pass on")

	errStuck = errors.New("codec: the decoder neither consumes bytes nor asks for more")
)

// TooLong returns an error that wraps [ErrTooLong] and names the limit.
func TooLong(limit int) error {
	return fmt.Errorf("codec: %w: the limit is %d bytes", ErrTooLong, limit)
}

// Need returns a [bufpool.ErrShort] for a function given to [DecodeBytes], which says that the
// message takes at least n bytes, counted from its first. The function is not called again until
// they have come, and a message that would pass the limit is refused at once.
func Need(n int) error { return need(n) }

type need int

func (n need) Error() string { return fmt.Sprintf("%v: %d are needed", bufpool.ErrShort, int(n)) }
func (need) Unwrap() error   { return bufpool.ErrShort }
