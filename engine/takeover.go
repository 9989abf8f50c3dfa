package engine

// TakeOverEnd is for an [EventHandler] that is added late. If [InputClosed] or [Draining] has reached
// the end of the pipeline already, and only a [Token] has kept the channel open, that is undone and
// this handler gets the event.
func (c *Context) TakeOverEnd() {
	ch := c.ch
	if c.checkedLoop(); c.hooks&hookEvent == 0 || !ch.take(closeWhenDone) {
		return
	}
	drained := ch.pauses&forDraining != 0
	if !drained || ch.is(inputEnded) && !ch.is(pendingEOF) {
		ch.eventAt(c, InputClosed{})
	}
	if drained {
		ch.setPause(forDraining, false)
		ch.eventAt(c, Draining{})
	}
}
