package engine_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestEveryByteComesBeforeEOF(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		streams := make(chan []byte, 1)
		listener := b.Serve(func(p *engine.Pipeline) {
			var got bytes.Buffer
			p.AddLast(engine.OnRead(func(_ *engine.Context, in *bufpool.Buf) error {
				_, err := got.Write(in.Bytes())
				return err
			}), engine.OnEvent(func(c *engine.Context, _ engine.InputClosed) error {
				streams <- got.Bytes()
				return c.Close()
			}))
		})
		for _, size := range []int{1, 27_000, 8 * miB} {
			conn := b.Dial(listener)
			putWire(t, conn, wireNoise()[:size])
			require.NoError(t, conn.Close())
			assert.True(t, bytes.Equal(wireNoise()[:size], testbed.Receive(t, streams)), "%d bytes", size)
		}
	})
}

// slowWire reads in small pieces, and rests now and then.
type slowWire struct {
	io.Reader
	reads int
}

func (s *slowWire) Read(p []byte) (int, error) {
	if s.reads++; s.reads%32 == 0 {
		time.Sleep(time.Millisecond)
	}
	return s.Reader.Read(p[:min(len(p), 32*kiB)])
}

func TestSlowReaderGetsAllItsEchoAfterHalfClosing(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil, testbed.Echo)
		sent := inBackground(func() error {
			if _, err := conn.Write(wireNoise()); err != nil {
				return err
			}
			return conn.CloseWrite()
		})
		wantWire(t, &slowWire{Reader: conn}, wireNoise())
		wantWireEOF(t, conn)
		assert.NoError(t, testbed.Receive(t, sent))
		assert.NoError(t, causeOfClose(t, c))
		assert.Empty(t, b.Log.String())
	})
}

func TestMixedWritesThroughATinySendBufferStayInOrder(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: 4 * kiB}})
		require.NoError(t, conn.SetReadBuffer(32*kiB)) // a small window is acknowledged without delay
		random, size := rand.New(rand.NewPCG(1, 2)), 0
		testbed.Do(t, c, func() {
			for i := range 2400 { // a shared piece and a packed one in turn, over 1,024 in a MiB
				piece := wireNoise()[size:][:1025*(i%2)+random.IntN(200)]
				size += len(piece)
				held := bufpool.Wrap(piece, nil)
				forms := []any{piece, held, string(piece), &held.Buf}
				assert.NoError(t, c.Write(forms[i%len(forms)]))
				held.Release()
			}
			assert.NoError(t, c.Close())
		})
		wantWire(t, conn, wireNoise()[:size])
		wantWireEOF(t, conn)
	})
}

func TestWrittenMemoryCanBeReusedAtOnce(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), narrowWire(engine.Limits{}))
		size := 0
		writeAndOverwrite := func(write func(any) error) {
			for _, n := range []int{10, 3 * kiB, 200 * kiB} {
				slice, held, pieces := bytes.Clone(wireNoise()[size:][:n]), bufpool.Get(n), new(bufpool.Composite)
				_, _ = held.Write(wireNoise()[size+n:][:n])
				_, _ = pieces.Write(wireNoise()[size+2*n:][:n])
				size += 3 * n
				for _, msg := range []any{slice, held, pieces} {
					assert.NoError(t, write(msg))
				}
				assert.Equal(t, []int{n, n}, []int{held.Len(), pieces.Len()}, "a write consumes nothing")
				clear(slice)
				clear(held.Mutable())
				held.Release()
				pieces.Reset()
			}
		}
		writeAndOverwrite(c.Channel().Write)
		testbed.Do(t, c, func() { writeAndOverwrite(c.Write) })
		wantWire(t, conn, wireNoise()[:size])
	})
}

func TestAbortDuringLargeSendsPutsNothingWrongOnTheWire(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		for round := range 8 {
			conn, c := b.Open(g, nil)
			releases, data := make(chan struct{}, 2), bytes.Clone(wireNoise()[:6*miB])
			held := bufpool.Wrap(data, func() {
				clear(data)
				releases <- struct{}{}
			})
			require.NoError(t, c.Channel().Write(held))
			held.Release()
			read := round * 100 * kiB
			wantWire(t, conn, wireNoise()[:read])
			c.Channel().Abort(nil)
			assert.True(t, bytes.HasPrefix(wireNoise()[read:], wantWireReset(t, conn)))
			require.ErrorIs(t, causeOfClose(t, c), engine.ErrAborted)
			assert.Len(t, releases, 1)
		}
	})
}

func TestEachGoroutinesWritesArriveWholeAndInOrder(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		const writers, each = 4, 2000
		conn, c := b.Open(b.Group(engine.Config{}), &engine.ListenConfig{Limits: engine.Limits{MaxBacklog: 16 * kiB}})
		var writing sync.WaitGroup
		defer writing.Wait()
		for w := range writers {
			writing.Go(func() {
				for i := range each {
					assert.NoError(t, c.Channel().Write([]byte{byte(w), byte(i >> 8), byte(i)}))
				}
			})
		}
		got := make([]byte, 3*writers*each)
		_, err := io.ReadFull(conn, got)
		require.NoError(t, err)
		var next [writers]int
		for ; len(got) > 0; got = got[3:] {
			require.Equal(t, next[got[0]], int(got[1])<<8|int(got[2]))
			next[got[0]]++
		}
	})
}

func TestContextWriteAndCloseFollowWhatWasSubmitted(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil)
		require.NoError(t, testbed.On(t, c, func() error {
			assert.NoError(t, c.Channel().Write("a"))
			assert.NoError(t, c.Write("b"))
			assert.NoError(t, c.Channel().Write("c"))
			return c.Close()
		}))
		wantWire(t, conn, []byte("abc"))
		wantWireEOF(t, conn)
	})
}

func TestConnectionsOutliveTheThreadThatStartedThem(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		var dialled *engine.Channel
		replies, exited := make(chan string, 1), make(chan struct{})
		go func() {
			defer close(exited)
			runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
			g := b.Group(engine.Config{})
			dialled = b.Connect(g, b.Listen(g, testbed.Handlers(testbed.Echo), nil),
				testbed.Handlers(engine.OnRead(func(_ *engine.Context, in *bufpool.Buf) error {
					replies <- in.String()
					return nil
				})))
		}()
		testbed.Receive(t, exited)
		for range 100 {
			require.NoError(t, dialled.Write("x"))
			require.Equal(t, "x", testbed.Receive(t, replies))
		}
	})
}

func TestChannelsKnowTheirAddressesOnBothIPVersions(t *testing.T) {
	for name, address := range map[string]string{"IPv4": "127.0.0.1:0", "IPv6": "[::1]:0"} {
		t.Run(name, func(t *testing.T) {
			probe, err := net.Listen("tcp", address)
			if err != nil {
				t.Skipf("the host has no such loopback address: %v", err)
			}
			require.NoError(t, probe.Close())
			testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
				accepted := make(chan *engine.Channel, 1)
				listener, err := b.Group(engine.Config{}).Listen("tcp", address, func(p *engine.Pipeline) {
					p.AddLast(testbed.Echo)
					accepted <- p.Channel()
				}, nil)
				require.NoError(t, err)
				conn := b.Dial(listener)
				wantWireEcho(t, conn)
				assert.Equal(t, conn.RemoteAddr().String()+"<->"+conn.LocalAddr().String(), testbed.Receive(t, accepted).String())
			})
		})
	}
}
