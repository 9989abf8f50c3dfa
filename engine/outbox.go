package engine

import (
	"errors"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	// sendLimit bounds the time that one send keeps the loop.
	sendLimit = 1 << 20
	// spareOutboxes is how many empty outboxes a loop keeps: those of a full turn or two.
	spareOutboxes = 1024
)

// An outbox is a channel's queued output. A channel has one only while there is any.
type outbox struct {
	bytes     bufpool.Composite
	transfers fifo.Queue[transfer]
	datagrams fifo.Queue[queuedDatagram]
	promises  fifo.Queue[queuedPromise]

	// These count bytes, or datagrams, and give transfers and promises their place in line.
	written, sent int64

	payload  driver.Payload
	inFlight bool
}

type queuedPromise struct {
	at      int64
	promise *Promise
}

// outbox returns the outbox for one more write, or says why there can be none.
func (ch *Channel) outbox() (*outbox, error) {
	if ch.is(outputEnding | dead) {
		return nil, ch.closedError()
	}
	if ch.kind == sock.Listener {
		return nil, ch.refuseOutput(errors.New("whorl: a listener cannot be written to"))
	}
	return ch.openOutbox(), nil
}

func (ch *Channel) openOutbox() *outbox {
	if ch.out == nil {
		ch.out = takeOrNew(&ch.loop().outboxes)
		ch.out.bytes.Unsponsored = true
	}
	ch.set(0)
	return ch.out
}

func (ch *Channel) queueBuffer(b *bufpool.Buf) error {
	if ch.kind == sock.Datagram {
		return ch.queueDatagram(&Datagram{Buf: b})
	}
	o, err := ch.outbox()
	if err != nil {
		return err
	}
	before := o.bytes.Footprint()
	o.bytes.Append(b)
	o.written += int64(b.Len())
	if grown := o.bytes.Footprint() - before; grown != 0 {
		ch.addBacklog(grown)
		ch.weigh()
	}
	return nil
}

// queueFlush takes a promise even once the output is ending, since what is queued still goes.
func (ch *Channel) queueFlush(p *Promise) error {
	if p != nil {
		if ch.is(dead) {
			return ch.closedError()
		}
		o := ch.openOutbox()
		o.promises.Push(queuedPromise{o.written, p})
	}
	if !ch.is(lazyFlush) && !ch.loop().inSent && ch.out != nil {
		ch.startSend(true)
	}
	return nil
}

// send moves the output along. It runs outside any handler.
func (ch *Channel) send() {
	if ch.out != nil && !ch.startSend(false) && ch.out.sent == ch.out.written {
		ch.tidyOutbox()
	}
}

// startSend reports whether it has given the driver a payload.
func (ch *Channel) startSend(urgent bool) bool {
	o := ch.out
	if o.inFlight || o.sent == o.written || ch.is(dead) {
		return false
	}
	p := &o.payload
	p.Urgent = urgent
	limit := min(o.written-o.sent, sendLimit)
	if o.transfers.Len() > 0 {
		limit = min(limit, o.transfers.At(0).at-o.sent)
	}
	switch {
	case ch.kind == sock.Datagram:
		o.loadDatagrams()
	case limit > 0:
		o.loadBytes(int(limit))
		p.More = ch.followsAtOnce(o.sent + int64(p.Length))
	case !ch.loadTransfer():
		return false
	}
	o.inFlight = true
	ch.port.driver.Send(ch.id, p)
	return true
}

// followsAtOnce reports whether the output from the given place on starts with a transfer or the FIN.
func (ch *Channel) followsAtOnce(at int64) bool {
	if o := ch.out; o.transfers.Len() > 0 {
		return o.transfers.At(0).at == at
	}
	return at == ch.out.written && ch.is(outputEnding) && !ch.isFailing()
}

func (o *outbox) loadBytes(limit int) {
	p := &o.payload
	for {
		p.Pieces, p.Length = o.bytes.Pieces(p.Pieces[:0], limit), 0
		for _, piece := range p.Pieces {
			p.Length += len(piece)
		}
		if p.Length == limit || cap(p.Pieces) == driver.MaxPieces {
			return
		}
		p.Pieces = make([][]byte, 0, max(4*cap(p.Pieces), 1))
	}
}

func (o *outbox) unload() {
	p := &o.payload
	clear(p.Pieces)
	clear(p.Datagrams)
	p.Pieces, p.Datagrams, p.Pipe, o.inFlight = p.Pieces[:0], p.Datagrams[:0], nil, false
}

// sent takes the outcome of a send.
func (ch *Channel) sent(n int, err error) {
	if ch.is(dead) {
		return
	}
	o := ch.out
	wasBytes := len(o.payload.Pieces) > 0
	o.unload()
	o.sent += int64(n)
	switch {
	case wasBytes:
		before := o.bytes.Footprint()
		o.bytes.Discard(n)
		ch.sentTotal += int64(n)
		ch.addBacklog(o.bytes.Footprint() - before)
	case ch.kind == sock.Datagram:
		ch.datagramsSent(n, err)
	default:
		ch.sentTotal += int64(n)
		ch.transferred(n)
	}
	ch.weigh()
	ch.tidyOutbox()
}

// settlePromises settles those whose output has all gone. The ones that their listeners add wait.
func (ch *Channel) settlePromises(err error) {
	o, l := ch.out, ch.loop()
	for n := o.promises.Len(); n > 0 && o.promises.At(0).at <= o.sent; n-- {
		o.promises.Pop().promise.settleOn(l, struct{}{}, err)
	}
}

// tidyOutbox gives up an empty outbox, or has the channel come back for what is in it.
func (ch *Channel) tidyOutbox() {
	o := ch.out
	ch.settlePromises(nil)
	empty := o.sent == o.written && o.promises.Len() == 0
	if !empty || ch.is(outputEnding) {
		ch.set(0)
	}
	if empty {
		ch.retireOutbox()
	}
}

func (ch *Channel) retireOutbox() {
	if l := ch.loop(); len(l.outboxes) < spareOutboxes && l.index != transient {
		l.outboxes = append(l.outboxes, ch.out)
	}
	ch.out = nil
}

// dropOutput lets go of what was never sent, once the kernel can no longer touch it.
func (ch *Channel) dropOutput() {
	o := ch.out
	if o == nil {
		return
	}
	o.unload()
	ch.addBacklog(-o.bytes.Footprint())
	o.bytes.Reset()
	for o.transfers.Len() > 0 {
		ch.dropTransfer()
	}
	ch.dropDatagrams(o.datagrams.Len())
	o.sent = o.written
	ch.settlePromises(ch.closedError())
	ch.retireOutbox()
}

// addBacklog is safe from any goroutine. On the loop, weigh follows it.
func (ch *Channel) addBacklog(n int) (backlog int) {
	ch.loop().meter.queued.Add(int64(n))
	return int(ch.backlog.Add(int64(n)))
}

// weigh compares the backlog with the limits.
func (ch *Channel) weigh() {
	limits := &ch.settings.limits
	backlog := int(ch.backlog.Load())
	weight := int64(backlog)
	if x := ch.extra; x != nil {
		weight += x.fileWeight
		x.allowance = min(x.allowance, backlog)
	}
	if ch.has(statusAwaited) && backlog <= ch.writersLimit()/2 {
		ch.loop().handedOff = true
		ch.wakeWriters()
	}
	if ch.is(overBudget) && ch.holding() == 0 {
		ch.leaveBudgetPause()
	}
	if !ch.is(unwritable) && (weight > int64(limits.HighWater) || ch.has(statusUnwritable)) {
		ch.status.Or(statusUnwritable)
		ch.set(unwritable | pendingWritability)
		ch.updateBacklogPause()
	}
	if ch.is(unwritable) && weight <= int64(limits.LowWater) {
		ch.status.And(^uint32(statusUnwritable))
		ch.flags &^= unwritable
		ch.set(pendingWritability)
		ch.updateBacklogPause()
	}
}

// tellWritability reports a crossing of the high mark even if it is over, since a producer that
// saw it is waiting to hear of its end.
func (ch *Channel) tellWritability() {
	if !ch.is(toldUnwritable) {
		ch.flags |= toldUnwritable
		ch.fireEvent(Writability{false})
	}
	if !ch.is(unwritable) {
		ch.flags &^= toldUnwritable | pendingWritability
		ch.fireEvent(Writability{true})
	}
}
