package codec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// A dotEnded format ends with a dot, and pauses at anything else.
type dotEnded struct{ codec.Stream }

func (d *dotEnded) Decode(c *engine.Context, in *bufpool.Buf) error {
	if next, _ := in.ReadByte(); next == '.' {
		d.EndInput(c)
	} else {
		c.PauseRead()
	}
	return nil
}

func TestAFormatsOwnEndIsTheOnlyOne(t *testing.T) {
	ch := enginetest.New(t, engine.Named("decoder", new(dotEnded)))
	ch.Feed("x.")
	ch.Do(func(c *engine.Context) {
		decoder := c.Pipeline().Get("decoder")
		assert.NoError(t, decoder.Handler().(*dotEnded).OnEvent(decoder, engine.InputClosed{})) // as from a lane in front
		decoder.ResumeRead()
	})
	assert.Equal(t, []any{engine.InputClosed{}}, ch.Events())
}
