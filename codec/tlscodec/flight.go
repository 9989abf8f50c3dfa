package tlscodec

import (
	"bytes"
	"context"
	"crypto/tls"
	"iter"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/engine"
)

// A flight runs the handshake of crypto/tls, which cannot survive a read that would block, as a
// coroutine. The loop never resumes it: that would tie it to the loop's thread.
type flight struct {
	conn      *tls.Conn
	ctx       context.Context // what the configuration's callbacks get
	cancelCtx context.CancelFunc

	mu         sync.Mutex // held by whoever resumes the coroutine
	resume     func() (struct{}, bool)
	unwind     func()
	awaitInput func(struct{}) bool
	out        bytes.Buffer
	err        error
}

func newFlight(conn *tls.Conn) *flight {
	f := &flight{conn: conn}
	f.ctx, f.cancelCtx = context.WithCancel(context.Background())
	return f
}

// step runs the handshake until it has finished or needs more input.
func (f *flight) step() (finished bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	leave, err := enterProcessor(f.ctx)
	if err != nil {
		return false, err
	}
	defer leave()
	if f.resume == nil {
		f.resume, f.unwind = iter.Pull(f.run)
	}
	_, waiting := f.resume()
	return !waiting, f.err
}

func (f *flight) run(yield func(struct{}) bool) {
	defer func() {
		// Here, because the stack is lost once a panic has left the coroutine.
		if value := recover(); value != nil {
			f.err = &engine.PanicError{Value: value, Stack: string(debug.Stack())}
		}
	}()
	f.awaitInput = yield
	f.err = f.conn.HandshakeContext(f.ctx)
}

// cancel ends the handshake, wherever it has got to. It does not wait.
func (f *flight) cancel() {
	f.cancelCtx()
	go func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.unwind != nil {
			f.unwind()
		}
	}()
}

// processors has a place for each step that may compute at once. More would finish no sooner, and
// would stand in line with the loops for the scheduler.
var processors = sync.OnceValue(func() chan struct{} { return make(chan struct{}, runtime.GOMAXPROCS(0)) })

// lease is longer than a step computes. One that takes longer is waiting in a callback, and loses
// its place so as not to keep others out.
const lease = 10 * time.Millisecond

func enterProcessor(ctx context.Context) (leave func(), err error) {
	select {
	case processors() <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	vacate := func() { <-processors() }
	if err := ctx.Err(); err != nil {
		vacate()
		return nil, err
	}
	expiry := time.AfterFunc(lease, vacate)
	return func() {
		if expiry.Stop() {
			vacate()
		}
	}, nil
}
