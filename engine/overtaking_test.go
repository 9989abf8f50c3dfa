package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func TestNothingOvertakesALaneThatWasRemoved(t *testing.T) {
	for name, remove := range map[string]func(*engine.Pipeline) error{
		"removed":  func(p *engine.Pipeline) error { return p.Remove("lane") },
		"replaced": func(p *engine.Pipeline) error { return p.Replace("lane", engine.OnRead(passOnward[string])) },
	} {
		t.Run(name, func(t *testing.T) {
			var front *engine.Context
			var seen []any
			note := func(_ *engine.Context, what string) error { seen = append(seen, what); return nil }
			gate := make(chan struct{})
			ch := enginetest.New(t,
				engine.OnOpen(func(c *engine.Context) error { front = c; return nil }),
				engine.Named("lane", engine.Offload(nil, func(w *engine.Work, s string) error { <-gate; return w.FireRead(s + ", worked on") })),
				engine.OnRead(note), engine.OnEvent(note))
			ch.FeedMessage("first")
			ch.Do(func(c *engine.Context) {
				assert.NoError(t, remove(c.Pipeline()))
				front.FireEvent("event")
				front.FireRead("second")
			})
			close(gate)
			ch.FeedMessage("third")
			ch.EndInput()
			ch.Await(ch.Closed)
			assert.Equal(t, []any{"first, worked on", "event", "second", "third"}, seen)
		})
	}
}

func TestALaneThatWasRemovedIsEmptiedByAShutdown(t *testing.T) {
	stopped := make(chan struct{})
	ch := enginetest.New(t, engine.Named("lane", engine.Offload(nil, func(*engine.Work, *bufpool.Buf) error { <-stopped; return nil })))
	ch.Channel().Loop().Group().Stopped().OnDone(func(struct{}, error) { close(stopped) })
	ch.Feed("in the works", "waiting")
	ch.Do(func(c *engine.Context) { assert.NoError(t, c.Pipeline().Remove("lane")) })
	ch.Finish() // which fails for a leak
}

func TestAHalfClosedChannelWaitsForWhatAPausedDecoderHas(t *testing.T) {
	enginetest.Simulate(t, 20, func(s *enginetest.Simulation) {
		var lines []string
		s.Connect(func(p *engine.Pipeline) {
			p.AddLast(engine.OnOpen(func(c *engine.Context) error { _ = c.Write("a\nb\nc\n"); return c.Close() }))
		}, func(p *engine.Pipeline) {
			p.AddLast(
				engine.OnOpen((*engine.Context).CloseWrite),
				engine.Offload(nil, func(w *engine.Work, b *bufpool.Buf) error { return w.FireRead(b) }),
				frame.NewDecoder(frame.Lines{}),
				engine.OnRead(func(c *engine.Context, line *bufpool.Buf) error {
					lines = append(lines, line.String())
					c.PauseRead()
					c.Schedule(time.Second, c.ResumeRead)
					return nil
				}))
		})
		s.Run()
		assert.Equal(t, []string{"a", "b", "c"}, lines)
	})
}

func passOnward[T any](c *engine.Context, msg T) error {
	c.FireRead(msg)
	return nil
}

// A turnBatcher sends a turn's writes as one.
type turnBatcher struct{ held []byte }

func (b *turnBatcher) OnWrite(_ *engine.Context, msg any) error {
	b.held = append(b.held, msg.(*bufpool.Buf).Bytes()...)
	return nil
}

func (b *turnBatcher) OnFlush(c *engine.Context, p *engine.Promise) error {
	_ = c.WriteBytes(b.held)
	b.held = nil
	return c.Flush(p)
}

func TestAHandlerThatHoldsOutputIsFlushedBeforeItLeaves(t *testing.T) {
	ch := enginetest.New(t, engine.Named("a", new(turnBatcher)))
	ch.Do(func(c *engine.Context) {
		assert.NoError(t, c.Write("1"))
		assert.NoError(t, c.Channel().Write("2"))
		assert.NoError(t, c.Pipeline().Replace("a", engine.Named("b", new(turnBatcher))))
		assert.NoError(t, c.Write("3"))
		assert.NoError(t, c.Channel().Write("4"))
		assert.NoError(t, c.Pipeline().Remove("b"))
	})
	assert.Equal(t, "1234", ch.Written())
}

// A batchCloser answers each batch of input at its end.
type batchCloser struct{ reads int }

func (b *batchCloser) OnRead(*engine.Context, any) error { b.reads++; return nil }

func (b *batchCloser) OnReadDone(c *engine.Context) error {
	for ; b.reads > 0; b.reads-- {
		_ = c.Write("!")
	}
	return nil
}

func TestAHandlerThatJoinsInABatchHearsOfItsEnd(t *testing.T) {
	ch := enginetest.New(t, engine.OnRead(func(c *engine.Context, msg any) error {
		c.Pipeline().AddLast(new(batchCloser))
		return passOnward(c, msg)
	}))
	ch.Feed("x")
	assert.Equal(t, "!", ch.Written())
}

type leavesInput struct{}

func (leavesInput) OnRemove(c *engine.Context) { c.FireRead("unread") }

func TestWhatARemovedHandlerLeavesIsABatch(t *testing.T) {
	ch := enginetest.New(t, engine.Named("decoder", leavesInput{}), new(batchCloser))
	ch.Do(func(c *engine.Context) { assert.NoError(t, c.Pipeline().Remove("decoder")) })
	assert.Equal(t, "!", ch.Written())
}
