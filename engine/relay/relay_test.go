package relay_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/relay"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

func randomBytes(size int, seed byte) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	return p
}

var up, down = randomBytes(3<<20+1, 1), randomBytes(2<<20+2, 2)

// A proxy is a group that relays to a listener of the test's.
type proxy struct {
	t       *testing.T
	bed     *testbed.Bed
	group   *engine.Group
	targets *net.TCPListener
	apart   bool // the two channels are on different loops
	config  relay.Config
	relays  chan *relay.Relay
	clients chan *engine.Channel
}

func newProxy(t *testing.T, bed *testbed.Bed) *proxy {
	targets, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = targets.Close() })
	return &proxy{t: t, bed: bed, group: bed.Group(engine.Config{}), targets: targets.(*net.TCPListener),
		relays: make(chan *relay.Relay, 64), clients: make(chan *engine.Channel, 64)}
}

// eachProxy runs test on each backend, with the channels on one loop and on two.
func eachProxy(t *testing.T, test func(*testing.T, *proxy)) {
	for _, loops := range []string{"together", "apart"} {
		t.Run(loops, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				p := newProxy(t, bed)
				p.apart = loops == "apart"
				test(t, p)
			})
		})
	}
}

// listen serves clients with handlers, or relays them at once if there are none.
func (p *proxy) listen(handlers ...engine.Handler) *engine.Listener {
	if handlers == nil {
		handlers = append(handlers, p.starter(nil))
	}
	return p.bed.Listen(p.group, testbed.Handlers(handlers...), nil)
}

// starter returns a handler that starts the relay.
func (p *proxy) starter(init engine.Init) engine.Handler {
	to := p.targets.Addr().String()
	if !p.apart {
		return engine.OnOpen(func(c *engine.Context) error {
			p.clients <- c.Channel()
			p.relays <- relay.Dial(c, "tcp", to, init, &p.config)
			return nil
		})
	}
	other := p.bed.Group(engine.Config{})
	return engine.OnOpen(func(c *engine.Context) error {
		p.clients <- c.Channel()
		relay.Park(c.Pipeline())
		other.Dial(context.Background(), "tcp", to, func(target *engine.Pipeline) {
			if init != nil {
				init(target)
			}
			relay.Park(target)
		}, nil).OnDone(func(target *engine.Channel, err error) {
			if assert.NoError(p.t, err) {
				p.relays <- relay.Join(c.Channel(), target, &p.config)
			}
		})
		return nil
	})
}

func (p *proxy) accept() *net.TCPConn {
	deadline := time.Now().Add(testbed.Patience)
	require.NoError(p.t, p.targets.SetDeadline(deadline))
	target, err := p.targets.AcceptTCP()
	require.NoError(p.t, err)
	require.NoError(p.t, target.SetDeadline(deadline))
	p.t.Cleanup(func() { _ = target.Close() })
	return target
}

func (p *proxy) connect(front *engine.Listener) (client, target *net.TCPConn, r *relay.Relay) {
	client = p.bed.Dial(front).(*net.TCPConn)
	return client, p.accept(), testbed.Receive(p.t, p.relays)
}

type halfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// pass sends data one way, and wants it to arrive. With andEOF it also half-closes.
func pass(t *testing.T, from, to halfCloser, data []byte, andEOF bool) {
	t.Helper()
	sent := make(chan error, 1)
	go func() {
		_, err := from.Write(data)
		if err == nil && andEOF {
			err = from.CloseWrite()
		}
		sent <- err
	}()
	want(t, to, data)
	if require.NoError(t, <-sent); andEOF {
		wantEnd(t, to, nil)
	}
}

func want(t *testing.T, from io.Reader, data []byte) {
	t.Helper()
	got := make([]byte, len(data))
	_, err := io.ReadFull(from, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, got), "the bytes differ")
}

// wantEnd wants a clean EOF with no more data, or in the end the given error.
func wantEnd(t *testing.T, from io.Reader, cause error) {
	t.Helper()
	n, err := io.Copy(io.Discard, from)
	require.ErrorIs(t, err, cause)
	require.True(t, cause != nil || n == 0, "%d bytes too many", n)
}

func wantFailure(t *testing.T, r *relay.Relay, cause error) {
	t.Helper()
	_, err := testbed.Outcome(t, r.Done())
	assert.ErrorIs(t, err, cause)
}

// fill writes zeros until conn takes no more, and returns how many that was.
func fill(t *testing.T, conn net.Conn) (total int) {
	defer func() { _ = conn.SetWriteDeadline(time.Now().Add(testbed.Patience)) }()
	for zeros := make([]byte, 1<<20); ; {
		require.NoError(t, conn.SetWriteDeadline(time.Now().Add(25*time.Millisecond)))
		n, err := conn.Write(zeros)
		if total += n; err != nil && n == 0 && total > 0 {
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			return total
		}
		require.Less(t, total, 128<<20, "nothing pushes back")
	}
}

func reset(t *testing.T, conn *net.TCPConn) {
	require.NoError(t, conn.SetLinger(0))
	require.NoError(t, conn.Close())
}

func TestHalfCloseEitherWay(t *testing.T) {
	eachProxy(t, func(t *testing.T, p *proxy) {
		front := p.listen()
		client, target, r := p.connect(front)
		pass(t, target, client, []byte("220"), false)
		pass(t, client, target, up, true)
		pass(t, target, client, down, true)
		assert.Equal(t, relay.Counts{Up: int64(len(up)), Down: int64(len(down) + 3)}, testbed.Await(t, r.Done()))

		client, target, r = p.connect(front)
		pass(t, target, client, nil, true)
		pass(t, client, target, up, true)
		assert.Equal(t, relay.Counts{Up: int64(len(up))}, testbed.Await(t, r.Done()))
		assert.Empty(t, p.bed.Log.String())
	})
}

func TestEveryTransport(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		var got []byte
		client := bed.Connect(p.group, p.listen(), testbed.Handlers(
			engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error { got = append(got, b.Bytes()...); return nil })))
		require.NoError(t, client.Write(up))
		client.CloseWrite()
		target := p.accept()
		want(t, target, up)
		wantEnd(t, target, nil)
		_, err := target.Write(down)
		require.NoError(t, err)
		require.NoError(t, target.Close())
		testbed.Await(t, client.Closed())
		assert.True(t, bytes.Equal(down, got), "the bytes differ")
		testbed.Await(t, testbed.Receive(t, p.relays).Done())
	})
}

func TestAFullDirectionStopsOnlyItsSource(t *testing.T) {
	eachProxy(t, func(t *testing.T, p *proxy) {
		client, target, _ := p.connect(p.listen())
		stuck := fill(t, target)
		assert.Less(t, testbed.Receive(t, p.clients).Backlog(), 1<<20)
		pass(t, client, target, up, true)
		require.NoError(t, target.CloseWrite())
		want(t, client, make([]byte, stuck))
		wantEnd(t, client, nil)
	})
}

func TestResetsArePassedOnAndLeaveNoBytesBehind(t *testing.T) {
	eachProxy(t, func(t *testing.T, p *proxy) {
		front := p.listen()
		client, target, r := p.connect(front)
		fill(t, target) // so that a pipe is given up with bytes in it
		reset(t, client)
		wantEnd(t, target, syscall.ECONNRESET)
		_, err := testbed.Outcome(t, r.Done())
		assert.Error(t, err)

		client, target, r = p.connect(front)
		pass(t, target, client, down, false)
		reset(t, target)
		wantEnd(t, client, syscall.ECONNRESET)
		wantFailure(t, r, syscall.ECONNRESET)
	})
}

func TestACloseInMidStreamIsNotClean(t *testing.T) {
	eachProxy(t, func(t *testing.T, p *proxy) {
		front := p.listen()
		client, target, r := p.connect(front)
		pass(t, client, target, []byte("half a request"), false)
		testbed.Receive(t, p.clients).Close()
		wantEnd(t, client, syscall.ECONNRESET)
		wantEnd(t, target, syscall.ECONNRESET)
		wantFailure(t, r, relay.ErrCut)

		var inFront *engine.Context
		client, target, r = p.connect(p.listen(engine.OnOpen(func(c *engine.Context) error { inFront = c; return nil }), p.starter(nil)))
		pass(t, client, target, []byte("half a request"), false) // until now the dial may be under way
		testbed.Receive(t, p.clients)
		require.NoError(t, inFront.Channel().Loop().Execute(func() { _ = inFront.Close() }))
		wantEnd(t, target, syscall.ECONNRESET)
		wantFailure(t, r, relay.ErrCut)

		client, target, r = p.connect(front)
		pass(t, client, target, []byte("half a request"), false)
		require.True(t, r.Done().Cancel())
		wantEnd(t, client, syscall.ECONNRESET)
		wantEnd(t, target, syscall.ECONNRESET)
	})
}

func TestARefusedDialResetsTheClient(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		client := bed.Dial(p.bed.Listen(p.group, func(line *engine.Pipeline) { line.AddLast(&router{proxy: p}) }, nil))
		require.NoError(t, p.targets.Close())
		_, err := io.WriteString(client, "route\nmore")
		require.NoError(t, err)
		wantEnd(t, client, syscall.ECONNRESET)
		wantFailure(t, testbed.Receive(t, p.relays), syscall.ECONNREFUSED)
	})
}

// A router reads a line, and relays it with all that follows.
type router struct {
	codec.Stream
	proxy *proxy
}

func (r *router) Decode(c *engine.Context, in *bufpool.Buf) error {
	if in.IndexByte('\n') < 0 {
		return bufpool.ErrShort
	}
	r.proxy.relays <- relay.Dial(c, "tcp", r.proxy.targets.Addr().String(), nil, nil)
	return c.Pipeline().Remove(c.Name())
}

func TestADecodersLeftoverGoesFirst(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		front := bed.Listen(p.group, func(line *engine.Pipeline) { line.AddLast(&router{proxy: p}) }, nil)
		for _, body := range [][]byte{nil, []byte("x"), up[:100_000]} {
			client := bed.Dial(front).(*net.TCPConn)
			request := append([]byte("route\n"), body...)
			for _, part := range [][]byte{request[:3], request[3:]} {
				_, err := client.Write(part)
				require.NoError(t, err)
			}
			require.NoError(t, client.CloseWrite())
			target := p.accept()
			want(t, target, request)
			wantEnd(t, target, nil)
			pass(t, target, client, []byte("reply"), true)
			testbed.Await(t, testbed.Receive(t, p.relays).Done())
		}
	})
}

func TestAnEOFBeforeTheCallIsPassedOn(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		client := bed.Dial(p.listen(engine.OnEvent(func(c *engine.Context, eof engine.InputClosed) error {
			token := c.ReplyLater()
			c.FireEvent(eof)
			c.Schedule(0, func() {
				p.relays <- relay.Dial(c, "tcp", p.targets.Addr().String(), nil, nil)
				c.FireRead(new(bufpool.View).OfBytes([]byte("held back")))
				token.Release()
			})
			return nil
		}))).(*net.TCPConn)
		require.NoError(t, client.CloseWrite())
		target := p.accept()
		want(t, target, []byte("held back"))
		wantEnd(t, target, nil)
		pass(t, target, client, down, true)
		testbed.Await(t, testbed.Receive(t, p.relays).Done())
	})
}

func TestTLSOnEitherSide(t *testing.T) {
	cert := testcert.New()
	eachProxy(t, func(t *testing.T, p *proxy) {
		starter := p.starter(nil)
		client, target, r := p.connect(p.bed.Listen(p.group, func(line *engine.Pipeline) {
			line.AddLast(tlscodec.Server(cert.Server(), nil), starter)
		}, nil))
		secured := tls.Client(client, cert.Client())
		pass(t, secured, target, up, true)
		pass(t, target, secured, down, true)
		testbed.Await(t, r.Done())

		client, target, r = p.connect(p.listen(p.starter(func(line *engine.Pipeline) { line.AddLast(tlscodec.Client(cert.Client(), nil)) })))
		secured = tls.Server(target, cert.Server())
		pass(t, client, secured, up, true)
		pass(t, secured, client, down, true)
		testbed.Await(t, r.Done())
	})
}

func TestAHandlerAddedInMidStreamGetsBytes(t *testing.T) {
	eachProxy(t, func(t *testing.T, p *proxy) {
		client, target, r := p.connect(p.listen())
		pass(t, client, target, up, false)
		pass(t, target, client, down, false)
		ch := testbed.Receive(t, p.clients)
		var seen relay.Counts
		testbed.Await(t, engine.Submit(ch.Loop(), func() (bool, error) {
			return true, ch.Pipeline().AddFirst(
				engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { seen.Up += int64(b.Len()); c.FireRead(b); return nil }),
				engine.OnWrite(func(c *engine.Context, b *bufpool.Buf) error { seen.Down += int64(b.Len()); return c.Write(b) }))
		}))
		pass(t, client, target, up, true)
		pass(t, target, client, down, true)
		testbed.Await(t, r.Done())
		assert.Equal(t, relay.Counts{Up: int64(len(up)), Down: int64(len(down))}, seen)
	})
}

func TestBadJoins(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		p := newProxy(t, bed)
		dial := func() *engine.Channel {
			return testbed.Await(t, p.group.Dial(context.Background(), "tcp", p.targets.Addr().String(), relay.Park, nil))
		}
		same, closed := dial(), dial()
		testbed.Await(t, closed.Close())
		for want, r := range map[string]*relay.Relay{
			"joined already": relay.Join(same, same, nil),
			"negative":       relay.Join(dial(), dial(), &relay.Config{IdleTimeout: -1}),
			"was closed":     relay.Join(dial(), closed, nil),
		} {
			_, err := testbed.Outcome(t, r.Done())
			assert.ErrorContains(t, err, want)
		}
	})
}

// A handler in front may pass on its last bytes and the end together, though the relay has paused.
func TestEOFWaitsBehindWhatTheTargetHadNoRoomFor(t *testing.T) {
	const piece = 256 << 10
	flushAtEnd := engine.OnEvent(func(c *engine.Context, end engine.InputClosed) error {
		var view bufpool.View
		defer view.Clear()
		c.FireRead(view.OfBytes(up[:piece]))
		c.FireRead(view.OfBytes(up[piece : 2*piece]))
		c.FireEvent(end)
		return nil
	})
	eachProxy(t, func(t *testing.T, p *proxy) {
		client, target, _ := p.connect(p.listen(flushAtEnd, p.starter(nil)))
		pass(t, client, target, []byte("joined"), false)
		require.NoError(t, client.CloseWrite())
		want(t, target, up[:2*piece])
		wantEnd(t, target, nil)
	})
}
