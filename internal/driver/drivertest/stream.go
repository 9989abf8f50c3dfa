package drivertest

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
	"github.com/whorl-engine/whorl/internal/sock"
)

var streamScenarios = []scenario{
	receivingStartsOff, smallAndBulkByTurns, bothWaysAtOnce, manyPiecesOnATinyBuffer, smallSendsFillTheSocket,
	pauseBoundsInput, pauseAndResumeInCallbacks, spliceModeDeliversAll, heldBuffersKeepTheirBytes,
	manyConnections, floodStarvesNobody, urgentSend, controlGivesTheDescriptor,
}

func receivingStartsOff(r *rig) {
	a, b := r.pair()
	a.write(sample(10))
	a.wantSent()
	r.settle()
	b.receive(driver.On)
	b.wantData(sample(10))
}

// Drivers change their ways with the size of messages, in both directions.
func smallAndBulkByTurns(r *rig) {
	a, b := r.pair()
	a.receive(driver.On)
	b.echo()
	for i, bulk := range []int{8<<10 - 1, 8 << 10, 8<<10 + 1, 16 << 10, 64 << 10, 1 << 20, 8 << 10, 300_000} {
		for _, size := range append(slices.Repeat([]int{1 + i}, 5+i), bulk) {
			a.write(sample(size))
			a.wantData(sample(size))
		}
	}
	r.settle()
}

func bothWaysAtOnce(r *rig) {
	a, b := r.pair()
	for _, e := range []*end{a, b} {
		e.write(sample(6 << 20))
		e.receive(driver.On)
	}
	a.wantData(sample(6 << 20))
	b.wantData(sample(6 << 20))
}

// cut splits p into pieces of 1 to largest bytes.
func cut(p []byte, largest int) (pieces [][]byte) {
	for random := rand.New(rand.NewPCG(1, 2)); len(p) > 0; {
		n := min(1+random.IntN(largest), len(p))
		pieces, p = append(pieces, p[:n]), p[n:]
	}
	return pieces
}

func manyPiecesOnATinyBuffer(r *rig) {
	r.options.SendBuffer = 1
	a, b := r.pair()
	b.receive(driver.On)
	for _, largest := range []int{2, 600} {
		data := sample(largest * driver.MaxPieces)
		a.write(cut(data, largest)...)
		b.wantData(data)
	}
}

func smallSendsFillTheSocket(r *rig) {
	r.options = sock.Options{SendBuffer: 32 << 10, ReceiveBuffer: 128 << 10}
	a, b := r.pair()
	a.receive(driver.On)
	data := sample(1 << 20)
	a.onSent = func(*driver.Event) {
		if piece := data[a.sent:min(a.sent+3000, len(data))]; len(piece) > 0 {
			a.send(driver.Payload{Pieces: [][]byte{piece}, Length: len(piece)})
		}
	}
	a.onSent(nil)
	r.settle()
	require.True(r, a.sending)
	b.receive(driver.On)
	b.wantData(data)
}

func pauseBoundsInput(r *rig) {
	a, b := r.pair()
	data, pausedAt := sample(12<<20), 0
	b.onData = func(buf *bufpool.Buf) {
		if b.got = append(b.got, buf.Bytes()...); pausedAt == 0 {
			pausedAt = len(b.got)
			b.receive(driver.Off)
		}
	}
	b.receive(driver.On)
	a.write(data)
	r.until("the pause", func() bool { return pausedAt > 0 })
	r.settle()
	require.LessOrEqual(r, len(b.got)-pausedAt, r.subject.Overshoot)
	require.True(r, a.sending, "there is no back-pressure")
	b.receive(driver.On)
	b.wantData(data)
}

func pauseAndResumeInCallbacks(r *rig) {
	a, b := r.pair()
	random, paused := rand.New(rand.NewPCG(3, 4)), false
	b.onData = func(buf *bufpool.Buf) {
		b.got = append(b.got, buf.Bytes()...)
		if choice := random.IntN(16); choice < 3 {
			b.receive(driver.Off)
			if paused = choice == 0; !paused {
				b.receive(driver.On)
			}
		}
	}
	b.receive(driver.On)
	for range 400 {
		data := sample(1 + random.IntN(100))
		if random.IntN(20) == 0 {
			data = sample(1 + random.IntN(200_000))
		}
		a.write(data)
		r.until("the data has come", func() bool {
			if paused {
				r.turn(0)
				paused = false
				b.receive(driver.On)
			}
			return len(b.got) >= len(data)
		})
		b.wantData(data)
	}
}

func spliceModeDeliversAll(r *rig) {
	a, b := r.pair()
	b.collectPipes()
	b.receive(driver.Splice)
	for _, size := range []int{1, 2 << 20, 1, 2, 3, 4, 100_000} {
		a.write(sample(size))
		b.wantData(sample(size))
	}
	a.write(sample(1 << 20))
	a.wantSent()
	a.close(false)
	b.wantEOF()
	b.wantData(sample(1 << 20))
}

// A buffer is only lent, but the borrower may keep its bytes, consume them, or write to it.
func heldBuffersKeepTheirBytes(r *rig) {
	a, b := r.pair()
	var held bufpool.Composite
	defer held.Reset()
	calls := 0
	b.onData = func(buf *bufpool.Buf) {
		held.Append(buf)
		switch calls++; calls % 4 {
		case 0:
			clear(buf.Mutable())
		case 1:
			_, _ = buf.Write(sample(20_000))
		case 2:
			buf.Discard(buf.Len())
		}
	}
	b.receive(driver.On)
	total := 0
	for _, piece := range append(cut(sample(400_000), 8000), sample(1 << 20)[400_000:]) {
		a.write(piece)
		total += len(piece)
		r.until("the piece has come", func() bool { return held.Len() == total })
	}
	var got bytes.Buffer
	_, _ = held.WriteTo(&got)
	r.same(sample(total), got.Bytes())
}

func manyConnections(r *rig) {
	var clients, servers []*end
	for range 300 {
		a, b := r.pair()
		a.receive(driver.On)
		b.echo()
		clients, servers = append(clients, a), append(servers, b)
	}
	for _, size := range []int{1, 100, 9000, 10} {
		for i, a := range clients {
			a.write(sample(i + size)[i:])
		}
		for i, a := range clients {
			a.wantData(sample(i + size)[i:])
		}
	}
	r.settle()
	for _, a := range clients {
		a.close(false)
	}
	for _, b := range servers {
		b.wantEOF()
	}
}

func floodStarvesNobody(r *rig) {
	source, sink := r.pair()
	sink.onData = func(*bufpool.Buf) {}
	sink.receive(driver.On)
	a, b := r.pair()
	a.receive(driver.On)
	b.echo()
	for range 20 {
		a.write(sample(5))
		r.until("the echo", func() bool {
			if !source.sending {
				source.write(flood()) // without end
			}
			return len(a.got) == 5
		})
		a.wantData(sample(5))
	}
}

func urgentSend(r *rig) {
	a, b := r.pair()
	a.queue = [][]byte{sample(5)}
	a.send(driver.Payload{Pieces: [][]byte{sample(5)}, Length: 5, Urgent: true})
	if r.subject.SendsAtOnce {
		r.dispatch()
		require.Equal(r, 5, a.sent)
	}
	b.receive(driver.On)
	b.wantData(sample(5))
}

func controlGivesTheDescriptor(r *rig) {
	a, _ := r.pair()
	want := sock.ErrNoDescriptor
	if r.transport.inKernel() {
		want = assert.AnError
	}
	require.ErrorIs(r, r.driver.Control(a.id, func(uintptr) error { return assert.AnError }), want)
}
