//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	linkMTU   = 1280
	linkDelay = 5 * time.Millisecond // each way
	linkQueue = 1024                 // packets under way, past which they are lost
	// One packet in so many is lost, and one in so many is overtaken.
	linkLoss, linkReorder = 100, 200

	device       = "soak0"
	ownNamespace = "/proc/thread-self/ns/net"
)

// An endpoint is a host: this one, or one end of a link.
type endpoint struct {
	host           string
	namespace, tun *os.File // nil for this host
}

var loopback = endpoint{host: "127.0.0.1"}

// within calls f in e's network namespace, where the sockets and processes that it makes then stay.
func within[T any](e endpoint, f func() (T, error)) (T, error) {
	if e.namespace == nil {
		return f()
	}
	return away(func() error { return unix.Setns(int(e.namespace.Fd()), unix.CLONE_NEWNET) }, f)
}

// away calls f on a thread that leave has moved to another namespace, and brings the thread back.
func away[T any](leave func() error, f func() (T, error)) (none T, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(ownNamespace)
	if err != nil {
		return none, err
	}
	defer home.Close()
	if err := leave(); err != nil {
		return none, err
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // any goroutine could get this thread next
		}
	}()
	return f()
}

// A link joins two new network namespaces by tun devices, and loses, delays and reorders what it
// carries between them. That needs no netem, which small kernels lack. The namespaces have no names,
// so they end with the process.
type link struct {
	ends                     [2]endpoint
	packets, lost, reordered atomic.Int64
}

func newLink(seed uint64) (*link, error) {
	l := &link{ends: [2]endpoint{{host: "192.0.2.1"}, {host: "192.0.2.2"}}}
	for i := range l.ends {
		unshare := func() error { return unix.Unshare(unix.CLONE_NEWNET) }
		if _, err := away(unshare, func() (struct{}, error) { return struct{}{}, l.ends[i].open() }); err != nil {
			l.close()
			return nil, err
		}
	}
	for i, end := range l.ends {
		go l.carry(end.tun, l.ends[1-i].tun, rand.New(rand.NewPCG(seed, uint64(i))))
	}
	return l, nil
}

// open makes the calling thread's namespace e's own, and gives it a device.
func (e *endpoint) open() (err error) {
	if e.namespace, err = os.Open(ownNamespace); err != nil {
		return err
	}
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("/dev/net/tun: %w", err)
	}
	err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request) // it cannot be polled before this
	if e.tun = os.NewFile(uintptr(fd), device); err != nil {
		return fmt.Errorf("making a tun device: %w", err)
	}
	return errors.Join(
		execute("ip", "address", "add", e.host+"/30", "dev", device),
		execute("ip", "link", "set", device, "mtu", strconv.Itoa(linkMTU), "up"))
}

func (l *link) close() {
	for _, end := range l.ends {
		end.tun.Close()
		end.namespace.Close()
	}
}

// carry serves one direction until the link is closed.
func (l *link) carry(from, to *os.File, random *rand.Rand) {
	type packet struct {
		data []byte
		due  time.Time
	}
	queue := make(chan packet, linkQueue)
	defer close(queue)
	go func() {
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // a failure is one more loss
		}
	}()
	for buffer := make([]byte, linkMTU); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.packets.Add(1)
		switch data := bytes.Clone(buffer[:n]); {
		case random.IntN(linkLoss) == 0 || len(queue) == cap(queue):
			l.lost.Add(1)
		case random.IntN(linkReorder) == 0:
			l.reordered.Add(1)
			time.AfterFunc(2*linkDelay, func() { _, _ = to.Write(data) })
		default:
			queue <- packet{data, time.Now().Add(linkDelay)}
		}
	}
}

func (l *link) String() string {
	return fmt.Sprintf("link: MTU %d, %v each way; of %d packets, %d lost and %d held back",
		linkMTU, linkDelay, l.packets.Load(), l.lost.Load(), l.reordered.Load())
}
