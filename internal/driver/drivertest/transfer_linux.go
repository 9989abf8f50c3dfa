package drivertest

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

func (r *rig) needTransfers() {
	if _, ok := r.driver.(driver.Transferrer); !ok {
		r.Skip("the driver does not transfer")
	}
}

// collectPipes has spliced data join the rest.
func (e *end) collectPipes() {
	e.onPipe = func(p *driver.Pipe) {
		data := make([]byte, p.Len+1)
		n, err := unix.Read(p.ReadFD, data)
		require.NoError(e.rig, err)
		require.Equal(e.rig, p.Len, n)
		e.got, p.Len = append(e.got, data[:n]...), 0
		p.Release()
	}
}

func (r *rig) file(content []byte, flag int) uintptr {
	path := filepath.Join(r.TempDir(), "file")
	require.NoError(r, os.WriteFile(path, content, 0o600))
	f, err := os.OpenFile(path, flag, 0)
	require.NoError(r, err)
	r.Cleanup(func() { _ = f.Close() })
	return f.Fd()
}

// transfer sends a region of a file, or as much of it as there is.
func (e *end) transfer(file uintptr, offset int64, length int) {
	e.onSent = func(event *driver.Event) {
		if event.N > 0 && event.N < length {
			e.transfer(file, offset+int64(event.N), length-event.N)
		}
	}
	e.send(driver.Payload{File: file, Offset: offset, Length: length})
}

func sendFile(r *rig) {
	r.needTransfers()
	r.options.SendBuffer = 128 << 10
	content := sample(2 << 20)
	file := r.file(content, os.O_RDONLY)
	a, b := r.pair()
	a.receive(driver.On)
	a.transfer(file, 7, 1<<20)
	r.settle()
	b.receive(driver.On)
	b.wantData(content[7:][:1<<20])
	a.wantSent()
	a.transfer(file, int64(len(content)-10), 100) // past its end
	b.wantData(content[len(content)-10:])
	a.wantSent()
	require.Equal(r, 1<<20+10, a.sent)
}

func sendFileToAResetPeer(r *rig) {
	r.needTransfers()
	r.options.SendBuffer = 16 << 10
	a, b := r.pair()
	a.receive(driver.On)
	a.transfer(r.file(sample(1<<20), os.O_RDONLY), 0, 1<<20)
	r.settle()
	b.close(true)
	a.wantReset()
	require.False(r, a.eof, "a reset passed for EOF")
}

// sendfile(2) is a series of sends. If a later one takes the reset, the call returns only a count.
func resetInTheMiddleOfSendFile(r *rig) {
	r.needTransfers()
	file := r.file(sample(4<<20), os.O_RDONLY)
	for range 30 {
		e, peer := r.withPeer()
		e.receive(driver.On)
		e.onSent = func(*driver.Event) {}
		var resetter sync.WaitGroup
		resetter.Go(func() {
			_, _ = peer.Read(make([]byte, 1))
			_ = abort(peer)
		})
		e.send(driver.Payload{File: file, Length: 4 << 20})
		resetter.Wait()
		r.until("the end", func() bool { return e.eof || e.failure != nil })
		require.False(r, e.eof, "a reset passed for EOF")
	}
}

func unreadableFileFails(r *rig) {
	r.needTransfers()
	for _, mode := range []driver.Mode{driver.Off, driver.On} {
		a, _ := r.pair()
		a.receive(mode)
		r.turn(0)
		a.transfer(r.file(sample(10), os.O_WRONLY), 0, 10)
		r.until("Failed", func() bool { return a.failure != nil })
		require.ErrorIs(r, a.failure, unix.EBADF)
	}
}

// A relay forwards what one end receives through another, and pauses the first while the second sends.
type relay struct {
	from, to *end
	queue    []driver.Payload
	pipes    int
}

func (y *relay) add(p driver.Payload) {
	if y.queue = append(y.queue, p); len(y.queue) == 1 {
		y.from.receive(driver.Off)
		y.to.send(p)
	}
}

func (y *relay) sent(event *driver.Event) {
	p := &y.queue[0]
	if p.Length -= event.N; p.Pipe == nil {
		p.Pieces = [][]byte{p.Pieces[0][event.N:]}
	} else if require.Equal(y.to.rig, p.Length, p.Pipe.Len); p.Length == 0 {
		p.Pipe.Release()
		y.pipes++
	}
	if p.Length == 0 {
		y.queue = y.queue[1:]
	}
	if len(y.queue) == 0 {
		y.from.receive(driver.Splice)
		return
	}
	y.to.send(y.queue[0])
}

func relayThroughPipes(r *rig) {
	r.needTransfers()
	source, in := r.pair()
	r.options.SendBuffer = 64 << 10 // less than a pipe holds
	out, sink := r.pair()
	y := &relay{from: in, to: out}
	in.onPipe = func(p *driver.Pipe) { y.add(driver.Payload{Pipe: p, Length: p.Len}) }
	in.onData = func(b *bufpool.Buf) { y.add(driver.Payload{Pieces: [][]byte{[]byte(b.String())}, Length: b.Len()}) }
	out.onSent = y.sent
	in.receive(driver.Splice)
	source.write(sample(4 << 20))
	r.settle()
	sink.receive(driver.On)
	sink.wantData(sample(4 << 20))
	out.wantSent()
	require.Positive(r, y.pipes)
}

func pipeWithBytesIsNotReused(r *rig) {
	r.needTransfers()
	a, b := r.pair()
	b.onPipe = func(p *driver.Pipe) {
		p.Release()
		b.close(true)
	}
	b.receive(driver.Splice)
	a.write(flood())
	r.until("Closed", func() bool { return b.closed })
	spliceModeDeliversAll(r)
}
