package drivertest

import (
	"net"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

var endingScenarios = []scenario{
	eofArrivesWithData, eofWaitsBehindAPause, halfClose, blockedSendToAHalfClosedPeer, closeOfAnIdleStream,
	resetWhileReceiving, resetArrivesWithData, resetWhilePaused, resetAfterEOF, resetEndsABlockedSend,
	dataComesBeforeFailed, sendToAClosedPeerFails, closeWithEverythingInFlight, closeInACallback, slotsAreReused,
	allGetsAcknowledged,
}

// endingSizes lie on both sides of what drivers take for bulk data, and fit in a socket's buffer.
var endingSizes = []int{1, 8 << 10, 16 << 10, 27_000}

func eofArrivesWithData(r *rig) {
	for _, size := range endingSizes {
		for _, listening := range []bool{false, true} {
			a, b := r.pair()
			if listening {
				b.receive(driver.On)
				r.turn(0)
			}
			a.onSent = func(*driver.Event) {
				if rest := sample(size)[a.sent:]; len(rest) > 0 {
					a.send(driver.Payload{Pieces: [][]byte{rest}, Length: len(rest), Urgent: true})
				} else {
					a.close(false)
				}
			}
			a.onSent(nil)
			r.dispatch()
			if !listening {
				r.until("Closed", func() bool { return a.closed })
				b.receive(driver.On)
			}
			b.wantEOF()
			b.wantData(sample(size))
		}
	}
	r.settle()
}

func eofWaitsBehindAPause(r *rig) {
	a, b := r.pair()
	b.receive(driver.On)
	r.turn(0)
	b.receive(driver.Off)
	a.write(sample(50_000))
	a.wantSent()
	a.wantClosed(false)
	r.settle()
	b.receive(driver.On)
	b.wantEOF()
	b.wantData(sample(50_000))
	b.receive(driver.Off)
	b.receive(driver.On) // which must not repeat the EOF
	r.settle()
}

func halfClose(r *rig) {
	a, b := r.pair()
	a.receive(driver.On)
	b.receive(driver.On)
	r.driver.CloseWrite(a.id)
	b.wantEOF()
	for _, size := range []int{1, 1 << 20, 1} {
		b.write(sample(size))
		a.wantData(sample(size))
	}
	b.wantSent()
	r.driver.CloseWrite(b.id)
	a.wantEOF()
	r.settle()
	require.NoError(r, a.failure)
	require.NoError(r, b.failure)
}

func blockedSendToAHalfClosedPeer(r *rig) {
	a, b := r.pair()
	a.receive(driver.On)
	a.block()
	r.driver.CloseWrite(b.id)
	a.wantEOF()
	r.settle()
	require.Empty(r, kernelWorkers())
	sent := a.sent
	b.receive(driver.On)
	r.until("the send goes on", func() bool { return a.sent > sent && len(b.got) > sent })
	r.same(sample(len(b.got)), b.got)
}

func closeOfAnIdleStream(r *rig) {
	a, b := r.pair()
	a.receive(driver.On)
	b.receive(driver.On)
	r.settle()
	a.close(false)
	b.wantEOF()
}

func resetWhileReceiving(r *rig) {
	a, b := r.pair()
	a.receive(driver.On)
	a.primeReset()
	r.turn(0)
	b.close(true)
	a.wantReset()
	require.False(r, a.eof, "a reset passed for EOF")
	r.settle()
}

// Both reach a receive that is waiting already, with no poll in between.
func resetArrivesWithData(r *rig) {
	if !r.transport.inKernel() {
		r.Skip("only package net can reset between two polls")
	}
	a, peer := r.withPeer()
	a.receive(driver.On)
	if tcp, ok := peer.(*net.TCPConn); ok {
		require.NoError(r, tcp.SetLinger(0))
	} else {
		a.write(sample(1)) // which a Unix socket has to leave unread
		a.wantSent()
	}
	r.settle()
	_, err := peer.Write(sample(1))
	require.NoError(r, err)
	require.NoError(r, peer.Close())
	a.wantReset()
	a.wantData(sample(1))
}

func resetWhilePaused(r *rig) {
	for _, prepare := range []func(a, b *end){
		func(_, _ *end) {},
		func(_, b *end) { b.block() },
		func(a, b *end) {
			a.receive(driver.On)
			b.write(sample(1))
			a.wantData(sample(1))
			a.receive(driver.Off)
			b.block()
		},
	} {
		a, b := r.pair()
		a.primeReset()
		prepare(a, b)
		b.close(true)
		a.wantReset()
		require.False(r, a.eof, "a reset passed for EOF")
	}
}

func resetAfterEOF(r *rig) {
	a, b := r.pair()
	a.receive(driver.On)
	a.primeReset()
	r.driver.CloseWrite(b.id)
	a.wantEOF()
	r.settle()
	b.close(true)
	a.wantReset()
}

func resetEndsABlockedSend(r *rig) {
	for _, mode := range []driver.Mode{driver.Off, driver.On} {
		a, b := r.pair()
		a.receive(mode)
		a.block()
		b.close(true)
		a.wantReset()
		require.False(r, a.eof, "a reset passed for EOF")
	}
}

// The socket is attached only after the reset, so that the data and the error wait there together.
// A send that takes the error first must not leave a clean EOF behind.
func dataComesBeforeFailed(r *rig) {
	for _, size := range endingSizes {
		for _, sendSize := range []int{0, 1, 20_000} {
			dialled, accepted := r.sockets()
			r.primeResetOf(dialled)
			b := r.attach(accepted)
			b.write(sample(size))
			b.wantSent()
			b.wantClosed(true)
			a := r.attach(dialled)
			a.receive(driver.On)
			if sendSize > 0 {
				a.write(sample(sendSize))
			}
			a.wantReset()
			a.wantData(sample(size))
			require.False(r, a.eof, "a reset passed for EOF")
		}
	}
}

func sendToAClosedPeerFails(r *rig) {
	for _, size := range []int{1, 100_000} {
		a, b := r.pair()
		b.wantClosed(false)
		a.onSent = func(*driver.Event) { a.write(sample(size)) } // TCP takes the first
		a.write(sample(size))
		a.wantReset()
	}
}

func closeWithEverythingInFlight(r *rig) {
	for turns := range 4 {
		for _, size := range []int{1, len(flood())} {
			a, b := r.pair()
			b.write(sample(size))
			a.receive(driver.On)
			a.write(sample(size))
			for range turns {
				r.turn(0)
			}
			a.wantClosed(turns%2 == 0)
			b.receive(driver.On)
			r.until("the peer has heard", func() bool { return b.eof || b.failure != nil })
			r.same(sample(len(b.got)), b.got)
			b.close(false)
		}
	}
}

func closeInACallback(r *rig) {
	for _, size := range []int{1, 1 << 20} {
		a, b := r.pair()
		b.onData = func(buf *bufpool.Buf) {
			lent := buf.String()
			b.close(false)
			r.same([]byte(lent), buf.Bytes())
		}
		b.receive(driver.On)
		a.write(sample(size))
		r.until("Closed", func() bool { return b.closed })
	}
}

// Each connection opens while the last one is closing, and must get none of its events or bytes.
func slotsAreReused(r *rig) {
	seen := map[driver.ID]bool{}
	for i := range 100 {
		a, b := r.pair()
		for _, e := range []*end{a, b} {
			require.False(r, seen[e.id], "an ID was given out twice")
			require.Less(r, e.id.Slot, uint32(32), "slots are not reused")
			seen[e.id] = true
		}
		a.receive(driver.On)
		b.echo()
		a.write(sample(i + 10)[i:])
		a.wantData(sample(i + 10)[i:])
		a.write(sample(3))
		a.close(i%2 == 0)
		b.close(false)
	}
}

func allGetsAcknowledged(r *rig) {
	a, b := r.pair()
	require.Zero(r, r.driver.Unacknowledged(a.id))
	b.receive(driver.On)
	a.write(sample(100))
	a.wantSent()
	r.driver.CloseWrite(a.id)
	b.wantEOF()
	r.driver.CloseWrite(b.id) // which carries the acknowledgement
	a.receive(driver.On)
	a.wantEOF()
	require.Zero(r, r.driver.Unacknowledged(a.id))
}
