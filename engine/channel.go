package engine

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/fifo"
	"github.com/whorl-engine/whorl/internal/sock"
)

// A Channel is a connection, a datagram socket or a listening socket. Its methods are safe from any
// goroutine: they queue their work for the channel's loop, which does it in order. A Channel is
// never reused, so one that has closed stays closed.
type Channel struct {
	// The loop's own. There is a Channel for each idle connection, so what few need is in extra.
	flags     flags
	admitted  uint32 // the callback whose writes have passed the check on the backlog
	hooks     hooks  // of any handler that the pipeline has had
	outbound  uint16 // how many outbound callbacks are running
	pauses    pauseReason
	mode      driver.Mode // what the driver was last asked for
	kind      sock.Kind
	id        driver.ID
	pipeline  Pipeline
	out       *outbox // nil unless output is queued
	extra     *extras
	lastInput time.Duration
	sentTotal int64

	port     *port
	settings *settings
	address  sock.Address
	account  bufpool.Account
	backlog  atomic.Int64 // of output, from its submission until the kernel has it
	status   atomic.Uint32
	mail     mailbox
	shared   atomic.Pointer[shared]
	cause    error // final once the status says closed
}

// flags are the states of a channel, and the work that it has for its next settle.
type flags uint32

const (
	connecting    flags = 1 << iota
	opened              // the pipeline is built
	inputEnded          // the driver has reported EOF
	draining            // Draining has been sent
	closeWhenDone       // close once no token is out
	failWhenDone        // or send what is owed, and then reset
	closeAsked          // an EndHandler may be holding it back
	outputEnding        // no more writes are taken
	outputEnded         // the FIN is on its way
	closing             // input is discarded too
	noLinger
	dead // the driver has been told to close
	gone // and has done so

	pausesOnBacklog
	backlogPauseSuspended
	overBudget // the socket is not read, but what has been is still delivered, since that frees it
	splices
	unwritable
	toldUnwritable
	countedAsPaused
	lazyFlush // the flush under way is only to place a promise

	listed // in the loop's unsettled list
	pendingEOF
	pendingReadDone
	pendingResume
	pendingWritability
	pendingFlush
)

// The bits of Channel.status, which is what other goroutines need to know.
const (
	statusRefusing   = 1 << iota // writes fail
	statusStopped                // the channel is closing, and work for it is pointless
	statusClosed                 // the handlers have been told
	statusUnwritable             // from passing the high mark until the loop sees the low one
	statusAwaited                // goroutines wait for room
)

// settings are what the channels of one listener, or one dialled channel, start from.
type settings struct {
	init           Init
	limits         Limits
	pauseOnBacklog bool
	listener       *Listener
}

// extras is the state that a channel gets only when it needs some of it.
type extras struct {
	parked        fifo.Queue[Held] // input that came during a pause
	handlerPauses int
	tokens        int
	timers        *Timer
	allowance     int   // how much of the backlog goroutines have put there
	fileWeight    int64 // what queued files add to the backlog for the write marks
	closer        closer
	backoff       time.Duration // after a failed accept
}

// shared is the same for state that other goroutines use.
type shared struct {
	closed  Future[struct{}]
	dropped atomic.Int64
	surplus atomic.Int64

	mu     sync.Mutex
	attrs  map[any]any
	ctx    context.Context
	cancel context.CancelCauseFunc
	room   chan struct{} // closed to wake the first of the goroutines that wait to write
	line   chan struct{} // has a value while there is a first, and the others wait to send one
	dial   *dial         // while connecting
}

func (ch *Channel) loop() *Loop            { return ch.port.loop }
func (ch *Channel) is(f flags) bool        { return ch.flags&f != 0 }
func (ch *Channel) has(status uint32) bool { return ch.status.Load()&status != 0 }

// set sets flags, and has the channel settled at the end of the turn.
func (ch *Channel) set(f flags) {
	if !ch.is(listed) {
		l := ch.loop()
		l.unsettled = append(l.unsettled, ch)
	}
	ch.flags |= f | listed
}

// take clears a flag, and reports whether it was set.
func (ch *Channel) take(f flags) bool {
	was := ch.is(f)
	ch.flags &^= f
	return was
}

func (ch *Channel) extras() *extras {
	if ch.extra == nil {
		ch.extra = new(extras)
	}
	return ch.extra
}

func (ch *Channel) sharedState() *shared {
	if s := ch.shared.Load(); s != nil {
		return s
	}
	s := new(shared)
	s.closed.home = ch.loop()
	ch.shared.CompareAndSwap(nil, s)
	return ch.shared.Load()
}

// Loop returns the loop that the channel is on for life.
func (ch *Channel) Loop() *Loop { return ch.loop() }

// Pipeline returns the channel's pipeline, which may be used on its loop only.
func (ch *Channel) Pipeline() *Pipeline { return &ch.pipeline }

// LocalAddr returns the address of this end. It is shared, so do not change it.
func (ch *Channel) LocalAddr() net.Addr { return ch.address.Names.Local }

// RemoteAddr returns the address of the other end, or nil if there is none. Do not change it.
func (ch *Channel) RemoteAddr() net.Addr { return ch.address.Remote() }

// String describes the channel by its addresses.
func (ch *Channel) String() string {
	if remote := ch.RemoteAddr(); remote != nil {
		return fmt.Sprintf("%v<->%v", ch.LocalAddr(), remote)
	}
	return fmt.Sprint(ch.LocalAddr())
}

// Closed returns a future that is settled when the socket is closed and the handlers have been
// told. Its error is the cause, and nil after a clean close.
func (ch *Channel) Closed() *Future[struct{}] {
	closed := &ch.sharedState().closed
	if ch.has(statusClosed) {
		closed.settle(struct{}{}, ch.cause)
	}
	return closed
}

// Context returns a context for work on the channel's behalf. It is cancelled when the channel
// starts to close or fails, but not by the end of its input.
func (ch *Channel) Context() context.Context {
	s := ch.sharedState()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancelCause(context.Background())
	}
	if ch.has(statusStopped) {
		s.cancel(ch.closedErrorOffLoop())
	}
	return s.ctx
}

// Dropped returns how many datagrams, or connections of a listening socket, were lost to a failure.
func (ch *Channel) Dropped() int { return int(ch.sharedState().dropped.Load()) }

// An arrival is a socket on its way to a loop. It is a member of the group already.
type arrival struct {
	socket  sock.Socket
	dial    *dial // if somebody waits for it
	channel *Channel
}

func (l *Loop) newChannel(s *sock.Socket, from *settings) *Channel {
	ch := &Channel{port: l.portOf(s), settings: from, address: s.Address, kind: s.Kind}
	ch.pipeline.ch = ch
	ch.account.Open(l.meter.held)
	if from.pauseOnBacklog && s.Kind == sock.Stream {
		ch.flags = pausesOnBacklog
	}
	return ch
}

// deliver has the channel's loop open it.
func (a *arrival) deliver() {
	if l := a.channel.loop(); !l.post(a) {
		a.run(l)
	}
}

func (a *arrival) run(*Loop) { a.channel.attach(&a.socket, a.dial) }

// attach gives the socket to the driver. It runs on the loop, unless that has stopped.
func (ch *Channel) attach(s *sock.Socket, d *dial) {
	if d != nil {
		ch.sharedState().dial = d
	}
	var err error
	if ch.loop().group.stopping.Load() {
		err = ErrShutdown
		s.Close()
	} else if ch.id, err = ch.port.attach(s); err != nil && d == nil {
		ch.report(err)
	}
	if err != nil {
		ch.flags, ch.cause = dead|gone, err
		ch.stopWork()
		ch.finish()
		return
	}
	ch.port.add(ch)
	if !s.Connecting {
		ch.connected()
		return
	}
	ch.flags |= connecting
	d.waitFor(ch)
}

func (ch *Channel) connected() {
	d := ch.takeDial()
	if ch.flags &^= connecting; d != nil && (ch.is(dead) || !d.result.commit()) {
		ch.abort(context.Canceled)
		d.end(nil, ch.cause)
		return
	}
	guarded(func() error {
		if ch.settings.init != nil {
			ch.settings.init(&ch.pipeline)
		}
		return nil
	}, func(err error) {
		if err != nil {
			_ = ch.pipeline.refuse(err)
		}
		ch.set(opened)
		ch.pipeline.broadcast(hookOpen, func(c *Context) { c.once(hookOpen) })
		if d != nil {
			d.end(ch, ch.cause)
		}
		if ch.loop().group.draining.Load() {
			ch.drain()
		}
	})
}

func (ch *Channel) takeDial() (d *dial) {
	if s := ch.shared.Load(); s != nil {
		d, s.dial = s.dial, nil
	}
	return d
}

// settle does all that the turn has left for the channel: first what calls handlers, since they
// may write, and then what the driver is to do.
func (ch *Channel) settle() { insist(ch.catchUp) }

func (ch *Channel) catchUp() {
	const forHandlers = pendingReadDone | pendingResume | pendingWritability | pendingFlush
	if ch.is(forHandlers | pendingEOF | closeWhenDone | failWhenDone) {
		ch.tellHandlers()
	}
	if ch.flags &^= listed; ch.is(dead) {
		return
	}
	ch.send()
	ch.updateMode()
	if ch.is(outputEnding) {
		ch.continueEnding()
	}
	if ch.is(forHandlers) {
		ch.set(0)
	}
}

func (ch *Channel) tellHandlers() {
	l := ch.loop()
	if ch.take(pendingWritability) {
		l.callback++
		ch.tellWritability()
	}
	if ch.take(pendingResume) {
		ch.resumeInput()
	}
	if ch.take(pendingReadDone) && !ch.is(dead) {
		l.callback++
		ch.pipeline.broadcast(hookReadDone, func(c *Context) { c.invoke(hookReadDone, nil) })
	}
	// A closing channel has discarded input, so an EOF would pass a cut-off stream for a whole one.
	if ch.inputFlows() && ch.take(pendingEOF) && !ch.is(closing) {
		l.callback++
		ch.fireEvent(InputClosed{})
	}
	if ch.is(closeWhenDone|failWhenDone) && (ch.extra == nil || ch.extra.tokens == 0) {
		ch.flags &^= closeWhenDone
		if ch.takeMail(); ch.take(failWhenDone) {
			ch.endAfterFlush()
		} else if !ch.isFailing() {
			_ = ch.endFrom(ch.pipeline.last, Close)
		}
	}
	if ch.take(pendingFlush) {
		_ = ch.flushLazily(ch.pipeline.last, nil)
	}
}
