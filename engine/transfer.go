package engine

import (
	"io"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// smallestTransfer is the least that a transfer weighs, so that the write marks bound the
// descriptors that a channel has queued.
const smallestTransfer = 16 << 10

// A transfer is queued output that the kernel moves by itself, from a file or a pipe.
type transfer struct {
	at   int64 // its place in the outbox
	left int64

	pipe *driver.Pipe

	region  *FileRegion // held
	warm    int64       // how many of the next bytes are known to be in the page cache
	warming bool
}

func (ch *Channel) canTransfer() bool {
	_, ok := ch.port.driver.(driver.Transferrer)
	return ok && ch.kind == sock.Stream
}

// count adds a transfer's weight to the channel's, or takes it off. A pipe is memory; a file is not.
func (ch *Channel) count(t *transfer, sign int64) {
	weight := sign * max(t.left, smallestTransfer)
	if t.pipe != nil {
		ch.addBacklog(int(weight))
	} else {
		ch.extras().fileWeight += weight
	}
}

// queueTransfer takes t's pipe over, or a reference to its file, unless it fails.
func (ch *Channel) queueTransfer(t transfer) error {
	o, err := ch.outbox()
	if err != nil {
		return err
	}
	if t.region != nil {
		t.region.file.Retain()
	}
	t.at = o.written
	o.written += t.left
	o.transfers.Push(t)
	ch.count(&t, 1)
	ch.weigh()
	return nil
}

// loadTransfer reports false if the file has to be read into the cache first.
func (ch *Channel) loadTransfer() bool {
	t, p := ch.out.transfers.At(0), &ch.out.payload
	p.Pipe, p.Length = t.pipe, int(min(t.left, sendLimit))
	if t.pipe != nil {
		return true
	}
	p.File, p.Offset = t.region.file.FD, t.region.Offset+t.region.Length-t.left
	if t.warm == 0 && !t.warming {
		if t.region.file.Cached(p.Offset, int64(p.Length)) {
			t.warm = int64(p.Length)
		} else {
			ch.warmUp(t, p.Offset)
		}
	}
	p.Length = int(min(int64(p.Length), t.warm))
	return t.warm > 0
}

// warmUp has the next of a file read into the cache, since sendfile would wait for it on the loop.
func (ch *Channel) warmUp(t *transfer, offset int64) {
	const window = 4 * sendLimit
	length, file := min(t.left, window), t.region.file
	t.warming = true
	ch.readOffLoop(t.region, func() error { return file.Warm(offset, length) }, func(ok bool) {
		if ok {
			t := ch.out.transfers.At(0) // the queue may have moved it
			t.warm, t.warming = length, false
			ch.set(0)
		}
	})
}

// readOffLoop calls read on a goroutine, keeping r's file open for it, and then calls done once. If
// ok, that is on the loop, and the channel is alive. An error from read fails the channel.
func (ch *Channel) readOffLoop(r *FileRegion, read func() error, done func(ok bool)) {
	l := ch.loop()
	r.file.Retain()
	l.handedOff = true
	l.group.spawn(func() {
		err := read()
		r.release()
		posted := l.post(taskFunc(func() {
			if err != nil && !ch.is(dead) {
				ch.fail(r.readError(err))
			}
			done(!ch.is(dead))
		}))
		if !posted {
			done(false)
		}
	})
}

func (ch *Channel) transferred(n int) {
	t := ch.out.transfers.At(0)
	region := t.region
	if n == 0 {
		ch.fail(region.readError(io.EOF))
		return
	}
	ch.count(t, -1)
	t.left, t.warm = t.left-int64(n), t.warm-int64(n)
	ch.count(t, 1)
	left := t.left
	if left == 0 {
		ch.dropTransfer()
	}
	if region != nil {
		region.progress(ch.loop(), region.Length-left)
	}
}

func (ch *Channel) dropTransfer() {
	t := ch.out.transfers.Pop()
	if ch.count(&t, -1); t.pipe != nil {
		t.pipe.Release()
	} else {
		t.region.release()
	}
}
