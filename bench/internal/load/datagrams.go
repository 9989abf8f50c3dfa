package load

import (
	"bytes"
	"fmt"
	"slices"
	"time"
	"unsafe" // x/sys has no wrapper for sendmmsg or recvmmsg.

	"golang.org/x/sys/unix"
)

// datagrams is a connected UDP socket. Replies may come in any order, but none may be lost.
type datagrams struct {
	*epollTransport
	fd       int
	inFlight []request
}

type request struct {
	payload []byte
	since   time.Duration
}

func (d *datagrams) send(n int, since time.Duration) error {
	for i := range n {
		payload := d.payload()
		d.headers[i].set(payload)
		d.inFlight = append(d.inFlight, request{payload, since})
	}
	for sent := 0; sent < n; {
		k, errno := transfer(unix.SYS_SENDMMSG, d.fd, d.headers[sent:n])
		if errno != 0 {
			return fmt.Errorf("%w: sendmmsg: %w", ErrMissingBytes, errno)
		}
		sent += k
	}
	return nil
}

func (d *datagrams) handle(uint32) (int, error) {
	room := d.spec.Size + 1
	for i := range d.headers {
		d.headers[i].set(d.scratch[i*room:][:room])
	}
	n, errno := transfer(unix.SYS_RECVMMSG, d.fd, d.headers)
	if errno == unix.EAGAIN {
		return 0, nil
	} else if errno != 0 {
		return 0, fmt.Errorf("%w: recvmmsg: %w", ErrMissingBytes, errno)
	}
	for i := range n {
		got := d.scratch[i*room:][:d.headers[i].length]
		at := slices.IndexFunc(d.inFlight, func(r request) bool { return bytes.Equal(r.payload, got) })
		if at < 0 {
			return 0, fmt.Errorf("%w: a datagram matches none that is in flight", ErrWrongBytes)
		}
		if err := d.record(d.inFlight[at].since); err != nil {
			return 0, err
		}
		d.inFlight = slices.Delete(d.inFlight, at, at+1)
	}
	return n, nil
}

// mmsghdr is the kernel's struct mmsghdr.
type mmsghdr struct {
	header unix.Msghdr
	length uint32
}

// newHeaders returns an argument for sendmmsg or recvmmsg, with one vector for each datagram.
func newHeaders(n int) []mmsghdr {
	headers := make([]mmsghdr, n)
	for i := range headers {
		headers[i].header = unix.Msghdr{Iov: new(unix.Iovec), Iovlen: 1}
	}
	return headers
}

func (m *mmsghdr) set(data []byte) {
	m.header.Iov.Base = &data[0]
	m.header.Iov.SetLen(len(data))
}

func transfer(trap uintptr, fd int, headers []mmsghdr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), 0, 0, 0)
	return int(n), errno
}
