package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestOffloadedWorkReturnsToTheLoopInOrder(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		twice := engine.Offload(nil, func(w *engine.Work, s string) error {
			assert.False(t, w.Channel().Loop().InLoop())
			return errors.Join(w.FireRead(s), w.FireRead(s))
		})
		upper := engine.Offload(engine.NewExecutor(1), func(w *engine.Work, s string) error { return w.FireRead(strings.ToUpper(s)) })
		digitsSkipTheWork := engine.OnRead(func(c *engine.Context, s string) error {
			if n, err := strconv.Atoi(s); err == nil {
				c.FireRead(n)
			} else {
				c.FireRead(s)
			}
			return nil
		})
		d := newDuplex(b, bytewise(digitsSkipTheWork, twice, upper, engine.OnRead(func(c *engine.Context, msg any) error { return c.Write(fmt.Sprint(msg)) })))
		d.send(t, strings.Repeat("ab1c2", 500))
		d.client.CloseWrite()
		d.replies.wantText(t, strings.Repeat("AABB1CC2", 500))
		testbed.Await(t, d.server.Closed())
	})
}

func TestEventsAndShutdownWaitBehindOffloadedWork(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		for event, end := range map[string]func(*duplex){
			"engine.InputClosed": func(d *duplex) { d.client.CloseWrite() },
			"engine.Draining":    func(d *duplex) { go shutDownCleanly(t, d.group) },
		} {
			j, gate := newJournal(), make(chan struct{})
			note := func(where string) engine.Handler {
				var once sync.Once
				return engine.OnEvent(func(c *engine.Context, e any) error {
					once.Do(func() { j.note("%s %T", where, e) })
					c.FireEvent(e)
					return nil
				})
			}
			d := newDuplex(b, bytewise(note("before"), engine.Offload(nil, func(w *engine.Work, s string) error {
				j.note("working")
				<-gate
				j.note("cancelled: %v", w.Context().Err() != nil)
				return w.FireRead(s)
			}), note("after"), j.sink()))
			runOn(t, d.client.Loop(), func() { // or a shutdown would close the client too
				d.client.Pipeline().AddLast(engine.OnEvent(func(*engine.Context, engine.Draining) error { return nil }))
			})
			d.send(t, "x")
			j.want(t, "working")
			end(d)
			j.want(t, "before "+event)
			close(gate)
			j.want(t, "cancelled: false", "x", "after "+event)
			testbed.Await(t, d.server.Closed())
			shutDownCleanly(t, d.group)
		}
	})
}

func TestResetCancelsOffloadedWorkAndDropsTheRest(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		d := newDuplex(b, testbed.Handlers(engine.Offload(nil, func(w *engine.Work, in *bufpool.Buf) error {
			j.note("%v", in)
			<-w.Context().Done()
			j.note("%v", errors.Is(w.Write(in), net.ErrClosed) && errors.Is(w.FireRead(in), net.ErrClosed))
			return w.Context().Err()
		})))
		d.send(t, "first")
		j.want(t, "first")
		d.send(t, "second")
		testbed.Await(t, d.client.Flush())
		d.client.Abort(nil)
		j.want(t, "true")
		shutDownCleanly(t, d.group)
		assert.Empty(t, j)
		assert.Empty(t, b.Log.Lines())
	})
}

func TestWorkCancelledByACloseDoesNotCutTheOutputOff(t *testing.T) {
	const size = 2 << 20
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		returned := make(chan struct{})
		ln := b.Listen(b.Group(engine.Config{}), testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			err := c.Write(make([]byte, size))
			engine.RunOffLoop(c, nil, func(ctx context.Context) (int, error) {
				c.Channel().Close()
				<-ctx.Done()
				return 0, ctx.Err()
			}, func(_ int, err error) error {
				close(returned)
				return err
			})
			return err
		})), &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: 64 << 10}})
		conn := b.Dial(ln)
		testbed.Receive(t, returned)
		n, err := io.Copy(io.Discard, conn)
		assert.NoError(t, err)
		assert.EqualValues(t, size, n)
	})
}

func TestFullLanePausesReadingAndTheLoopGoesOn(t *testing.T) {
	const size = 4 << 20
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		gate, paused := make(chan struct{}), make(chan int, size/1024)
		var taken, worked int
		d := newDuplex(b, testbed.Handlers(
			engine.OnRead(func(c *engine.Context, in *bufpool.Buf) error {
				taken += in.Len()
				if c.FireRead(in); c.Paused() {
					paused <- taken
				}
				return nil
			}),
			engine.Offload(nil, func(w *engine.Work, in *bufpool.Buf) error {
				<-gate
				if worked += in.Len(); worked == size {
					return w.Write("done")
				}
				return nil
			})))
		require.NoError(t, d.client.Write(make([]byte, size)))
		atPause := testbed.Receive(t, paused)
		assert.Less(t, atPause, 1<<20)
		for range 10 {
			runOn(t, d.server.Loop(), func() { assert.Equal(t, atPause, taken) })
		}
		close(gate)
		d.replies.wantText(t, "done")
	})
}

// One worker serves a client that pipelines without reading, and another that behaves.
func TestLargeRepliesKeepFlowingPastAClientThatDoesNotRead(t *testing.T) {
	const requests, replySize = 40, 512 << 10
	reply := make([]byte, replySize)
	styles := map[string]func(*engine.Executor) engine.Init{
		"the worker writes": func(e *engine.Executor) engine.Init {
			return bytewise(engine.Offload(e, func(w *engine.Work, _ string) error { return w.Write(reply) }))
		},
		"the loop writes": func(e *engine.Executor) engine.Init {
			return bytewise(engine.Offload(e, func(w *engine.Work, s string) error { return w.FireRead(s) }),
				engine.OnRead(func(c *engine.Context, _ string) error { return c.Write(reply) }))
		},
	}
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		for name, style := range styles {
			init, accepted := style(engine.NewExecutor(1)), make(chan *engine.Channel, 2)
			ln := b.Serve(func(p *engine.Pipeline) { accepted <- p.Channel(); init(p) })
			ask := func(n int) net.Conn {
				conn := b.Dial(ln)
				_, err := conn.Write(make([]byte, n))
				require.NoError(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
				return conn
			}
			collect := func(conn net.Conn, n int) {
				got, err := io.Copy(io.Discard, conn)
				require.NoError(t, err, name)
				require.EqualValues(t, n*replySize, got, name)
			}
			greedy := ask(requests)
			stalled := testbed.Receive(t, accepted)
			_, err := io.CopyN(io.Discard, greedy, replySize)
			require.NoError(t, err, name)
			collect(ask(10), 10)
			assert.LessOrEqual(t, stalled.Backlog(), 4*replySize, name)
			collect(greedy, requests-1)
		}
	})
}

func TestWorkThatPassesOnMuchWaitsForTheLoop(t *testing.T) {
	const pieces, size = 40, 512 << 10
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn := b.Dial(b.Serve(bytewise(engine.Offload(nil, func(w *engine.Work, _ string) (err error) {
			defer w.Close()
			for i := 0; i < pieces && err == nil; i++ {
				err = w.FireRead(make([]byte, size))
			}
			return err
		}), testbed.Echo)))
		_, err := io.WriteString(conn, "x")
		require.NoError(t, err)
		n, err := io.Copy(io.Discard, conn)
		assert.NoError(t, err)
		assert.EqualValues(t, pieces*size, n)
	})
}

func TestWorkersErrorGoesToHandlersAndItsPanicCostsItsChannel(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		init := bytewise(engine.Offload(engine.NewExecutor(1), func(w *engine.Work, s string) error {
			switch s {
			case "e":
				return io.EOF
			case "p":
				panic("boom")
			case "g":
				runtime.Goexit()
			}
			return w.Write(s)
		}), engine.OnError(func(c *engine.Context, _ error) error { return c.Write("?") }))
		bystander := newDuplex(b, init)
		for _, request := range []string{"pa", "ga"} {
			d := newDuplex(b, init)
			d.send(t, request)
			assert.IsType(t, new(engine.PanicError), failureOf(t, d.server.Closed()))
		}
		bystander.send(t, "aeb")
		bystander.replies.wantText(t, "a?b")
		assert.Len(t, b.Log.Lines(), 2)
	})
}

func TestNoWorkFollowsAWorkersClose(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		j := newJournal()
		d := newDuplex(b, bytewise(engine.Offload(nil, func(w *engine.Work, s string) error {
			if j.note("%s", s); s == "q" {
				w.Close()
			}
			return w.Write(s)
		})))
		d.send(t, "abqcd")
		testbed.Await(t, d.client.Closed())
		d.replies.wantText(t, "ab")
		j.want(t, "a", "b", "q")
		assert.Empty(t, j)
	})
}

func TestRemovedLaneIsNotOvertaken(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		removeAtBang := engine.OnRead(func(c *engine.Context, s string) error {
			if s == "!" {
				return c.Pipeline().Remove("lane")
			}
			c.FireRead(s)
			return nil
		})
		lane := engine.Offload(nil, func(w *engine.Work, s string) error { return w.FireRead(strings.ToUpper(s)) })
		d := newDuplex(b, bytewise(removeAtBang, engine.Named("lane", lane), testbed.Echo))
		d.send(t, "abc!def")
		d.replies.wantText(t, "ABCdef")
	})
}

func TestExecutorBoundsItsWorkersAndItsQueue(t *testing.T) {
	const workers, requests = 3, 60
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		e, started, gate := engine.NewExecutor(workers), make(chan struct{}, requests), make(chan struct{})
		var running, submitted atomic.Int32
		d := newDuplex(b, bytewise(engine.OnRead(func(c *engine.Context, s string) error {
			submitted.Add(1)
			engine.RunOffLoop(c, e, func(context.Context) (string, error) {
				defer running.Add(-1)
				assert.LessOrEqual(t, running.Add(1), int32(workers))
				started <- struct{}{}
				<-gate
				return s, nil
			}, func(s string, _ error) error { return c.Write(s) })
			return nil
		})))
		d.send(t, strings.Repeat("x", requests))
		for range workers {
			testbed.Receive(t, started)
		}
		runOn(t, d.server.Loop(), func() { assert.EqualValues(t, workers+1, submitted.Load()) })
		close(gate)
		d.replies.wantText(t, strings.Repeat("x", requests))
	})
	assert.Panics(t, func() { engine.NewExecutor(-1) })
}

func TestRunOffLoopContinuesOnTheLoop(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		sawEOF := make(chan struct{})
		init := bytewise(engine.OnRead(func(c *engine.Context, s string) error {
			l := c.Channel().Loop()
			engine.RunOffLoop(c, new(engine.Executor), func(context.Context) (bool, error) {
				if s == "p" {
					panic("boom")
				}
				<-sawEOF
				return l.InLoop(), nil
			}, func(onLoop bool, err error) error { return errors.Join(err, c.Write(fmt.Sprint(onLoop, l.InLoop()))) })
			return nil
		}), engine.OnEvent(func(c *engine.Context, e engine.InputClosed) error { close(sawEOF); c.FireEvent(e); return nil }))
		d := newDuplex(b, init)
		d.send(t, "x")
		d.client.CloseWrite()
		d.replies.wantText(t, "false true")
		testbed.Await(t, d.server.Closed())

		d = newDuplex(b, init)
		d.send(t, "p")
		assert.IsType(t, new(engine.PanicError), failureOf(t, d.server.Closed()))
		shutDownCleanly(t, d.group)
		assert.Len(t, b.Log.Lines(), 1)
	})
}

func TestBadInputWaitsBehindOffloadedWork(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, b *testbed.Bed) {
		d := newDuplex(b, bytewise(engine.OnRead(func(c *engine.Context, s string) error {
			if s == "!" {
				return engine.BadInput(io.ErrUnexpectedEOF)
			}
			c.FireRead(s)
			return nil
		}), engine.Offload(nil, func(w *engine.Work, s string) error { return w.Write(s) }),
			engine.OnError(func(c *engine.Context, _ error) error { return errors.Join(c.Write("-ERR"), c.Close()) })))
		d.send(t, "ab!")
		d.replies.wantText(t, "ab-ERR")
	})
}

func TestBuffersThatWaitBehindTheBacklogAreReleased(t *testing.T) {
	const pieces, replySize = 4, 512 * kiB
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		entered, loopIsBusy, passed := make(chan struct{}), make(chan struct{}), make(chan struct{})
		g := b.Group(engine.Config{})
		conn, c := b.Open(g, narrowWire(engine.Limits{}),
			engine.Offload(nil, func(w *engine.Work, in *bufpool.Buf) (err error) {
				defer close(passed)
				close(entered)
				<-loopIsBusy // so that the loop gets them all at once, and the first reply holds the rest back
				for i := 0; i < pieces && err == nil; i++ {
					err = w.FireRead(in)
				}
				return err
			}),
			engine.OnRead(func(c *engine.Context, _ *bufpool.Buf) error { return c.WriteBytes(wireNoise()[:replySize]) }))
		putWire(t, conn, []byte("x"))
		testbed.Receive(t, entered)
		release := occupy(t, c.Channel().Loop())
		close(loopIsBusy)
		testbed.Receive(t, passed)
		release()
		for range pieces {
			wantWire(t, conn, wireNoise()[:replySize])
		}
		testbed.Until(t, "nothing is held", func() bool { return g.Used() == 0 })
	})
}
