package engine

import "context"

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
// messages and events, [InputClosed] among them, and [BadInput] errors wait their turn in it. A full lane pauses the
// channel, and a channel that has paused for its backlog stops the lane, so a peer that does not read
// ties up no worker. An error from f goes to the [ErrorHandler]s, and a panic fails the channel. Once
// the channel closes, the messages that wait are dropped.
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
// on the loop, in order, from the function's place in the pipeline. It is for the function's own
// goroutine, until it returns. Its methods borrow their message, and wait while too much is queued.
type Work lane

// Channel returns the channel that the work is for.
func (w *Work) Channel() *Channel { return w.c.ch }

// Context returns [Channel.Context], which a close or a reset cancels.
func (w *Work) Context() context.Context { return w.c.ch.Context() }

// Write is [Context.Write].
func (w *Work) Write(msg any) error {
	if w.closed {
		return errClosed
	}
	c, err := w.c.ch.reserve(context.Background(), msg)
	if err == nil {
		(*lane)(w).send(c)
	}
	return err
}

// FireRead is [Context.FireRead]. It fails if the channel is closing.
func (w *Work) FireRead(msg any) error {
	n := (*lane)(w)
	if n.passed >= laneLimit {
		delivered := make(marker)
		n.send(letter{kind: letterEvent, msg: Held{Msg: delivered}})
		select {
		case <-delivered:
		case <-w.Context().Done():
		}
		n.passed = 0
	}
	if n.stopped() {
		return errClosed
	}
	held := Hold(msg)
	n.passed += held.cost()
	n.send(letter{kind: letterRead, msg: held})
	return nil
}

// Close is [Context.Close]. The function gets no more of this channel's messages.
func (w *Work) Close() {
	w.closed = true
	(*lane)(w).send(letter{kind: letterEnd, msg: Held{Msg: Close}})
}

// workOnBatch is the worker's part of a lane. It stops at an error, so that nothing more is done
// for a channel that it fails, and rather than wait for a slow peer, which would tie a worker up.
func (n *lane) workOnBatch() {
	n.passed = 0
	guarded(func() error {
		for {
			n.next++
			err := n.workOn(&n.batch[n.next-1])
			if err != nil || n.next == len(n.batch) || n.passed >= laneLimit || n.yields && n.c.ch.has(statusUnwritable) {
				return err
			}
		}
	}, func(err error) { n.send(letter{kind: letterDone, msg: Held{Msg: err, Owner: (*leftovers)(n)}}) })
}

// leftovers are the messages of a batch that its worker did not get to. They are released only if
// the loop has stopped, and so cannot take them back.
type leftovers lane

func (n *leftovers) Release() {
	for _, item := range n.batch[n.next:] {
		item.msg.Release()
	}
}

func (n *lane) workOn(item *letter) error {
	msg := item.msg
	item.msg, item.cost = Held{}, msg.cost()
	switch {
	case item.kind == letterEvent:
		n.send(letter{kind: letterEvent, msg: msg})
		return nil
	case item.kind == letterPass || !n.worker.takes(msg.Msg):
		n.send(letter{kind: letterRead, msg: msg})
		return nil
	}
	defer msg.Release()
	if n.stopped() {
		return nil
	}
	return n.worker.work((*Work)(n), msg.Msg)
}

func (n *lane) stopped() bool { return n.closed || n.c.ch.has(statusStopped) }

func (n *lane) send(c letter) { n.results.send(n.c.ch.loop(), n, c) }
