package netconn_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/netconn"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func listen(bed *testbed.Bed, g *engine.Group) *netconn.Listener {
	l, err := netconn.Listen(g, bed.Network, bed.Address(), nil)
	require.NoError(bed.T, err)
	return l
}

func connect(bed *testbed.Bed, g *engine.Group) (client, server *netconn.Conn) {
	l := listen(bed, g)
	defer l.Close()
	client, err := netconn.Dial(context.Background(), g, bed.Network, l.Addr().String(), nil)
	require.NoError(bed.T, err)
	accepted, err := l.Accept()
	require.NoError(bed.T, err)
	return client, accepted.(*netconn.Conn)
}

func TestConformsToNetConn(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
			a, b := connect(bed, g)
			return a, b, func() { _, _ = a.Close(), b.Close() }, nil
		})
	})
}

func TestHalfCloseWithBothDirectionsFull(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		client, server := connect(bed, bed.Group(engine.Config{}))
		sent := bytes.Repeat([]byte("0123456789abcde"), 1<<19)
		go func() {
			_, err := io.Copy(server, server)
			assert.NoError(t, err)
			assert.NoError(t, server.Close())
		}()
		go func() {
			_, err := client.Write(sent)
			assert.NoError(t, err)
			assert.NoError(t, client.CloseWrite())
		}()
		got, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent, got))
		_, err = client.Write([]byte("x"))
		assert.ErrorIs(t, err, syscall.EPIPE)
	})
}

func TestAReaderThatLagsHoldsTheWriterBack(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		client, server := connect(bed, g)
		require.NoError(t, client.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
		n, err := client.Write(make([]byte, 256<<20))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		s := g.Stats()[0]
		assert.Less(t, s.HeldBytes+s.QueuedBytes, 4<<20)

		require.NoError(t, client.Close())
		got, err := io.Copy(io.Discard, server)
		require.NoError(t, err)
		assert.EqualValues(t, n, got, "what Write counted was sent")
	})
}

func TestInputComesBeforeAReset(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		client, server := connect(bed, bed.Group(engine.Config{}))
		_, err := io.WriteString(client, "last words")
		require.NoError(t, err)
		testbed.Await(t, client.Channel().Flush())
		client.Channel().Abort(nil)
		_, _ = testbed.Outcome(t, server.Channel().Closed())

		got, err := io.ReadAll(server)
		assert.Equal(t, "last words", string(got))
		assert.ErrorIs(t, err, syscall.ECONNRESET)
		_, err = server.Write([]byte("x"))
		assert.ErrorIs(t, err, syscall.ECONNRESET)
	})
}

func TestCloseReturnsOnceTheKernelHasTheOutput(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		client, _ := connect(bed, bed.Group(engine.Config{}))
		require.NoError(t, client.Channel().Loop().Execute(func() { time.Sleep(10 * time.Millisecond) }))
		_, err := io.WriteString(client, "bye")
		require.NoError(t, err)
		require.NoError(t, client.Close())
		assert.Zero(t, client.Channel().Backlog())
		assert.ErrorIs(t, client.Close(), net.ErrClosed)
	})
}

func TestShutdownEndsReadsButNotWrites(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		l := listen(bed, g)
		client, err := net.Dial("tcp", l.Addr().String())
		require.NoError(t, err)
		defer client.Close()
		server, err := l.Accept()
		require.NoError(t, err)
		go func() { assert.NoError(t, g.Shutdown(context.Background())) }()

		_, err = server.Read(make([]byte, 1))
		require.ErrorIs(t, err, engine.ErrShutdown)
		_, err = l.Accept()
		require.ErrorIs(t, err, net.ErrClosed)
		_, err = io.WriteString(server, "bye")
		require.NoError(t, err)
		require.NoError(t, server.Close())
		got, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.Equal(t, "bye", string(got))
		testbed.Await(t, g.Stopped())
	})
}

func TestConnectionsWaitForAccept(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		const clients = 600
		g := bed.Group(engine.Config{})
		l := listen(bed, g)
		for range clients {
			conn, err := net.Dial("tcp", l.Addr().String())
			require.NoError(t, err)
			defer conn.Close()
		}
		require.Eventually(t, func() bool { return g.Stats()[0].Paused == 1 }, testbed.Patience, time.Millisecond)
		assert.Less(t, g.Stats()[0].Channels, clients)
		for range clients {
			_, err := l.Accept()
			require.NoError(t, err)
		}
	})
}

func TestTakeKeepsTheBytesAlreadyRead(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		taken := make(chan *netconn.Conn, 1)
		client := bed.Dial(bed.Serve(func(p *engine.Pipeline) {
			p.AddLast(engine.Named("lines", frame.NewDecoder(frame.Lines{})), engine.OnRead(func(_ *engine.Context, line *bufpool.Buf) error {
				conn, err := netconn.Take(p.Get("lines"), line)
				taken <- conn
				return err
			}))
		}))
		_, err := io.WriteString(client, "one\ntwo\nthree")
		require.NoError(t, err)
		require.NoError(t, client.(*net.TCPConn).CloseWrite())
		conn := testbed.Receive(t, taken)
		defer conn.Close()
		got, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Equal(t, "onetwo\nthree", string(got))
	})
}

func TestEchoAllocatesNothing(t *testing.T) {
	if build.Checked {
		t.Skip("checked builds allocate")
	}
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		client, server := connect(bed, bed.Group(engine.Config{}))
		defer server.Close()
		go func() { _, _ = io.Copy(server, server) }()
		message := make([]byte, 64)
		assert.Zero(t, testing.AllocsPerRun(500, func() {
			_ = client.SetDeadline(time.Now().Add(testbed.Patience))
			_, _ = client.Write(message)
			if _, err := io.ReadFull(client, message); err != nil {
				t.Error(err)
			}
		}))
	})
}

func ExampleListen() {
	g, _ := engine.NewGroup(engine.Config{Loops: 1})
	defer func() { _ = g.Shutdown(context.Background()) }()

	listener, _ := netconn.Listen(g, "tcp", "127.0.0.1:0", nil)
	go func() {
		conn, _ := listener.Accept()
		defer conn.Close()
		fmt.Fprint(conn, "hello")
	}()

	conn, _ := net.Dial("tcp", listener.Addr().String())
	defer conn.Close()
	greeting, _ := io.ReadAll(conn)
	fmt.Println(string(greeting))
	// Output: hello
}
