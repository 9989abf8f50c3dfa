package tlscodec_test

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var cert = testcert.New()

// A wire is the far end of a test channel, as a connection for crypto/tls.
type wire struct {
	net.Conn
	ch      *enginetest.Channel
	arrived []byte
	queued  []byte // written, and fed by the next Read or flush
	split   func(p []byte) [][]byte
}

func (w *wire) Write(p []byte) (int, error) {
	w.queued = append(w.queued, p...)
	return len(p), nil
}

// take returns what has been written and not yet fed.
func (w *wire) take() (p []byte) {
	p, w.queued = w.queued, nil
	return p
}

func (w *wire) flush() {
	if w.split == nil {
		w.ch.FeedBytes(w.take())
		return
	}
	w.ch.FeedBytes(w.split(w.take())...)
}

func (w *wire) Read(p []byte) (int, error) {
	w.flush()
	w.ch.Await(func() bool {
		over := w.ch.OutputEnded() || w.ch.Closed()
		w.arrived = append(w.arrived, w.ch.Written()...)
		return len(w.arrived) > 0 || over
	})
	if len(w.arrived) == 0 {
		return 0, errCut
	}
	n := copy(p, w.arrived)
	w.arrived = w.arrived[n:]
	return n, nil
}

// errCut is the end of a wire, so that [io.EOF] can only come from close_notify.
var errCut = io.ErrClosedPipe

// A peer is crypto/tls on a wire.
type peer struct {
	*tls.Conn
	t    testing.TB
	wire *wire
	ch   *enginetest.Channel
}

func newPeer(t testing.TB, ch *enginetest.Channel, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *peer {
	idle, _ := net.Pipe() // for the methods that a wire has no use for
	w := &wire{Conn: idle, ch: ch}
	return &peer{Conn: side(w, config), t: t, wire: w, ch: ch}
}

func (p *peer) established() bool { return tlscodec.State(p.ch.Channel()) != nil }

// shake completes the handshake on both sides.
func (p *peer) shake() *peer {
	p.t.Helper()
	require.NoError(p.t, p.Handshake())
	p.wire.flush()
	p.ch.Await(p.established)
	p.ch.Settle()
	return p
}

// seal returns a record for each text, without sending them.
func (p *peer) seal(texts ...string) []byte {
	p.t.Helper()
	for _, text := range texts {
		_, err := io.WriteString(p, text)
		require.NoError(p.t, err)
	}
	return p.wire.take()
}

func (p *peer) send(texts ...string) {
	p.t.Helper()
	p.wire.queued = p.seal(texts...)
	p.wire.flush()
}

func (p *peer) closeNotify() []byte {
	p.t.Helper()
	require.NoError(p.t, p.CloseWrite())
	return p.wire.take()
}

func (p *peer) want(text string) {
	p.t.Helper()
	got := make([]byte, len(text))
	_, err := io.ReadFull(p, got)
	require.NoError(p.t, err)
	require.True(p.t, text == string(got), "got %.40q, want %.40q", got, text)
}

func (p *peer) wantCloseNotify() {
	p.t.Helper()
	rest, err := io.ReadAll(p)
	require.NoError(p.t, err)
	require.Empty(p.t, rest)
}

func (p *peer) plaintext() string { return strings.Join(p.ch.Strings(), "") }

// A role is the handler's side of a connection, and a version.
type role struct {
	client  bool
	version uint16
}

var server13 = role{version: tls.VersionTLS13}

func eachRole(t *testing.T, test func(*testing.T, role)) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run("server "+tls.VersionName(version), func(t *testing.T) { test(t, role{false, version}) })
		t.Run("client "+tls.VersionName(version), func(t *testing.T) { test(t, role{true, version}) })
	}
}

// configs returns the handler's and the peer's.
func (r role) configs() (ours, theirs *tls.Config) {
	if ours, theirs = cert.Server(), cert.Client(); r.client {
		ours, theirs = theirs, ours
	}
	theirs.MaxVersion, theirs.CurvePreferences = r.version, []tls.CurveID{tls.X25519}
	return ours, theirs
}

// start returns the peer of a new channel, before the handshake.
func (r role) start(t testing.TB, handlers ...engine.Handler) *peer {
	ours, theirs := r.configs()
	return r.startWith(t, ours, theirs, nil, handlers...)
}

func (r role) startWith(t testing.TB, ours, theirs *tls.Config, options *tlscodec.Options, handlers ...engine.Handler) *peer {
	handler, side := tlscodec.Server, tls.Client
	if r.client {
		handler, side = tlscodec.Client, tls.Server
	}
	ch := enginetest.New(t, append([]engine.Handler{engine.Named("tls", handler(ours, options))}, handlers...)...)
	return newPeer(t, ch, side, theirs)
}

// noise returns n bytes in which a lost or misplaced piece shows.
func noise(n int) string { return string(testbed.Noise(n)) }

func settled(p *engine.Promise) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}
