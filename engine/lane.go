package engine

import (
	"cmp"

	"github.com/whorl-engine/whorl/internal/fifo"
)

// A lane is the handler that stands for an offloaded function in one pipeline. The loop hands its
// worker a batch and gets it back by mail, so the two share nothing else and need no lock.
type lane struct {
	executor *Executor
	worker   interface {
		function() any
		takes(msg any) bool
		work(w *Work, msg any) error
	}
	c       *Context
	job     func() // workOnBatch, bound once
	results mailbox

	// The loop's own.
	standIn  *Context // keeps the lane's place, from its removal until it is empty
	waiting  fifo.Queue[letter]
	bytes    int                // of those and the batch
	withheld fifo.Queue[letter] // results that wait for the backlog to drain
	occupied bool               // anything is in the lane, for which it has taken a token
	working  bool
	pausing  bool
	flushing bool // it waits for the backlog to drain
	flushed  bool // and that has happened, which is good for one step

	// The worker's, while working.
	batch  []letter
	next   int
	passed int  // bytes that it has passed on and the loop may not have delivered
	yields bool // it is to stop when the channel is not writable
	closed bool // by Work.Close
}

// A marker is an event that a worker sends to learn when the loop has dealt with all before it.
type marker chan struct{}

func (n *lane) function() any { return n.worker.function() }

func (n *lane) OnAdd(c *Context) error {
	n.c, n.executor = c, cmp.Or(n.executor, c.ch.loop().group.executor)
	return nil
}

func (n *lane) OnRead(c *Context, msg any) error {
	switch {
	case c == n.c && (n.occupied || n.worker.takes(msg)):
		n.add(letterRead, Hold(msg))
	case n.occupied:
		n.add(letterPass, Hold(msg))
	default:
		c.FireRead(msg)
	}
	return nil
}

func (n *lane) OnEvent(c *Context, event any) error {
	if n.occupied {
		n.add(letterEvent, Held{Msg: event})
	} else {
		c.FireEvent(event)
	}
	return nil
}

func (n *lane) OnError(_ *Context, err error) error { return err }

// delays reports whether f has been put in the lane. Bad input comes after the messages before it,
// and so must the answer to it.
func (n *lane) delays(f *fault) bool {
	behindWork := n.occupied && f.source != n.place() && IsBadInput(f.err)
	if behindWork {
		n.add(letterEvent, Held{Msg: f})
	}
	return behindWork
}

func (n *lane) OnRemove(*Context) { n.advance() }

// keepPlace sees to it that nothing overtakes what is still in a lane that has been removed. Its pause
// stops the socket, but not events, or what handlers in front of it have yet to pass on.
func (n *lane) keepPlace() {
	p := &n.c.ch.pipeline
	switch needed := n.occupied && n.c.state&removed != 0 && !p.ch.is(dead); {
	case needed && n.standIn == nil:
		n.standIn = &Context{ch: p.ch, reader: n, handler: n, name: describe(n) + " (removed)"}
		n.standIn.hooks, n.standIn.told = hookRead|hookEvent|hookError|hookRemove, hookAdd // so that a close empties it
		p.link(n.standIn, p.pastStreamer(prevWith(n.c.prev, ^hooks(0))))
	case !needed && n.standIn != nil && n.standIn.state&removed == 0:
		p.unlink(n.standIn)
	}
}

// place returns where the lane's results start from.
func (n *lane) place() *Context { return cmp.Or(n.standIn, n.c) }

func (n *lane) add(kind letterKind, msg Held) {
	n.waiting.Push(letter{kind: kind, msg: msg})
	n.bytes += msg.cost()
	n.advance()
}

// advance starts the next batch if it can, and brings the channel into line with the lane.
func (n *lane) advance() {
	ch := n.c.ch
	for ch.is(closing|dead) && n.waiting.Len() > 0 {
		dropped := n.waiting.Pop().msg
		n.bytes -= dropped.cost()
		dropped.Release()
	}
	if !n.working && n.bytes > 0 && n.mayStep() {
		n.startBatch()
	}
	follow(&n.occupied, n.bytes > 0, ch.addTokens)
	full := n.bytes >= laneLimit || n.pausing && n.bytes > laneLimit/2
	follow(&n.pausing, full || n.occupied && n.c.state&removed != 0, ch.addHandlerPause)
	n.keepPlace()
}

// follow sets a flag, and keeps a count of such flags up to date.
func follow(flag *bool, value bool, count func(int)) {
	switch was := *flag; {
	case value && !was:
		count(1)
	case was && !value:
		count(-1)
	}
	*flag = value
}

func (n *lane) startBatch() {
	for n.waiting.Len() > 0 && len(n.batch) < laneBatch {
		n.batch = append(n.batch, n.waiting.Pop())
	}
	if n.job == nil {
		n.job = n.workOnBatch
	}
	n.working, n.yields = true, n.c.ch.is(pausesOnBacklog)
	n.executor.run(n.c.ch.loop(), n.job)
}

// mayStep reports whether the lane may do something that could bring more output. If not, it goes on
// after a flush. It cannot wait for OnResume, which its own pause would hold off.
func (n *lane) mayStep() bool {
	ch := n.c.ch
	if n.flushed || ch.pauses&forBacklog == 0 || ch.is(closing|dead) {
		n.flushed = false
		return true
	}
	if !n.flushing {
		n.flushing = true
		p := new(Promise)
		p.home = ch.loop()
		p.OnDone(func(struct{}, error) { n.goOn() })
		_ = ch.flushLazily(n.place().prev, p) // p gets the error
	}
	return false
}

func (n *lane) goOn() {
	n.flushing, n.flushed = false, true
	for n.withheld.Len() > 0 && n.mayOpen(n.withheld.At(0)) {
		result := n.withheld.Pop()
		n.carryOut(&result)
		result.msg.Release()
	}
	n.advance()
	n.flushed = false
}

func (n *lane) mayOpen(result *letter) bool { return result.kind != letterRead || n.mayStep() }

func (n *lane) run(*Loop) { n.results.empty(n.open) }

func (n *lane) open(result *letter) {
	if n.withheld.Len() == 0 && n.mayOpen(result) {
		n.carryOut(result)
		return
	}
	n.withheld.Push(*result)
	result.msg = Held{}
}

func (n *lane) carryOut(result *letter) {
	c, ch := n.place(), n.c.ch
	ch.loop().callback++
	switch result.kind {
	case letterRead:
		ch.noteRead()
		c.FireRead(result.msg.Msg)
	case letterEvent:
		n.passOn(result.msg.Msg)
	case letterDone:
		err, _ := result.msg.Msg.(error)
		result.msg = Held{} // the leftovers stay in the batch
		n.batchDone(err)
	default:
		ch.takeMail()
		ch.obey(c.prev, result)
	}
}

func (n *lane) passOn(event any) {
	switch c := n.place(); event := event.(type) {
	case marker:
		close(event)
		c.ch.loop().handedOff = true
	case *fault:
		c.ch.errorAt(c.after(hookError), event)
	default:
		c.FireEvent(event)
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
		n.place().raise(err)
	}
	n.working = false
	n.advance()
}
