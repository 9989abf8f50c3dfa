package engine_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// A journal is what handlers saw, in order.
type journal chan string

func newJournal() journal { return make(journal, 1<<12) }

func (j journal) note(format string, args ...any) { j <- fmt.Sprintf(format, args...) }

// want takes the next entries, which must be the given ones.
func (j journal) want(t testing.TB, entries ...string) {
	t.Helper()
	for i, entry := range entries {
		require.Equal(t, entry, testbed.Receive(t, j), "entry %d of %q", i, entries)
	}
}

// wantText takes entries until they add up to text, however a stream was cut up.
func (j journal) wantText(t testing.TB, text string) {
	t.Helper()
	var got strings.Builder
	for got.Len() < len(text) {
		got.WriteString(testbed.Receive(t, j))
	}
	require.Equal(t, text, got.String())
}

// sink notes each message, and takes it.
func (j journal) sink() engine.Handler {
	return engine.OnRead(func(_ *engine.Context, msg any) error {
		j.note("%v", msg)
		return nil
	})
}

// A witness notes each callback, and passes everything on.
type witness struct {
	name    string
	journal journal
}

func (w witness) note(format string, args ...any) error {
	w.journal.note(w.name+" "+format, args...)
	return nil
}

func (w witness) OnAdd(*engine.Context) error            { return w.note("add") }
func (w witness) OnOpen(*engine.Context) error           { return w.note("open") }
func (w witness) OnClose(_ *engine.Context, cause error) { _ = w.note("close %v", cause) }
func (w witness) OnRemove(*engine.Context)               { _ = w.note("remove") }

func (w witness) OnRead(c *engine.Context, msg any) error {
	defer c.FireRead(msg)
	return w.note("read %v", msg)
}

func (w witness) OnEvent(c *engine.Context, event any) error {
	defer c.FireEvent(event)
	return w.note("event %T%v", event, event)
}

func (w witness) OnError(_ *engine.Context, err error) error {
	_ = w.note("error %v", err)
	return err
}

var swallow = engine.OnRead(func(*engine.Context, any) error { return nil })

// eachByte passes on each byte as a string, as a decoder would: it stops for a pause, and hands its
// unread bytes on when it is removed.
type eachByte struct {
	engine.Stateful
	unread []byte
}

func (d *eachByte) OnRead(c *engine.Context, msg any) error {
	d.unread = append(d.unread, msg.(*bufpool.Buf).Bytes()...)
	return d.OnResume(c)
}

func (d *eachByte) OnResume(c *engine.Context) error {
	for len(d.unread) > 0 && !c.Paused() && !c.Removed() {
		first := string(d.unread[:1])
		d.unread = d.unread[1:]
		c.FireRead(first)
	}
	return nil
}

func (d *eachByte) OnRemove(c *engine.Context) {
	if len(d.unread) > 0 {
		c.FireRead(new(bufpool.View).OfBytes(d.unread))
	}
}

// bytewise builds a pipeline of an eachByte, named "decoder", and then the handlers.
func bytewise(handlers ...engine.Handler) engine.Init {
	return func(p *engine.Pipeline) {
		p.AddLast(engine.Named("decoder", new(eachByte)))
		p.AddLast(handlers...)
	}
}

// A duplex is both ends of one connection.
type duplex struct {
	group          *engine.Group
	listener       *engine.Listener
	server, client *engine.Channel
	replies        journal // what the client has read
}

func newDuplex(b *testbed.Bed, server engine.Init) *duplex {
	d := &duplex{group: b.Group(engine.Config{}), replies: newJournal()}
	accepted := make(chan *engine.Channel, 16)
	d.listener = b.Listen(d.group, func(p *engine.Pipeline) {
		server(p)
		accepted <- p.Channel()
	}, nil)
	d.client = b.Connect(d.group, d.listener, testbed.Handlers(d.replies.sink()))
	d.server = testbed.Receive(b.T, accepted)
	return d
}

func (d *duplex) send(t testing.TB, text string) {
	t.Helper()
	require.NoError(t, d.client.Write(text))
}

// runOn calls f on l, and waits for it.
func runOn(t testing.TB, l *engine.Loop, f func()) {
	t.Helper()
	testbed.Await(t, engine.Submit(l, func() (struct{}, error) {
		f()
		return struct{}{}, nil
	}))
}

// occupy keeps l in a task until the function that it returns is called.
func occupy(t testing.TB, l *engine.Loop) (release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	require.NoError(t, l.Execute(func() {
		close(entered)
		<-released
	}))
	testbed.Receive(t, entered)
	return func() { close(released) }
}

// failureOf waits for a future and returns its error.
func failureOf[T any](t testing.TB, f *engine.Future[T]) error {
	t.Helper()
	_, err := testbed.Outcome(t, f)
	return err
}

func shutDownCleanly(t testing.TB, g *engine.Group) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	require.NoError(t, g.Shutdown(ctx))
}

func wantEchoOf(t testing.TB, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
	got := make([]byte, len(text))
	_, err = io.ReadFull(conn, got)
	require.NoError(t, err)
	require.Equal(t, text, string(got))
}

func oneLoop(b *testbed.Bed) *engine.Loop { return b.Group(engine.Config{}).Next() }
