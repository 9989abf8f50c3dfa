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
	forBudget
	forDraining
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

// Paused reports whether input is paused, for any reason, or the channel is closing. A decoder asks
// between messages, and keeps the rest for [ResumeHandler].
func (c *Context) Paused() bool {
	c.checkedLoop()
	return c.ch.pauses != 0 || c.ch.is(closing|dead)
}

// SetPauseOnBacklog says whether the channel stops reading while it is not writable, which keeps a
// peer from asking for more than it takes. That is on for an accepted channel and off for a dialled
// one, since two peers that both pause can deadlock.
func (c *Context) SetPauseOnBacklog(on bool) {
	c.checkedLoop()
	if c.ch.flags &^= pausesOnBacklog; on {
		c.ch.flags |= pausesOnBacklog
	}
	c.ch.setPause(forBacklog, on && c.ch.is(unwritable))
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
	case ch.pauses != 0 || ch.is(closing) || !ch.is(opened):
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
		ch.pause(forBudget)
	}
	if ch.pauses != 0 && ch.kind != sock.Stream {
		ch.updateMode() // these are served many times in a turn
	}
}

// inputFlows reports whether the next input can go straight to the pipeline.
func (ch *Channel) inputFlows() bool {
	return ch.pauses == 0 && (ch.extra == nil || ch.extra.parked.Len() == 0)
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
	l := ch.loop()
	flowing := func() bool { return ch.pauses == 0 && !ch.is(closing|dead) }
	for c := prevWith(ch.pipeline.last, hookResume); c != nil && flowing(); c = prevWith(c.prev, hookResume) {
		l.callback++
		ch.noteRead()
		c.invoke(hookResume, nil)
	}
	for x := ch.extra; x != nil && x.parked.Len() > 0 && flowing() && ch.hasRoomFor(x.parked.At(0).Msg); {
		l.callback++
		held := x.parked.Pop()
		ch.deliver(held.Msg)
		held.Release()
	}
}

func (ch *Channel) discardParked() {
	for ch.extra != nil && ch.extra.parked.Len() > 0 {
		ch.extra.parked.Pop().Release()
	}
}
