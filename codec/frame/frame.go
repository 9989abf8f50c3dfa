package frame

import (
	"errors"
	"fmt"
	"math"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

var (
	// ErrMalformed says that a frame's length is negative or overflows.
	ErrMalformed = errors.New("frame: malformed length")
	// ErrUnframable says that the format cannot carry a message that was written, so that the peer
	// would have read something else.
	ErrUnframable = errors.New("frame: cannot frame the message")
)

// A Format is a way of marking where messages end.
type Format interface {
	// framer checks the settings and fills in the defaults.
	framer() (framer, error)
}

// A framer is a format that is ready for use. It does not change.
type framer interface {
	// next passes on the whole frames at the front of in, and returns as [codec.Decoder] describes.
	next(d *decoder, c *engine.Context, in *bufpool.Buf) error
	// wrap says how to send a message of the given size. content is nil if it is in a file. The
	// envelope's head is appended to scratch.
	wrap(scratch, content []byte, size int64) (envelope, error)
}

// New returns a handler for one channel that decodes its input and encodes its output. If the
// format's settings are bad, adding it fails the channel with the error of [Check].
func New(format Format) engine.Handler {
	return handlerFor(format, func(f framer) engine.Handler { return &duplex{decoder{framer: f}, encoder{f}} })
}

// NewDecoder is [New] for input only.
func NewDecoder(format Format) engine.Handler {
	return handlerFor(format, func(f framer) engine.Handler { return &decoder{framer: f} })
}

// NewEncoder is [New] for output only. It can serve any number of channels.
func NewEncoder(format Format) engine.Handler {
	return handlerFor(format, func(f framer) engine.Handler { return encoder{f} })
}

// Check reports what is wrong with a format's settings, for a program to find out as it starts.
func Check(format Format) error {
	_, err := prepare(format)
	return err
}

type duplex struct {
	decoder
	encoder
}

func prepare(format Format) (framer, error) {
	if format == nil {
		return nil, errors.New("frame: the format is nil")
	}
	f, err := format.framer()
	if err != nil {
		return nil, fmt.Errorf("%T: %w", format, err)
	}
	return f, nil
}

func handlerFor(format Format, build func(framer) engine.Handler) engine.Handler {
	f, err := prepare(format)
	if err != nil {
		return misconfigured{err}
	}
	return build(f)
}

type misconfigured struct{ err error }

// OnAdd aborts even if a handler deals with the error, so that the channel never runs unframed.
func (m misconfigured) OnAdd(c *engine.Context) error {
	c.FireError(m.err)
	c.Abort(m.err)
	return nil
}

// largestSetting keeps sums of a few sizes from overflowing.
const largestSetting = math.MaxInt >> 3

// limitOr checks a MaxSize, and returns it or the default.
func limitOr(limit, fallback int) (int, error) {
	switch {
	case limit < 0:
		return 0, fmt.Errorf("the MaxSize is negative: %d", limit)
	case limit == 0:
		return fallback, nil
	}
	return min(limit, largestSetting), nil
}
