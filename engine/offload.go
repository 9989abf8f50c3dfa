package engine

import (
	"cmp"
	"context"

	"github.com/whorl-engine/whorl/internal/fifo"
)

const (
	// A lane that holds laneLimit bytes pauses its channel until it is down to half.
	laneLimit = 256 << 10
	// laneBatch is how many messages a worker takes before other lanes get a turn.
	laneBatch = 64
)

// Offload is [OnRead] for a function that may block: it runs on the executor, or on the group's if
// that is nil. It can stand anywhere in a pipeline and serve any number of channels.
//
// Each channel has a lane, in which its messages are worked on one at a time and in order. Other
// messages and events, [InputClosed] among them, wait their turn in it. A full lane pauses the
// channel. An error from f goes to the [ErrorHandler]s, and a panic fails the channel. Once the
// channel closes, the messages that wait are dropped.
func Offload[T any](e *Executor, f func(w *Work, msg T) error) Handler { return offloaded[T]{e, f} }

// A laneTemplate is a handler that a pipeline replaces with a lane of its own.
type laneTemplate interface{ newLane() *lane }

type offloaded[T any] struct {
	executor *Executor
	f        func(*Work, T) error
}

func (o offloaded[T]) newLane() *lane { return &lane{executor: o.executor, worker: o} }
func (o offloaded[T]) function() any  { return o.f }

func (o offloaded[T]) takes(msg any) bool {
	_, ok := msg.(T)
	return ok
}

func (o offloaded[T]) work(w *Work, msg any) error { return o.f(w, msg.(T)) }

// Work is what an offloaded function has in place of a [Context]. What it does through it happens
// on the loop, in order, from the function's place in the pipeline. It is valid until the function
// returns. Its methods borrow their message, and wait while the channel's backlog is full.
type Work lane

// Channel returns the channel that the work is for.
func (w *Work) Channel() *Channel { return w.c.ch }

// Context returns [Channel.Context], which a close or a reset cancels.
func (w *Work) Context() context.Context { return w.c.ch.Context() }

// Write is [Context.Write].
func (w *Work) Write(msg any) error { return w.pass(letterWrite, msg) }

// FireRead is [Context.FireRead]. It fails if the channel is closing.
func (w *Work) FireRead(msg any) error { return w.pass(letterRead, msg) }

// Close is [Context.Close].
func (w *Work) Close() { (*lane)(w).send(letter{kind: letterEnd, msg: Held{Msg: Close}}) }

func (w *Work) pass(kind letterKind, msg any) error {
	c, err := w.c.ch.reserve(context.Background(), kind, msg)
	if err == nil {
		(*lane)(w).send(c)
	}
	return err
}

// A lane is the handler that stands for an offloaded function in one pipeline. The loop hands its
// worker a batch and gets it back by mail, so the two share nothing else and need no lock.
type lane struct {
	executor *Executor
	worker   interface {
		function() any
		takes(msg any) bool
		work(w *Work, msg any) error
	}
	c   *Context
	job *job

	waiting fifo.Queue[letter]
	bytes   int // of those and the batch
	working bool
	pausing bool
	batch   []letter // the worker's, while working
	next    int
	results mailbox
}

func (n *lane) function() any { return n.worker.function() }

func (n *lane) OnAdd(c *Context) error {
	n.c, n.executor = c, cmp.Or(n.executor, c.ch.loop().group.executor)
	return nil
}

func (n *lane) OnRead(c *Context, msg any) error {
	if !n.working && !n.worker.takes(msg) {
		c.FireRead(msg)
		return nil
	}
	n.add(letterRead, Hold(msg))
	return nil
}

func (n *lane) OnEvent(c *Context, event any) error {
	if n.working {
		n.add(letterEvent, Held{Msg: event})
	} else {
		c.FireEvent(event)
	}
	return nil
}

// OnRemove keeps new input from overtaking the messages that are still in the lane.
func (n *lane) OnRemove(*Context) { n.advance() }

func (n *lane) add(kind letterKind, msg Held) {
	n.waiting.Push(letter{kind: kind, msg: msg})
	n.bytes += msg.cost()
	n.advance()
}

// advance starts the next batch, if there is one and the worker is free.
func (n *lane) advance() {
	ch := n.c.ch
	for ch.is(closing|dead) && n.waiting.Len() > 0 {
		dropped := n.waiting.Pop().msg
		n.bytes -= dropped.cost()
		dropped.Release()
	}
	if !n.working && (n.waiting.Len() > 0 || len(n.batch) > 0) {
		for n.waiting.Len() > 0 && len(n.batch) < laneBatch {
			n.batch = append(n.batch, n.waiting.Pop())
		}
		if n.job == nil {
			n.job = n.executor.newJob(n.workOnBatch)
		}
		n.working = true
		ch.addTokens(1)
		n.executor.run(ch.loop(), n.job)
	}
	full := n.bytes >= laneLimit || n.pausing && n.bytes > laneLimit/2 || n.working && n.c.state&removed != 0
	if full != n.pausing {
		if n.pausing = full; full {
			ch.addHandlerPause(1)
		} else {
			ch.addHandlerPause(-1)
		}
	}
}

// workOnBatch stops at an error, so that nothing more is done for a channel that it fails.
func (n *lane) workOnBatch() {
	guarded(func() (err error) {
		for err == nil && n.next < len(n.batch) {
			n.next++
			err = n.workOn(&n.batch[n.next-1])
		}
		return err
	}, func(err error) { n.send(letter{kind: letterDone, msg: Held{Msg: err}}) })
}

func (n *lane) workOn(item *letter) error {
	msg := item.msg
	item.msg, item.cost = Held{}, msg.cost()
	stopped := n.c.ch.has(statusStopped)
	if !stopped && (item.kind == letterEvent || !n.worker.takes(msg.Msg)) {
		n.send(letter{kind: item.kind, msg: msg})
		return nil
	}
	defer msg.Release()
	if stopped {
		return nil
	}
	return n.worker.work((*Work)(n), msg.Msg)
}

func (n *lane) send(c letter) { n.results.send(n.c.ch.loop(), n, c) }

func (n *lane) run(*Loop) { n.results.empty(n.open) }

func (n *lane) open(result *letter) {
	c, ch := n.c, n.c.ch
	ch.loop().callback++
	switch result.kind {
	case letterRead:
		ch.addBacklog(-result.cost)
		ch.weigh()
		ch.noteRead()
		c.FireRead(result.msg.Msg)
	case letterEvent:
		c.FireEvent(result.msg.Msg)
	case letterDone:
		err, _ := result.msg.Msg.(error)
		n.batchDone(err)
	default:
		ch.takeMail()
		ch.obey(c.prev, result)
	}
}

func (n *lane) batchDone(err error) {
	for _, item := range n.batch[:n.next] {
		n.bytes -= item.cost
	}
	left := copy(n.batch, n.batch[n.next:])
	clear(n.batch[left:])
	n.batch, n.next = n.batch[:left], 0
	if isPanic(err) {
		n.c.ch.fail(err, "handler", describe(n))
	} else {
		n.c.raise(err)
	}
	n.working = false
	n.advance()
	n.c.ch.addTokens(-1)
}
