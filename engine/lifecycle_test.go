package engine_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

type batchWitness struct{ witness }

func (w batchWitness) OnReadDone(*engine.Context) error { return w.note("read done") }

func TestEventsComeInTheDocumentedOrder(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		d := newDuplex(b, testbed.Handlers(batchWitness{witness{"a", j}}, batchWitness{witness{"b", j}}, swallow))
		j.want(t, "a add", "b add", "a open", "b open")
		d.send(t, "x")
		d.client.CloseWrite()
		testbed.Await(t, d.server.Closed())
		j.want(t, "a read x", "b read x", "a read done", "b read done",
			"a event engine.InputClosed{}", "b event engine.InputClosed{}",
			"a close <nil>", "b close <nil>", "a remove", "b remove")
		shutDownCleanly(t, d.group)
		assert.Empty(t, j)
	})
}

func TestEachLifeCycleEventComesOnceHoweverTheChannelEnds(t *testing.T) {
	endings := map[string]func(d *duplex){
		"close":      func(d *duplex) { d.server.Close() },
		"abort":      func(d *duplex) { d.server.Abort(nil) },
		"peer close": func(d *duplex) { d.client.Close() },
		"peer abort": func(d *duplex) { d.client.Abort(nil) },
		"shutdown":   func(d *duplex) { _ = d.group.Shutdown(context.Background()) },
		"all": func(d *duplex) {
			d.server.CloseWrite()
			d.server.Close()
			d.client.Abort(nil)
			d.server.Abort(nil)
		},
	}
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		for name, end := range endings {
			j := newJournal()
			d := newDuplex(b, testbed.Handlers(witness{"a", j}))
			end(d)
			testbed.Receive(t, d.server.Closed().Done())
			shutDownCleanly(t, d.group)
			close(j)
			var calls []string
			for entry := range j {
				if call := strings.Fields(entry)[1]; call != "event" {
					calls = append(calls, call)
				}
			}
			assert.Equal(t, []string{"add", "open", "close", "remove"}, calls, name)
		}
	})
}

func TestHandlersAddedAndRemovedLaterGetTheirLifeCycle(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		d := newDuplex(b, testbed.Handlers(
			engine.OnOpen(func(c *engine.Context) error { return c.Pipeline().AddLast(engine.Named("a", witness{"a", j})) }),
			engine.OnClose(func(c *engine.Context, _ error) {
				assert.ErrorIs(t, c.Pipeline().AddLast(witness{"too late", j}), net.ErrClosed)
			})))
		j.want(t, "a add", "a open")
		runOn(t, d.server.Loop(), func() { d.server.Pipeline().Replace("a", witness{"b", j}) })
		j.want(t, "b add", "b open", "a remove")
		testbed.Await(t, d.server.Close())
		j.want(t, "b close <nil>", "b remove")
		assert.Empty(t, j)
	})
}

type eager struct{}

func (eager) OnAdd(c *engine.Context) error {
	c.FireEvent("added")
	return nil
}

func (eager) OnOpen(c *engine.Context) error {
	c.FireRead("opened")
	return nil
}

func TestHandlerGetsNothingBeforeItsOnAddAndOnOpen(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		between := engine.OnOpen(func(*engine.Context) error { j.note("between open"); return nil })
		d := newDuplex(b, testbed.Handlers(eager{}, between, witness{"a", j}, swallow))
		j.want(t, "a add", "a event stringadded", "between open", "a open", "a read opened")
		runOn(t, d.server.Loop(), func() {
			d.server.Pipeline().AddFirst(eager{}, engine.Offload(nil, func(_ *engine.Work, s string) error {
				j.note("offloaded %s", s)
				return nil
			}))
		})
		j.want(t, "a event stringadded", "offloaded opened")
	})
}

func TestWritabilityAlternates(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		g := b.Group(engine.Config{})
		ch := b.Connect(g, b.Listen(g, testbed.Handlers(swallow), nil), testbed.Handlers(
			engine.OnEvent(func(_ *engine.Context, w engine.Writability) error { j.note("%v", w.Writable); return nil })))
		for range 3 {
			require.NoError(t, ch.Write(make([]byte, 256<<10)))
			j.want(t, "false", "true")
		}
	})
}

func TestErrorsTravelForwardFromTheirHandler(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		mild, grave := errors.New("mild"), errors.New("grave")
		d := newDuplex(b, bytewise(
			engine.OnError(func(*engine.Context, error) error { j.note("went backwards"); return nil }),
			engine.OnRead(func(_ *engine.Context, s string) error { return map[string]error{"m": mild, "g": grave}[s] }),
			engine.OnError(func(c *engine.Context, err error) error {
				c.FireError(err) // as Netty's users would write it
				return nil
			}),
			engine.OnError(func(_ *engine.Context, err error) error {
				if j.note("%v", err); errors.Is(err, mild) {
					return nil
				}
				return err
			})))
		d.send(t, "mmgm")
		assert.ErrorIs(t, failureOf(t, d.server.Closed()), grave)
		j.want(t, "mild", "mild", "grave")
		assert.Empty(t, j)
		assert.Len(t, b.Log.Lines(), 1)
	})
}

func TestUnhandledMessageFailsTheChannelAndUnhandledEventDoesNot(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, bytewise(engine.OnRead(func(c *engine.Context, s string) error {
			if c.FireEvent(42); s == "!" {
				c.FireRead(1.5)
			}
			return c.Write(s)
		})))
		d.send(t, "a")
		d.replies.wantText(t, "a")
		d.send(t, "!")
		assert.ErrorContains(t, failureOf(t, d.server.Closed()), "float64")
	})
}

// A crasher panics in one of its callbacks.
type crasher string

func (p crasher) in(callback string) error {
	if string(p) == callback {
		panic("in " + callback)
	}
	return nil
}

func (p crasher) OnAdd(*engine.Context) error          { return p.in("add") }
func (p crasher) OnOpen(*engine.Context) error         { return p.in("open") }
func (p crasher) OnReadDone(*engine.Context) error     { return p.in("read done") }
func (p crasher) OnError(*engine.Context, error) error { return p.in("error") }
func (p crasher) OnClose(*engine.Context, error)       { _ = p.in("close") }
func (p crasher) OnRemove(*engine.Context)             { _ = p.in("remove") }
func (p crasher) OnEvent(c *engine.Context, _ any) error {
	return errors.Join(p.in("event"), c.Close())
}
func (p crasher) OnRead(*engine.Context, any) error { return errors.Join(p.in("read"), io.EOF) }

func TestPanicInAnyCallbackCostsOnlyItsChannel(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, testbed.Handlers(testbed.Echo))
		callbacks := []string{"add", "open", "read", "read done", "error", "event", "close", "remove"}
		for _, callback := range callbacks {
			removed := newJournal()
			ln := b.Listen(d.group, testbed.Handlers(crasher(callback), engine.OnClose(func(*engine.Context, error) { removed.note("told") })), nil)
			if client, err := testbed.Outcome(t, d.group.Dial(context.Background(), b.Network, ln.Addr().String(), nil, nil)); err == nil {
				_ = client.Write("x") // it may have been reset already
				client.CloseWrite()
			}
			removed.want(t, "told")
		}
		d.send(t, "alive")
		d.replies.wantText(t, "alive")
		shutDownCleanly(t, d.group)
		for _, callback := range callbacks {
			assert.Contains(t, b.Log.String(), `handler=engine_test.crasher`)
			assert.Contains(t, b.Log.String(), `"panic: in `+callback+`"`)
		}
	})
}

// A meddler does things in its OnRead that make callbacks arise for itself.
type meddler struct{ witness }

func (m meddler) OnRead(c *engine.Context, msg any) error {
	if _ = m.note("begin %v", msg); msg == "first" {
		before := c.Pipeline().Get("before")
		lent := bufpool.Get(8)
		_, _ = lent.WriteString("second")
		before.FireRead(lent)
		lent.Mutable()[0] = '?'
		lent.Release()
		before.FireEvent("!")
		c.FireError(errors.New("oops"))
		_ = c.Write("reply")
		_ = c.Pipeline().Remove("meddler")
	}
	return m.note("end %v", msg)
}

func (m meddler) OnError(_ *engine.Context, err error) error { return m.note("error %v", err) }

func TestInboundCallbacksNeverReenter(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		d := newDuplex(b, testbed.Handlers(
			engine.OnWrite(func(c *engine.Context, s string) error { j.note("write %s", s); return c.Write(s) }),
			engine.Named("before", engine.OnRead(func(c *engine.Context, _ *bufpool.Buf) error { c.FireRead("first"); return nil })),
			engine.Named("meddler", meddler{witness{"m", j}})))
		d.send(t, "x")
		j.want(t, "m add", "m open", "m begin first", "write reply", "m end first",
			"m begin second", "m end second", "m event string!", "m error oops", "m remove")
		d.replies.wantText(t, "reply")
	})
}

func TestPauseAndResumeInsideCallbacksLoseNothing(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, bytewise(engine.OnRead(func(c *engine.Context, s string) error {
			switch c.PauseRead(); s {
			case "a":
				c.ResumeRead()
			case "b":
				c.Schedule(0, c.ResumeRead)
			case "c":
				c.ResumeRead()
				c.Channel().PauseRead()
				c.Channel().ResumeRead()
			default:
				c.ResumeRead()
				c.PauseRead()
				_ = c.Channel().Loop().Execute(c.ResumeRead)
			}
			return c.Write(s)
		})))
		const piece, pieces = "abcdaabbccdd", 20
		for range pieces {
			d.send(t, piece)
			testbed.Await(t, d.client.Flush())
		}
		d.client.CloseWrite()
		d.replies.wantText(t, strings.Repeat(piece, pieces))
		testbed.Await(t, d.server.Closed())
	})
}
