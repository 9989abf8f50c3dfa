package enginetest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// A verdict is a test that is meant to fail.
type verdict struct {
	*testing.T
	text string
}

func (v *verdict) Errorf(format string, args ...any) { v.text += fmt.Sprintf(format+"\n", args...) }
func (v *verdict) Fatalf(format string, args ...any) { v.Errorf(format, args...); runtime.Goexit() }
func (v *verdict) Failed() bool                      { return v.text != "" }

func judge(t *testing.T, runs int, test func(*verdict, *enginetest.Simulation)) string {
	v, done := &verdict{T: t}, make(chan struct{})
	go func() {
		defer close(done)
		enginetest.Simulate(v, runs, func(s *enginetest.Simulation) { test(v, s) })
	}()
	<-done
	return v.text
}

func with(handlers ...engine.Handler) engine.Init {
	return func(p *engine.Pipeline) { p.AddLast(handlers...) }
}

var greet = engine.OnOpen(func(c *engine.Context) error { return errors.Join(c.Write("hello"), c.Close()) })

func TestAFailurePrintsASeedThatReplaysIt(t *testing.T) {
	runs := 0
	takesAReadForAMessage := func(v *verdict, s *enginetest.Simulation) {
		runs++
		s.Connect(with(greet), with(engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error {
			if b.String() != "hello" {
				v.Errorf("got %q", b)
			}
			return nil
		})))
		s.Run()
	}
	first := judge(t, 100, takesAReadForAMessage)
	require.Contains(t, first, fmt.Sprintf("replay it with WHORL_SEED=%d\n", runs))

	t.Setenv("WHORL_SEED", fmt.Sprint(runs))
	runs = 0
	assert.Equal(t, first, judge(t, 100, takesAReadForAMessage))
	assert.Equal(t, 1, runs)
}

func TestARunFailsByItself(t *testing.T) {
	for want, server := range map[string]engine.Handler{
		"panic: oops":                  engine.OnOpen(func(*engine.Context) error { panic("oops") }),
		"a buffer was never released":  engine.OnOpen(func(c *engine.Context) error { c.Alloc(1); return nil }),
		"still counted as queued":      engine.OnOpen(func(c *engine.Context) error { c.AddBacklog(1); return nil }),
		"open ends of connections: 1;": engine.OnOpen(func(c *engine.Context) error { c.ReplyLater(); return nil }),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			text := judge(t, 1, func(_ *verdict, s *enginetest.Simulation) {
				s.Connect(with(greet), with(server, engine.OnRead(func(*engine.Context, any) error { return nil })))
				s.Run()
			})
			assert.Contains(t, text, want)
			assert.Contains(t, text, "WHORL_SEED=1\n")
		})
	}
}

func TestSettingsOfSimulate(t *testing.T) {
	nothing := func(*verdict, *enginetest.Simulation) {}
	assert.Contains(t, judge(t, 0, nothing), "would test nothing")
	t.Setenv("WHORL_SIMULATE", "soon")
	assert.Contains(t, judge(t, 1, nothing), "WHORL_SIMULATE")
	t.Setenv("WHORL_SIMULATE", "30ms")
	start := time.Now()
	assert.Empty(t, judge(t, 1, nothing))
	assert.GreaterOrEqual(t, time.Since(start), 30*time.Millisecond)
	t.Setenv("WHORL_SEED", "-1")
	assert.Contains(t, judge(t, 1, nothing), "WHORL_SEED")
}

func TestAWorkerMayBlockOnTheEngine(t *testing.T) {
	enginetest.Simulate(t, 5, func(s *enginetest.Simulation) {
		dialled := s.Connect(nil, with(engine.OnOpen(func(c *engine.Context) error {
			c.Schedule(time.Minute, func() { _ = c.Close() })
			return nil
		})))
		var closedAt time.Duration
		s.Go(func() {
			ch, err := dialled.Wait(context.Background())
			if assert.NoError(t, err) {
				<-ch.Closed().Done()
				closedAt = s.Elapsed()
			}
		})
		s.Run()
		assert.InDelta(t, 60.5, closedAt.Seconds(), 0.5)
	})
}

func TestDisruptionsComeOnlyWhenAllowed(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		var failures []error
		note := engine.OnClose(func(_ *engine.Context, cause error) { failures = append(failures, cause) })
		enginetest.Simulate(t, 60, func(s *enginetest.Simulation) {
			if allowed {
				s.Disrupt()
			}
			s.Connect(with(greet, note), with(engine.OnRead(func(*engine.Context, any) error { return nil }))).
				OnDone(func(_ *engine.Channel, err error) { failures = append(failures, err) })
			s.Run()
			assert.True(t, allowed || !s.Disrupted())
		})
		assert.Equal(t, allowed, errors.Is(errors.Join(failures...), syscall.ECONNRESET))
		assert.Equal(t, allowed, errors.Is(errors.Join(failures...), syscall.EMFILE))
	}
}

func TestDatagramsComeOnceInAnyOrder(t *testing.T) {
	words, reordered := strings.Fields("a b c d e f g h"), false
	enginetest.Simulate(t, 20, func(s *enginetest.Simulation) {
		g := s.NewGroup(engine.Config{})
		_, err := g.Listen("udp", ":53", with(echo), nil)
		require.NoError(t, err)
		var got []string
		g.Dial(context.Background(), "udp", "example.com:53", with(
			engine.OnOpen(func(c *engine.Context) (err error) {
				for _, word := range words {
					err = errors.Join(err, c.Write(word))
				}
				return err
			}),
			engine.OnRead(func(_ *engine.Context, d *engine.Datagram) error { got = append(got, d.Buf.String()); return nil }),
		), nil)
		s.RunUntil(func() bool { return len(got) > 0 })
		assert.NotEmpty(t, got)
		s.Run()
		assert.ElementsMatch(t, words, got)
		reordered = reordered || !slices.IsSorted(got)
	})
	assert.True(t, reordered)
}
