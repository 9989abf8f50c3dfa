package ring_test

import (
	"errors"
	"fmt"
	"log"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/ring"
)

// One receive request reads a whole stream, into buffers that the kernel picks.
func Example() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r, err := ring.New(ring.Config{})
	if err != nil {
		log.Fatal(err) // it says why: a container's seccomp filter, an old kernel
	}
	defer r.Close()

	const group = 0
	var memory [4][8]byte
	buffers, err := r.NewBufferRing(group, len(memory))
	if err != nil {
		log.Fatal(err)
	}
	for id := range memory {
		buffers.Add(memory[id][:], uint16(id))
	}
	buffers.Publish()

	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer unix.Close(fds[0])
	_, err = unix.Write(fds[1], []byte("hello, io_uring"))
	if err := errors.Join(err, unix.Close(fds[1])); err != nil {
		log.Fatal(err)
	}

	r.Next(0).RecvMultishot(fds[0], group)
	for armed := true; armed; {
		if err := r.Wait(-1); err != nil {
			log.Fatal(err)
		}
		batch := r.Completions()
		for _, c := range batch {
			if err := c.Err(); err != nil {
				log.Fatal(err)
			}
			if id, ok := c.BufferID(); ok {
				fmt.Printf("%s", memory[id][:c.Res])
				buffers.Add(memory[id][:], id)
			}
			armed = c.More()
		}
		buffers.Publish()
		r.Advance(len(batch))
	}
	// Output: hello, io_uring
}
