package engine_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// randomFile returns an open file and its content.
func randomFile(t testing.TB, size int) (*os.File, []byte) {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 20)}).Read(content)
	f := sparseFile(t, 0)
	_, err := f.WriteAt(content, 0)
	require.NoError(t, err)
	return f, content
}

func sparseFile(t testing.TB, size int64) *os.File {
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	require.NoError(t, f.Truncate(size))
	return f
}

func regionOf(f *os.File, offset, length int) *engine.FileRegion {
	return &engine.FileRegion{File: f, Offset: int64(offset), Length: int64(length)}
}

func invertBytes(p []byte) []byte {
	inverted := make([]byte, len(p))
	for i, c := range p {
		inverted[i] = ^c
	}
	return inverted
}

var inverter = engine.Named("inverter", engine.OnWrite(func(c *engine.Context, b *bufpool.Buf) error {
	return c.WriteBytes(invertBytes(b.Bytes()))
}))

// A download is a channel that sends, and a client that collects.
type download struct {
	t              *testing.T
	sender, client *engine.Channel
	c              *engine.Context // at the end of the sender's pipeline
	inverted       bool
	got            []byte
	heard          chan string // the sender's input
}

// eachDownload runs test on each bed, straight to the socket and through a handler that needs the
// bytes. The client does not read until it is told to.
func eachDownload(t *testing.T, beds func(*testing.T, func(*testing.T, *testbed.Bed)), test func(*testing.T, *download)) {
	for _, route := range []string{"direct", "inverted"} {
		t.Run(route, func(t *testing.T) {
			beds(t, func(t *testing.T, bed *testbed.Bed) { test(t, newDownload(t, bed, route == "inverted")) })
		})
	}
}

func newDownload(t *testing.T, bed *testbed.Bed, inverted bool) *download {
	d := &download{t: t, inverted: inverted, heard: make(chan string, 8)}
	g, opened := bed.Group(engine.Config{}), make(chan *engine.Context, 1)
	server := bed.Listen(g, func(p *engine.Pipeline) {
		if inverted {
			p.AddLast(inverter)
		}
		p.AddLast(engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error { d.heard <- b.String(); return nil }))
		p.AddLast(engine.Named("last", engine.OnOpen(func(c *engine.Context) error { opened <- c; return nil })))
	}, &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: 64 << 10}})
	d.client = bed.Connect(g, server, func(p *engine.Pipeline) {
		p.Channel().PauseRead()
		p.AddLast(engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error { d.got = append(d.got, b.Bytes()...); return nil }))
	})
	d.c = testbed.Receive(t, opened)
	d.sender = d.c.Channel()
	return d
}

// do calls f on the sender's loop, and waits.
func (d *download) do(f func(c *engine.Context)) {
	testbed.Await(d.t, engine.Submit(d.sender.Loop(), func() (bool, error) { f(d.c); return true, nil }))
}

func (d *download) write(c *engine.Context, msgs ...any) {
	for _, msg := range msgs {
		assert.NoError(d.t, c.Write(msg))
	}
}

func (d *download) wantWhole(parts ...[]byte) {
	d.t.Helper()
	d.client.ResumeRead()
	testbed.Await(d.t, d.client.Closed())
	want := slices.Concat(parts...)
	if d.inverted {
		want = invertBytes(want)
	}
	require.Equal(d.t, len(want), len(d.got))
	require.True(d.t, bytes.Equal(want, d.got), "the bytes differ")
}

// wantFailure returns why the sender failed, which the client must have seen as a reset.
func (d *download) wantFailure() error {
	d.t.Helper()
	d.client.ResumeRead()
	_, cause := testbed.Outcome(d.t, d.sender.Closed())
	if _, seen := testbed.Outcome(d.t, d.client.Closed()); d.client.LocalAddr().Network() != "unix" { // which has no reset
		assert.Error(d.t, seen)
	}
	return cause
}

// fileSize is more than the sockets of a download hold, and a round number of nothing.
const fileSize = 1<<20 + 300_001

func TestFileKeepsItsPlace(t *testing.T) {
	eachDownload(t, testbed.Transports, func(t *testing.T, d *download) {
		f, content := randomFile(t, fileSize)
		d.do(func(c *engine.Context) {
			d.write(c, "a", regionOf(f, 5, 9), regionOf(f, 0, fileSize), "b", regionOf(f, fileSize, 0), regionOf(f, 7, 1), regionOf(f, 99, 70_000), "c")
			assert.NoError(t, f.Close())
			assert.False(t, c.Writable())
			assert.Less(t, d.sender.Backlog(), 64<<10, "a file is not memory")
			assert.NoError(t, c.Close())
			assert.ErrorIs(t, c.Write("late"), net.ErrClosed)
		})
		d.wantWhole([]byte("a"), content[5:14], content, []byte("b"), content[7:8], content[99:70_099], []byte("c"))
	})
}

func TestFileProgressAndCompletion(t *testing.T) {
	eachDownload(t, testbed.Transports, func(t *testing.T, d *download) {
		f, content := randomFile(t, fileSize)
		var steps []int64
		var done engine.Promise
		region := regionOf(f, 1, fileSize-1)
		region.Progress = func(sent int64) { steps = append(steps, sent) }
		done.OnDone(func(_ struct{}, err error) {
			assert.NoError(t, err)
			assert.IsIncreasing(t, steps)
			assert.Contains(t, steps, int64(fileSize-1), "the promise came before the end")
			d.sender.Close()
		})
		require.NoError(t, d.sender.WriteWith(context.Background(), region, &done))
		require.NoError(t, f.Close())
		d.wantWhole(content[1:])
	})
}

func TestFilePromiseWaitsWhenItsTakerIsLast(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		d := newDownload(t, bed, false)
		f, content := randomFile(t, fileSize)
		d.inverted = true
		d.do(func(c *engine.Context) { c.Pipeline().AddLast(inverter) })
		var done engine.Promise
		var sent int64
		done.OnDone(func(struct{}, error) { assert.EqualValues(t, fileSize, sent); d.sender.Close() })
		region := &engine.FileRegion{File: f, Length: fileSize, Progress: func(n int64) { sent = n }}
		require.NoError(t, d.sender.WriteWith(context.Background(), region, &done))
		d.wantWhole(content)
	})
}

func TestFileOutlastsEachEnding(t *testing.T) {
	f, content := randomFile(t, fileSize)
	for name, end := range map[string]func(*download){
		"EOF":        func(d *download) { d.client.CloseWrite() },
		"CloseWrite": func(d *download) { d.sender.CloseWrite() },
		"both":       func(d *download) { d.sender.CloseWrite(); d.sender.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			eachDownload(t, testbed.Backends, func(t *testing.T, d *download) {
				require.NoError(t, d.sender.Write(regionOf(f, 0, fileSize)))
				flushed := d.sender.Flush()
				end(d)
				d.wantWhole(content)
				testbed.Await(t, flushed)
				testbed.Await(t, d.sender.Closed())
			})
		})
	}
}

func TestFileInTheMailComesBeforeAClose(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		d := newDownload(t, bed, true)
		f, content := randomFile(t, fileSize)
		d.do(func(c *engine.Context) {
			c.Pipeline().AddAfter("inverter", engine.Named("next", testbed.Echo))
			assert.NoError(t, d.sender.Write(regionOf(f, 0, fileSize)))
			assert.NoError(t, c.Pipeline().Get("next").Close())
		})
		d.wantWhole(content)
	})
}

func TestFileIsNotOvertakenWhenThePipelineChanges(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		d := newDownload(t, bed, false)
		f, content := randomFile(t, fileSize)
		d.do(func(c *engine.Context) {
			for _, name := range c.Pipeline().Names() {
				assert.NoError(t, c.Pipeline().Remove(name))
			}
			d.write(c, regionOf(f, 0, fileSize), "plain")
			c.Pipeline().AddFirst(inverter)
			assert.NoError(t, d.sender.Write("secret"))
			d.sender.Close()
		})
		d.wantWhole(content, []byte("plain"), invertBytes([]byte("secret")))
	})
}

func TestFileCutOffInFrontIsNoCleanStream(t *testing.T) {
	f, _ := randomFile(t, fileSize)
	for want, cut := range map[string]func(*engine.Pipeline) error{
		"in the middle of a file": func(p *engine.Pipeline) error { return p.Get("inverter").Close() },
		"was removed":             func(p *engine.Pipeline) error { return p.Remove("inverter") },
	} {
		testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
			d := newDownload(t, bed, true)
			d.do(func(c *engine.Context) {
				d.write(c, regionOf(f, 0, fileSize))
				assert.NoError(t, cut(c.Pipeline()))
			})
			assert.ErrorContains(t, d.wantFailure(), want)
		})
	}
}

func TestFileCloseDiscardsInput(t *testing.T) {
	eachDownload(t, testbed.Backends, func(t *testing.T, d *download) {
		f, content := randomFile(t, fileSize)
		d.do(func(c *engine.Context) { d.write(c, regionOf(f, 0, fileSize)); _ = c.Close() })
		require.NoError(t, d.client.Write(make([]byte, 6<<20)))
		testbed.Await(t, d.client.Flush()) // a client that reads only once it has sent everything
		d.wantWhole(content)
		assert.Empty(t, d.heard)
	})
}

func TestFileCloseDeadlineNeedsAStall(t *testing.T) {
	const timeout = 150 * time.Millisecond
	f := sparseFile(t, 1<<30)
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		for _, handlers := range [][]engine.Handler{nil, {inverter}} {
			senders := make(chan *engine.Channel, 1)
			conn := bed.Dial(bed.Listen(bed.Group(engine.Config{Limits: engine.Limits{CloseTimeout: timeout}}), func(p *engine.Pipeline) {
				p.AddLast(handlers...)
				assert.NoError(t, p.Channel().Write(regionOf(f, 0, 1<<30)))
				p.Channel().Close()
				senders <- p.Channel()
			}, nil))
			closed := testbed.Receive(t, senders).Closed()
			for start := time.Now(); time.Since(start) < 3*timeout/2; time.Sleep(time.Millisecond) {
				_, err := io.CopyN(io.Discard, conn, 128<<10)
				require.NoError(t, err)
			}
			_, cause := testbed.Outcome(t, closed)
			assert.ErrorIs(t, cause, engine.ErrCloseTimeout)
		}
	})
}

func TestFileBadRegions(t *testing.T) {
	f, _ := randomFile(t, 100)
	open := func(path string, flag int) *os.File {
		opened, err := os.OpenFile(path, flag, 0)
		require.NoError(t, err)
		t.Cleanup(func() { _ = opened.Close() })
		return opened
	}
	closed := open(f.Name(), os.O_RDONLY)
	require.NoError(t, closed.Close())
	cases := []struct {
		region *engine.FileRegion
		want   string
	}{
		{regionOf(f, 1, 100), "outside"}, {regionOf(f, 101, 0), "outside"}, {regionOf(f, -1, 5), "outside"},
		{regionOf(f, 0, -1), "outside"}, {regionOf(f, math.MaxInt, math.MaxInt), "outside"},
		{regionOf(nil, 0, 1), "File is nil"}, {regionOf(closed, 0, 1), "closed"},
		{regionOf(open(t.TempDir(), os.O_RDONLY), 0, 1), "is a directory"},
		{regionOf(open(os.DevNull, os.O_RDONLY), 0, 1), "not a regular file"},
		{regionOf(open(f.Name(), os.O_WRONLY), 0, 1), "writing only"},
	}
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		for i, c := range cases {
			d := newDownload(t, bed, i%2 == 0)
			d.do(func(ctx *engine.Context) { assert.ErrorContains(t, ctx.Write(c.region), c.want) })
			assert.ErrorContains(t, d.wantFailure(), c.want)

			d = newDownload(t, bed, false)
			assert.ErrorContains(t, d.sender.Write(c.region), c.want)
			assert.ErrorContains(t, d.wantFailure(), c.want)
		}
	})
}

func TestFileThatShrinks(t *testing.T) {
	eachDownload(t, testbed.Transports, func(t *testing.T, d *download) {
		f := sparseFile(t, 64<<20)
		var done engine.Promise
		require.NoError(t, d.sender.WriteWith(context.Background(), regionOf(f, 0, 64<<20), &done))
		require.NoError(t, f.Truncate(1<<20))
		assert.ErrorContains(t, d.wantFailure(), "shrank")
		_, err := testbed.Outcome(t, &done.Future)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}

func TestFileAbortedInMidTransfer(t *testing.T) {
	f := sparseFile(t, 64<<20)
	for _, side := range []string{"sender", "client"} {
		eachDownload(t, testbed.Transports, func(t *testing.T, d *download) {
			victim := map[string]*engine.Channel{"sender": d.sender, "client": d.client}[side]
			region := regionOf(f, 0, 64<<20)
			region.Progress = func(int64) { victim.Abort(nil) }
			var first, second engine.Promise
			d.do(func(c *engine.Context) {
				assert.NoError(t, c.WriteWith(region, &first))
				d.write(c, "between")
				assert.NoError(t, c.WriteWith(regionOf(f, 0, 1<<20), &second))
			})
			d.client.ResumeRead()
			for _, p := range []*engine.Promise{&first, &second} {
				_, err := testbed.Outcome(t, &p.Future)
				assert.ErrorIs(t, err, net.ErrClosed)
			}
			_, _ = testbed.Outcome(t, d.sender.Closed())
			assert.Zero(t, d.sender.Backlog())
		})
	}
}

func TestFileMemoryIsFlat(t *testing.T) {
	const size = 48 << 20
	f := sparseFile(t, size)
	pass := engine.OnWrite(func(c *engine.Context, b *bufpool.Buf) error { return c.Write(b) })
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		for _, handlers := range [][]engine.Handler{nil, {pass}} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			conn := bed.Dial(bed.Listen(bed.Group(engine.Config{}), func(p *engine.Pipeline) {
				p.AddLast(handlers...)
				region := regionOf(f, 0, size)
				region.Progress = func(int64) { assert.LessOrEqual(t, p.Channel().Backlog(), 256<<10) }
				assert.NoError(t, p.Channel().Write(region))
			}, nil))
			_, err := io.CopyN(io.Discard, conn, size)
			require.NoError(t, err)
			runtime.ReadMemStats(&after)
			assert.Less(t, int64(after.HeapSys-before.HeapSys), int64(size/3))
		}
	})
}
