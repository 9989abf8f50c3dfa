package engine

import (
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/osfile"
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
func (ch *Channel) count(t *transfer, sign int) {
	weight := sign * int(max(t.left, smallestTransfer))
	if t.pipe != nil {
		ch.addBacklog(weight)
	} else {
		ch.extras().fileWeight += weight
	}
}

func (ch *Channel) queueTransfer(t transfer) error {
	o, err := ch.outbox()
	if err != nil {
		return err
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
	p.File, p.Offset = t.region.file.fd, t.region.Offset+t.region.Length-t.left
	if t.warm == 0 && !t.warming {
		if osfile.Cached(p.File, p.Offset, p.Length) {
			t.warm = int64(p.Length)
		} else {
			ch.warmUp(t, p.Offset)
		}
	}
	p.Length = int(min(int64(p.Length), t.warm))
	return t.warm > 0
}

// warmUp waits for the disk on a goroutine, since sendfile would wait on the loop.
func (ch *Channel) warmUp(t *transfer, offset int64) {
	const window = 4 * sendLimit
	length, held := min(t.left, window), t.region.hold()
	t.warming = true
	go func() {
		osfile.Warm(held.file.fd, offset, int(length))
		held.release()
		ch.loop().post(taskFunc(func() {
			if !ch.is(dead) {
				t := ch.out.transfers.At(0)
				t.warm, t.warming = length, false
				ch.set(0)
			}
		}))
	}()
}

func (ch *Channel) transferred(n int) {
	t := ch.out.transfers.At(0)
	region := t.region
	if n == 0 {
		ch.fail(region.shrunk())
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
