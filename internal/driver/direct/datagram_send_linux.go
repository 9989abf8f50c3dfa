package direct

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

const (
	// The most that every kernel with UDP_SEGMENT takes in one message, over IPv4 or IPv6.
	segmentsPerMessage = 64
	bytesPerMessage    = 65507

	datagramsPerCall = 4 * segmentsPerMessage
	// refusalMemory is for how many sends a route's refusal of segments is heeded.
	refusalMemory = 1024
)

// An outBatch is the argument of one sendmmsg. Each message is a run of datagrams, with a vector for each.
type outBatch struct {
	headers   [messagesPerCall]header
	envelopes [messagesPerCall]envelope
	vectors   [datagramsPerCall]unix.Iovec
}

// sendDatagrams goes on until all of p has gone, the socket is full, or a datagram fails.
func (c *Core) sendDatagrams(id driver.ID, conn *Conn, p *driver.Payload) {
	s := c.udp.sockets[id]
	s.refusedFor = max(s.refusedFor-1, 0)
	var sent int
	var err error
	for sent < len(p.Datagrams) && err == nil {
		var n int
		rest := p.Datagrams[sent:]
		n, err = c.sendBatch(id, conn, s, rest)
		if err != nil && !errors.Is(err, unix.EAGAIN) && s.run(rest) > 1 {
			// A route refuses segments that exceed its MTU, or that it cannot checksum. If the first
			// can leave alone, that was the cause.
			if n, err = c.sendBatch(id, conn, s, rest[:1]); err == nil {
				s.refusedSize, s.refusedFor = len(rest[0].Data), refusalMemory
			}
		}
		sent += n
	}
	conn.Payload, conn.Flags = nil, conn.Flags&^Blocked
	switch errno, fromKernel := err.(unix.Errno); { //nolint:errorlint // moveMessages returns it bare
	case errno == unix.EAGAIN && sent == 0:
		conn.Payload, conn.Flags = p, conn.Flags&^writable|Blocked
		return
	case errno == unix.EAGAIN:
		err = nil
	case fromKernel:
		err = os.NewSyscallError("sendmmsg", err)
	}
	c.Emit(driver.Event{ID: id, Kind: driver.Sent, N: sent, Err: err})
}

// sendBatch returns how many datagrams have gone, or else why the first message could not. The kernel
// keeps quiet about the failure of a later one, which the next call then meets first.
func (c *Core) sendBatch(id driver.ID, conn *Conn, s *udpSocket, all []driver.Datagram) (sent int, err error) {
	b := c.udp.out
	messages, loaded, err := b.load(s, all[:min(len(all), datagramsPerCall)])
	if messages == 0 {
		return 0, err
	}
	var gone int
	err, earlier := sock.Insist(func() (err error) {
		gone, err = moveMessages(unix.SYS_SENDMMSG, conn.FD, b.headers[:messages])
		return err
	})
	if earlier != nil {
		c.trouble(id, "sendmmsg", earlier)
	}
	for i := range gone {
		sent += int(b.headers[i].Iovlen)
	}
	clear(b.vectors[:loaded])
	return sent, err
}

// load fills in messages until it runs out, or meets an address that the socket cannot send to.
func (b *outBatch) load(s *udpSocket, all []driver.Datagram) (messages, loaded int, err error) {
	for ; messages < messagesPerCall && loaded < len(all); messages++ {
		first, e, h := &all[loaded], &b.envelopes[messages], &b.headers[messages]
		h.Msghdr = unix.Msghdr{Iov: &b.vectors[loaded], Control: &e.control[0]}
		if first.Peer.IsValid() {
			size, err := e.name.Set(first.Peer, s.IPv6)
			if err != nil {
				return messages, loaded, err
			}
			h.Name, h.Namelen = &e.name[0], uint32(size)
		}
		run, control := s.run(all[loaded:]), s.AppendControl(e.control[:0], &first.Packet)
		if run > 1 {
			control = sock.AppendSegment(control, len(first.Data))
		}
		h.SetControllen(len(control))
		h.SetIovlen(run)
		for range run {
			v, data := &b.vectors[loaded], all[loaded].Data
			v.Base = unsafe.SliceData(data) // unsafe: a datagram may be empty
			v.SetLen(len(data))
			loaded++
		}
	}
	return messages, loaded, nil
}

// run returns how many datagrams from the first can be one message, which the kernel cuts up as late
// as it can. They go the same way and are of one size, except that the last may be shorter.
func (s *udpSocket) run(all []driver.Datagram) int {
	first := &all[0]
	size := len(first.Data)
	if !s.canSegment || s.refusedFor > 0 && size >= s.refusedSize {
		return 1
	}
	n := 1
	for total := size; n < min(len(all), segmentsPerMessage) && len(all[n-1].Data) == size; n++ {
		next := len(all[n].Data)
		if total += next; next == 0 || next > size || total > bytesPerMessage || !first.SameWay(&all[n].Packet) {
			break
		}
	}
	return n
}
