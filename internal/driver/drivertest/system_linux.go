package drivertest

import (
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

// systemScenarios are those that need Linux and its sockets.
func (s Subject) systemScenarios(t Transport) []scenario {
	if !t.inKernel() {
		return nil
	}
	all := []scenario{
		echoForPackageNet, churn, dataAndEOFInOneWakeUp, sendsThatTakeTheReset, acceptAtTheDescriptorLimit, failedAttachCloses,
		sendFile, sendFileToAResetPeer, resetInTheMiddleOfSendFile, unreadableFileFails, relayThroughPipes, pipeWithBytesIsNotReused,
		sendAndCloseBeforeTheFirstPoll, closeWhileADuplicateIsOpen,
	}
	if t.Network == "unix" {
		return append(all, passedDescriptorsStallNothing)
	}
	all = append(all, urgentDataStallsNothing, unacknowledgedLeavesOutTheFIN, acceptedOptionsApply)
	if s.Connects {
		all = append(all, connectSucceeds, connectIsRefused, closeWhileConnecting)
	}
	return all
}

// kernelWorkers lists the threads that io_uring has started in this process.
func kernelWorkers() (names []string) {
	paths, _ := filepath.Glob("/proc/self/task/*/comm")
	for _, path := range paths {
		if name, _ := os.ReadFile(path); strings.HasPrefix(string(name), "iou-") {
			names = append(names, string(name))
		}
	}
	return names
}

func (r *rig) put(peer net.Conn, p []byte) {
	_, err := peer.Write(p)
	require.NoError(r, err)
}

func abort(peer net.Conn) error {
	if tcp, ok := peer.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	return peer.Close()
}

// Here the peer really runs beside the driver, so its calls land at any point of a turn.
func echoForPackageNet(r *rig) {
	e, peer := r.withPeer()
	e.echo()
	var got []byte
	r.meanwhile(func() error {
		for i := range 600 {
			size := 1 + i%50
			if i%13 == 0 {
				size *= 2000
			}
			from := len(got)
			got = append(got, make([]byte, size)...)
			if _, err := peer.Write(sample(len(got))[from:]); err != nil {
				return err
			}
			if _, err := io.ReadFull(peer, got[from:]); err != nil {
				return err
			}
		}
		return nil
	})
	r.same(sample(len(got)), got)
}

func dataAndEOFInOneWakeUp(r *rig) {
	for _, size := range endingSizes {
		e, peer := r.withPeer()
		e.receive(driver.On)
		r.turn(0)
		require.NoError(r, pour(peer, [][]byte{sample(size)}))
		e.wantEOF()
		e.wantData(sample(size))
	}
}

// The kernel reports a reset to one call. Each stream here is about to read when its send takes the
// error, and there are enough of them to fill a small ring, which is then submitted in mid-turn.
func sendsThatTakeTheReset(r *rig) {
	var ends []*end
	var peers []net.Conn
	for range 40 {
		e, peer := r.withPeer()
		e.primeReset()
		r.put(peer, sample(40_000))
		e.receive(driver.On)
		e.wantData(sample(40_000))
		ends, peers = append(ends, e), append(peers, peer)
	}
	for i, e := range ends {
		e.receive(driver.Off)
		r.put(peers[i], sample(1))
	}
	r.settle()
	for _, e := range ends {
		e.receive(driver.On)
	}
	r.turn(0) // which takes the last byte, but has yet to find the sockets empty
	require.NoError(r, r.driver.Poll(0))
	for i, e := range ends {
		require.NoError(r, abort(peers[i]))
		e.write(sample(1))
	}
	r.dispatch()
	for _, e := range ends {
		e.wantReset()
		require.False(r, e.eof, "a reset passed for EOF")
	}
}

// A read stops at the urgent mark, and what follows it brings no further wake-up.
func urgentDataStallsNothing(r *rig) {
	// At the mark, a pending signal makes the kernel answer EAGAIN though there is data. That stalls
	// package net too, until more comes. So the runtime's preemption signal is kept away.
	preemption, usual := unix.Sigset_t{}, unix.Sigset_t{}
	preemption.Val[0] = 1 << (unix.SIGURG - 1)
	require.NoError(r, unix.PthreadSigmask(unix.SIG_BLOCK, &preemption, &usual))
	defer func() { require.NoError(r, unix.PthreadSigmask(unix.SIG_SETMASK, &usual, nil)) }()
	for _, mode := range []driver.Mode{driver.On, driver.Splice} {
		for _, warmUp := range []int{1, 40_000} {
			e, peer := r.withPeer()
			e.collectPipes()
			e.receive(mode)
			for _, before := range []int{10, 0, 20_000} {
				r.put(peer, sample(warmUp))
				e.wantData(sample(warmUp))
				r.put(peer, sample(before))
				require.NoError(r, sock.Control(peer, func(fd uintptr) error { return unix.Send(int(fd), []byte("!"), unix.MSG_OOB) }))
				r.put(peer, sample(before + 10)[before:])
				e.wantData(sample(before + 10))
			}
		}
	}
	r.settle()
}

// A read stops after a message with descriptors, too.
func passedDescriptorsStallNothing(r *rig) {
	null, err := os.Open(os.DevNull)
	require.NoError(r, err)
	defer null.Close()
	e, peer := r.withPeer()
	e.receive(driver.On)
	r.turn(0)
	_, _, err = peer.(*net.UnixConn).WriteMsgUnix(sample(5), unix.UnixRights(int(null.Fd())), nil)
	require.NoError(r, err)
	r.put(peer, sample(10)[5:])
	e.wantData(sample(10))
}

func unacknowledgedLeavesOutTheFIN(r *rig) {
	r.options = sock.Options{SendBuffer: 128 << 10, ReceiveBuffer: 4 << 10}
	a, _ := r.pair()
	a.write(sample(60_000))
	a.wantSent()
	r.driver.CloseWrite(a.id)
	kernel := func() (n int) {
		require.NoError(r, r.driver.Control(a.id, func(fd uintptr) error {
			n = sock.Unacknowledged(fd)
			return nil
		}))
		return n
	}
	before, got, after := kernel(), r.driver.Unacknowledged(a.id), kernel() // an acknowledgement may come between
	require.Positive(r, got)
	require.Less(r, got, before)
	require.GreaterOrEqual(r, got, after-1)
}

func acceptedOptionsApply(r *rig) {
	s, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r, err)
	l := r.attach(sock.FromListener(s, &sock.Options{SendBuffer: 20_000}))
	l.receive(driver.On)
	r.attach(r.dial(s.Addr().String()))
	require.NoError(r, r.driver.Control(r.attach(l.nextAccepted()).id, func(fd uintptr) error {
		size, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF)
		require.Equal(r, 2*20_000, size, "the kernel doubles it")
		return err
	}))
}

// withoutDescriptors runs f while the process can open none.
func (r *rig) withoutDescriptors(f func()) {
	var limit unix.Rlimit
	require.NoError(r, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	require.NoError(r, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1, Max: limit.Max}))
	defer func() { require.NoError(r, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	f()
}

func acceptAtTheDescriptorLimit(r *rig) {
	l, address := r.listen()
	r.attach(r.dial(address))
	r.withoutDescriptors(func() {
		l.receive(driver.On)
		r.until("Trouble", func() bool { return len(l.troubles) > 0 })
		r.settle()
	})
	r.settle()
	require.Len(r, l.troubles, 1)
	require.ErrorIs(r, l.troubles[0], unix.EMFILE)
	require.Empty(r, l.accepted)
	l.receive(driver.Off)
	l.receive(driver.On)
	r.attach(l.nextAccepted())
}

type closeCounter struct{ calls int }

func (c *closeCounter) Close() error {
	c.calls++
	return nil
}

func failedAttachCloses(r *rig) {
	var notASocket closeCounter
	_, err := r.driver.Attach(sock.Socket{Handle: &notASocket})
	require.Error(r, err)
	require.Equal(r, 1, notASocket.calls)
}

func (r *rig) connect(address string) *end {
	s, err := sock.StartConnect(netip.MustParseAddrPort(address), &r.options)
	require.NoError(r, err)
	return r.attach(s)
}

func connectSucceeds(r *rig) {
	l, address := r.listen()
	l.receive(driver.On)
	for _, early := range []driver.Mode{driver.Off, driver.On} {
		a := r.connect(address)
		a.receive(early)
		r.until("Connected", func() bool { return a.connected })
		r.attach(l.nextAccepted()).echo()
		if early == driver.Off {
			a.receive(driver.On)
		}
		a.write(sample(10))
		a.wantData(sample(10))
	}
}

func connectIsRefused(r *rig) {
	// A connected socket keeps its port from everyone else, and does not listen on it.
	_, peer := r.withPeer()
	for _, mode := range []driver.Mode{driver.Off, driver.On} {
		a := r.connect(peer.LocalAddr().String())
		a.receive(mode)
		r.until("Failed", func() bool { return a.failure != nil })
		require.ErrorIs(r, a.failure, unix.ECONNREFUSED)
		require.False(r, a.connected)
	}
}

func closeWhileConnecting(r *rig) {
	l, address := r.listen()
	require.NoError(r, r.driver.Control(l.id, func(fd uintptr) error { return unix.Listen(int(fd), 0) }))
	r.attach(r.dial(address)) // fills the backlog, so that the next SYN goes unanswered
	r.connect(address).wantClosed(false)
	a := r.connect(address)
	r.settle()
	require.False(r, a.connected)
	a.wantClosed(false)
}
