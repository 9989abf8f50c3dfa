package engine

import "errors"

var errPromiseUsed = errors.New("whorl: the promise has a result already; Reset it before using it again")

// A Promise is a future for output that its caller owns and can reuse, so that following each write
// allocates nothing. It succeeds once the kernel has everything that was written up to it, which is
// not to say that the peer has. It follows one write or flush at a time. The zero value is ready.
type Promise struct{ Future[struct{}] }

// Reset makes a promise that has its result ready for another use, without its listeners. It may be
// called from the last of them. It panics if the result, or a listener's call, is still to come.
func (p *Promise) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.home != nil && (!p.settled || len(p.listeners) > 0) {
		panic("whorl: Reset of a promise that is in use")
	}
	p.home, p.done, p.settled, p.err, p.listeners = nil, nil, false, nil, p.listeners[:0]
}

// bind gives a promise, which may be nil, to a loop.
func (p *Promise) bind(l *Loop) error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settled {
		return errPromiseUsed
	}
	p.home = l
	return nil
}

// failWith fails a promise, which may be nil, unless err is nil. It returns err.
func (p *Promise) failWith(err error) error {
	if p != nil && err != nil {
		p.settle(struct{}{}, err)
	}
	return err
}
