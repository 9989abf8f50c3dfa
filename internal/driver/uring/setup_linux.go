package uring

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/eventfd"
	"github.com/whorl-engine/whorl/ring"
)

const (
	defaultEntries = 256
	// defaultBuffers allows receives in batches of 32. Larger ones measure no faster, and make a
	// turn longer and the buffers colder.
	defaultBuffers = 64
	fewestEntries  = 8
	// completionsPerEntry leaves room for a burst of multishot results.
	completionsPerEntry = 8
	bufferGroup         = 0
)

// Config sizes a driver. The zero value is the tuned one; tests use the rest.
type Config struct {
	Entries int // of the submission queue, a power of two
	Buffers int // for receives, a power of two
	Disable ring.Feature
	// WatchHangups treats the kernel as one whose receives can miss a reset.
	WatchHangups bool
	// Overflows, unless nil, counts the polls that found the completion queue full.
	Overflows *atomic.Int64
}

// New returns an io_uring driver for the calling thread, which must be locked.
func New(config Config) (driver.Driver, error) {
	// Some kernels charge rings to the user's RLIMIT_MEMLOCK, and give the memory of closed ones back
	// in the background. Those of the process that this one replaces may still be in the way.
	const teardown, pause = 250 * time.Millisecond, 10 * time.Millisecond
	for deadline := time.Now().Add(teardown); ; time.Sleep(pause) {
		if d, err := newLargest(config); !errors.Is(err, unix.ENOMEM) || time.Now().After(deadline) {
			return d, err
		}
	}
}

// newLargest settles for a smaller ring where memory is short, since that still beats none.
func newLargest(config Config) (driver.Driver, error) {
	entries := cmp.Or(config.Entries, defaultEntries)
	for {
		d := &ringDriver{overflows: cmp.Or(config.Overflows, new(atomic.Int64))}
		err := d.open(entries, cmp.Or(config.Buffers, defaultBuffers), config.Disable)
		if err == nil {
			d.watchHangups = config.WatchHangups || !receiveSeesHangups()
			return d, nil
		}
		d.Shutdown()
		if entries /= 4; !errors.Is(err, unix.ENOMEM) || entries < fewestEntries {
			return nil, err
		}
	}
}

func (d *ringDriver) open(entries, buffers int, disable ring.Feature) (err error) {
	d.ring, err = ring.New(ring.Config{Entries: entries, CompletionEntries: entries * completionsPerEntry, Disable: disable})
	if err != nil {
		return err
	}
	if d.provided, err = d.ring.NewBufferRing(bufferGroup, buffers); err != nil {
		return err
	}
	d.buffers = make([]*bufpool.Held, buffers)
	for id := range d.buffers {
		d.provide(id)
	}
	d.lent, d.batch = noBuffer, max(buffers/2, 1)
	if d.waker, err = eventfd.New(); err != nil {
		return err
	}
	// The first enter shows whether a sandbox that allowed the set-up allows the rest.
	d.watchWaker()
	if err = d.ring.Collect(1); err != nil {
		return err
	}
	if early := d.ring.Completions(); len(early) > 0 {
		return fmt.Errorf("io_uring cannot poll: %w", early[0].Err())
	}
	return nil
}

func (d *ringDriver) Shutdown() {
	d.Core.Shutdown()
	if d.ring != nil {
		_ = d.ring.Close()
	}
	if d.waker != nil {
		_ = d.waker.Close()
	}
	for _, b := range d.buffers {
		b.Release()
	}
	d.buffers = nil
}
