package engine

import (
	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A pauseReason is a set of reasons not to read. Reading goes on when the last has cleared.
type pauseReason uint8

const (
	forUser pauseReason = 1 << iota
	forHandlers
	forBacklog
	forDraining
	forBadInput
	forConnectionLimit
	forBackoff
)

// scratch is the messages that a loop lends to pipelines, one at a time.
type scratch struct {
	datagram Datagram
	incoming Incoming
	spliced  Spliced
}

// PauseRead stops the channel's input until this handler calls ResumeRead or is removed. The peer
// is held back by flow control, and nothing is lost. A reset is still noticed, but not an EOF.
func (c *Context) PauseRead() {
	if c.checkedLoop(); c.state&(pausing|removed) == 0 {
		c.state |= pausing
		c.ch.addHandlerPause(1)
	}
}

// ResumeRead undoes this handler's PauseRead. Input goes on once nothing else holds it back.
func (c *Context) ResumeRead() {
	if c.checkedLoop(); c.state&pausing != 0 {
		c.state &^= pausing
		c.ch.addHandlerPause(-1)
	}
}

// Paused reports whether input is not to be delivered, because it is paused or the channel is
// closing. A decoder asks between messages, and keeps the rest for [ResumeHandler].
func (c *Context) Paused() bool {
	c.checkedLoop()
	return !c.ch.mayDeliver()
}

// Reading reports whether the channel takes input from its peer. It does not while it is
// [Context.Paused], nor while [Config.Budget] holds it back. A timeout asks before it blames the peer
// for a silence.
func (c *Context) Reading() bool { return !c.Paused() && !c.ch.is(overBudget) }

// SetPauseOnBacklog says whether the channel stops reading while it is not writable, which keeps a
// peer from asking for more than it takes. That is on for an accepted channel and off for a dialled
// one, since two peers that both pause can deadlock.
func (c *Context) SetPauseOnBacklog(on bool) {
	c.setBacklogRule(pausesOnBacklog, on)
}

// SuspendPauseOnBacklog keeps the channel reading, whatever SetPauseOnBacklog says, until it is called
// with false. It is for a handshake, whose input the backlog is waiting for.
func (c *Context) SuspendPauseOnBacklog(on bool) { c.setBacklogRule(backlogPauseSuspended, on) }

func (c *Context) setBacklogRule(rule flags, on bool) {
	c.checkedLoop()
	if c.ch.flags &^= rule; on {
		c.ch.flags |= rule
	}
	c.ch.updateBacklogPause()
}

func (ch *Channel) updateBacklogPause() {
	ch.setPause(forBacklog, ch.is(unwritable) && ch.is(pausesOnBacklog) && !ch.is(backlogPauseSuspended))
}

func (ch *Channel) addHandlerPause(n int) {
	ch.extras().handlerPauses += n
	ch.setPause(forHandlers, ch.extra.handlerPauses > 0)
}

func (ch *Channel) pause(reason pauseReason) { ch.setPause(reason, true) }

func (ch *Channel) setPause(reason pauseReason, on bool) {
	was := ch.pauses
	if ch.pauses &^= reason; on {
		ch.pauses |= reason
	}
	switch {
	case was == 0 && ch.pauses != 0:
		ch.set(0)
	case was != 0 && ch.pauses == 0:
		ch.set(pendingResume)
	}
}

// updateMode tells the driver whether to receive. A closing stream reads on, only to discard, since
// unread input would turn its close into a reset.
func (ch *Channel) updateMode() {
	mode := driver.On
	switch {
	case ch.is(closing) && ch.kind == sock.Stream:
	case ch.pauses != 0 || ch.is(closing|overBudget) || !ch.is(opened):
		mode = driver.Off
	case ch.is(splices):
		mode = driver.Splice
	}
	if mode != ch.mode && !ch.is(dead) {
		ch.mode = mode
		ch.port.driver.Receive(ch.id, mode)
	}
}

func (ch *Channel) received(e *driver.Event) {
	// earlySend is the size from which a reply leaves at once, while its bytes are in the cache.
	const earlySend = 8 << 10
	bufpool.Sponsor(e.Buf, &ch.account)
	if ch.kind == sock.Datagram {
		ch.input(ch.loop().scratch.datagram.describe(e.Buf, e.Packet))
	} else {
		ch.input(e.Buf)
	}
	bufpool.Sponsor(e.Buf, nil)
	if ch.out != nil && ch.out.bytes.Len() >= earlySend {
		ch.startSend(false)
	}
}

// input takes a message from the driver, which may bring some after it was told to stop.
func (ch *Channel) input(msg any) {
	l := ch.loop()
	ch.lastInput = l.now
	switch {
	case ch.is(closing | dead):
		return
	case ch.inputFlows() && ch.hasRoomFor(msg):
		ch.deliver(msg)
	default:
		ch.extras().parked.Push(Hold(msg))
	}
	if l.group.budget.exceeded.Load() && ch.holding() > 0 {
		ch.set(overBudget)
	}
	if ch.kind != sock.Stream && (ch.pauses != 0 || ch.is(overBudget)) {
		ch.updateMode() // these are served many times in a turn
	}
}

// inputFlows reports whether the next input can go straight to the pipeline.
func (ch *Channel) inputFlows() bool {
	return ch.pauses == 0 && !ch.is(pendingResume) && (ch.extra == nil || ch.extra.parked.Len() == 0)
}

func (ch *Channel) deliver(msg any) {
	ch.noteRead()
	ch.readAt(nextWith(ch.pipeline.first, hookRead), msg)
}

func (ch *Channel) noteRead() {
	if ch.hooks&hookReadDone != 0 {
		ch.set(pendingReadDone)
	}
}

// resumeInput delivers what waited, the oldest first: the last decoder's, then that of the ones
// before it, then what was parked.
func (ch *Channel) resumeInput() {
	ch.resumeHandlers()
	for x := ch.extra; x != nil && x.parked.Len() > 0 && ch.mayDeliver() && ch.hasRoomFor(x.parked.At(0).Msg); {
		ch.loop().callback++
		ch.deliverHeld(x.parked.Pop())
		if ch.take(pendingResume) { // a pause came and went in that call
			ch.resumeHandlers()
		}
	}
}

func (ch *Channel) mayDeliver() bool { return ch.pauses == 0 && !ch.is(closing|dead) }

func (ch *Channel) resumeHandlers() {
	for c := prevWith(ch.pipeline.last, hookResume); c != nil && ch.mayDeliver(); c = prevWith(c.prev, hookResume) {
		ch.loop().callback++
		ch.noteRead()
		c.invoke(hookResume, nil)
	}
}

func (ch *Channel) deliverHeld(held Held) {
	defer held.Release()
	ch.deliver(held.Msg)
}

func (ch *Channel) discardParked() {
	for ch.extra != nil && ch.extra.parked.Len() > 0 {
		ch.extra.parked.Pop().Release()
	}
}
