package engine_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func eachAbruptExit(t *testing.T, test func(t *testing.T, b *testbed.Bed, exit func() error)) {
	for name, exit := range map[string]func() error{
		"panic":  func() error { panic("boom") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, b *testbed.Bed) { test(t, b, exit) })
		})
	}
}

func TestAbruptExitOfAHandlerCostsOnlyItsConnection(t *testing.T) {
	eachAbruptExit(t, func(t *testing.T, b *testbed.Bed, exit func() error) {
		g := b.Group(engine.Config{})
		neighbour, _ := b.Open(g, nil, testbed.Echo)
		for i, handlers := range [][]engine.Handler{
			{engine.OnRead(func(*engine.Context, any) error { return exit() })},
			{engine.OnWrite(func(*engine.Context, any) error { return exit() }), testbed.Echo},
			{dropInput, engine.OnEvent(func(*engine.Context, engine.InputClosed) error { return exit() })},
		} {
			conn, c := b.Open(g, nil, handlers...)
			putWire(t, conn, []byte("x"))
			_ = conn.CloseWrite() // the reset may have come already
			var failure *engine.PanicError
			require.ErrorAs(t, causeOfClose(t, c), &failure, "case %d", i)
			assert.Contains(t, failure.Stack, "eachAbruptExit")
			wantWireReset(t, conn)
			wantWireEcho(t, neighbour)
		}
		assert.Contains(t, b.Log.String(), "handler=")
	})
}

func TestAbruptExitOfAnEncoderResolvesTheWritesBehindIt(t *testing.T) {
	eachAbruptExit(t, func(t *testing.T, b *testbed.Bed, exit func() error) {
		g := b.Group(engine.Config{})
		_, c := b.Open(g, nil, engine.OnWrite(func(*engine.Context, any) error { return exit() }))
		promises := make([]engine.Promise, 3)
		testbed.Do(t, c, func() { // so that the loop takes them in one batch
			for i := range promises {
				assert.NoError(t, c.Channel().WriteWith(t.Context(), []byte("x"), &promises[i]))
			}
		})
		for i := range promises {
			_, err := testbed.Outcome(t, &promises[i].Future)
			assert.Error(t, err)
		}
		require.Error(t, causeOfClose(t, c))
		assert.Zero(t, g.Used())
	})
}

// releaser gives a buffer back when it is removed.
type releaser struct{ *bufpool.Held }

func (r releaser) OnRemove(*engine.Context) { r.Release() }

func TestAbruptExitDuringShutdownSkipsNobodyElse(t *testing.T) {
	eachAbruptExit(t, func(t *testing.T, b *testbed.Bed, exit func() error) {
		g := b.Group(engine.Config{})
		_, c := b.Open(g, nil,
			engine.OnEvent(func(*engine.Context, engine.Draining) error { return exit() }),
			engine.OnClose(func(*engine.Context, error) { _ = exit() }))
		require.NoError(t, testbed.On(t, c, func() error { return c.Pipeline().AddLast(releaser{c.Alloc(1)}) }))
		neighbour, _ := b.Open(g, nil)
		assert.NoError(t, testbed.Receive(t, beginShutdown(t, g)))
		wantWireEOF(t, neighbour)
		assert.Zero(t, g.Used())
	})
}

func TestMessageThatNothingEncodesFailsTheStream(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil)
		require.NoError(t, c.Channel().Write(3.14))
		assert.ErrorContains(t, causeOfClose(t, c), "float64")
		assert.Contains(t, b.Log.String(), "float64")
		wantWireReset(t, conn)
	})
}

func TestLogIsLimitedButAFloodHidesNoPanic(t *testing.T) {
	b := testbed.New(t, engine.Blocking, "tcp")
	g := b.Group(engine.Config{})
	conn, c := b.Open(g, nil, testbed.Echo)
	testbed.Do(t, c, func() {
		for range 1000 {
			c.Report(errors.New("provoked"), "detail", 7)
		}
		c.Report(&engine.PanicError{Value: "boom"})
	})
	assert.Equal(t, 10, strings.Count(b.Log.String(), "detail=7"))
	assert.Contains(t, b.Log.String(), "boom")
	wantWireEcho(t, conn)
}

func TestBadInputResetsOnlyAfterTheRepliesThatAreOwed(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		malformed := errors.New("malformed")
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(engine.Limits{}), farewell{},
			engine.OnRead(func(c *engine.Context, _ any) error {
				return errors.Join(c.Write(wireNoise()[:miB]), engine.BadInput(malformed))
			}))
		token := testbed.On(t, c, c.ReplyLater)
		putWire(t, conn, []byte("x"))
		wantWire(t, conn, wireNoise()[:miB])
		assert.True(t, testbed.On(t, c, c.Paused))
		require.NoError(t, c.Channel().Write(wireNoise()[:miB]))
		token.Release()
		wantWire(t, conn, wireNoise()[:miB])
		assert.Empty(t, wantWireReset(t, conn), "no goodbye")
		assert.ErrorIs(t, causeOfClose(t, c), malformed)
		assert.Len(t, b.Log.Lines(), 1)
	})
}

func TestBadInputFromAPeerThatNeverReadsHasTheCloseDeadline(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		malformed := errors.New("malformed")
		_, c := openStalled(b, b.Group(engine.Config{}), engine.Limits{CloseTimeout: 10 * time.Millisecond}, miB)
		testbed.Do(t, c, func() { c.FireError(engine.BadInput(malformed)) })
		assert.ErrorIs(t, causeOfClose(t, c), malformed)
	})
}

func TestCloseWithErrorIsOrderlyAndHasACause(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		reported := errors.New("reported")
		conn, c := b.Open(b.Group(engine.Config{}), nil, farewell{})
		testbed.Do(t, c, func() { c.CloseWithError(reported) })
		wantWire(t, conn, []byte("bye"))
		wantWireEOF(t, conn)
		require.NoError(t, conn.Close())
		assert.ErrorIs(t, causeOfClose(t, c), reported)
		assert.Contains(t, b.Log.String(), "reported")
	})
}
