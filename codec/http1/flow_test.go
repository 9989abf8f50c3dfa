package http1_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// A narrow connection makes small reads and writes, which under TLS cut through records. It notes the FIN.
type narrow struct {
	net.Conn
	piece int
	ended bool
}

func (n *narrow) Read(p []byte) (int, error) {
	size, err := n.Conn.Read(p[:min(len(p), n.piece)])
	n.ended = errors.Is(err, io.EOF)
	return size, err
}

func (n *narrow) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var size int
		size, err = n.Conn.Write(p[written:min(len(p), written+n.piece)])
		written += size
	}
	return written, err
}

func TestASlowReaderGetsAllOfTheLastReply(t *testing.T) {
	body := testbed.Noise(1 << 20)
	onSockets(t, func(w *web.Reply, _ *web.Request) error { return w.Send(200, "", body) }, func(t *testing.T, s *site) {
		raw := &narrow{Conn: s.Dial(s.listener), piece: 3000}
		p := s.over(raw)
		p.send(head("GET", "/", "Connection: close\r\n"))
		assert.True(t, string(body) == p.expect("GET", 200))
		_, err := p.in.ReadByte()
		require.ErrorIs(t, err, io.EOF)
		assert.Equal(t, !s.secure, raw.ended, "under TLS, close_notify comes first")
		_, err = raw.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF)
	})
}

func TestAReplyPastTheBacklogsLimitOutlastsAShutdown(t *testing.T) {
	body := make([]byte, 16<<20+100)
	onSockets(t, func(w *web.Reply, _ *web.Request) error { return w.Send(200, "", body) }, func(t *testing.T, s *site) {
		p, idle := s.dial(), s.dial()
		idle.send(head("HEAD", "/", ""))
		idle.expect("HEAD", 200)
		p.send(get("/"))
		_, err := p.in.Peek(1)
		require.NoError(t, err)

		stopped := make(chan error, 1)
		go func() { stopped <- s.group.Shutdown(t.Context()) }()
		_, err = idle.in.ReadByte()
		require.ErrorIs(t, err, io.EOF)
		assert.True(t, string(body) == p.expect("GET", 200))
		assert.NoError(t, testbed.Receive(t, stopped))
	})
}

func TestAnUnreadUploadIsHeldBackAndLosesNothing(t *testing.T) {
	body, requests := testbed.Noise(12<<20), make(chan *web.Request, 1)
	replies := make(chan *web.Reply, 1)
	onSockets(t, func(w *web.Reply, _ *web.Request) error {
		w, r := w.Detach()
		replies <- w
		requests <- r
		return nil
	}, func(t *testing.T, s *site) {
		raw := &diverted{Conn: s.Dial(s.listener)}
		p := s.over(raw)
		p.send(postHead("/", len(body)))
		w, r := testbed.Receive(t, replies), testbed.Receive(t, requests)

		raw.gathered = new(bytes.Buffer)
		p.send(string(body))
		wire := raw.gathered.Bytes()
		require.NoError(t, raw.Conn.(*net.TCPConn).SetWriteBuffer(64<<10))
		sent := testbed.Flood(t, raw.Conn, wire)
		go func() { _, _ = raw.Conn.Write(wire[sent:]) }() // a failure shows in the body

		got := make([]byte, len(body))
		_, err := io.ReadFull(r, got)
		require.NoError(t, errors.Join(err, w.End()))
		assert.True(t, bytes.Equal(body, got))
		p.expect("POST", 200)
	})
}

// A diverted connection gathers its writes once it has somewhere to, since one that timed out would break TLS.
type diverted struct {
	net.Conn
	gathered *bytes.Buffer
}

func (d *diverted) Write(p []byte) (int, error) {
	if d.gathered != nil {
		return d.gathered.Write(p)
	}
	return d.Conn.Write(p)
}

// Each offloaded request pauses the input behind it, and its reply resumes that.
func TestPausesBetweenRequestsThatComeInPieces(t *testing.T) {
	const rounds = 20
	requests := post("/off", "one") + chunkedHead + "3;e\r\ntwo\r\n0\r\nT: v\r\n\r\n"
	onSockets(t, web.Route(web.Routes{"/": echo, "/off": web.Offload(echo)}), func(t *testing.T, s *site) {
		for _, piece := range []int{1, 61, 1 << 16} {
			p := s.over(&narrow{Conn: s.Dial(s.listener), piece: piece})
			for range rounds {
				p.send(requests)
			}
			var got strings.Builder
			for range 2 * rounds {
				got.WriteString(p.expect("POST", 200))
			}
			assert.Equal(t, strings.Repeat("onetwo", rounds), got.String())
		}
	})
}

func TestUnderTLSOnlyCloseNotifyEndsAnUnframedResponse(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		g := bed.Group(engine.Config{})
		for notify, want := range map[bool]error{true: nil, false: io.ErrUnexpectedEOF} {
			ch := testbed.Await(t, g.Dial(t.Context(), "tcp", listener.Addr().String(), func(p *engine.Pipeline) {
				p.AddLast(tlscodec.Client(cert.Client(), nil), http1.Client(nil))
			}, nil))
			response := http1.Do(ch, &http1.Request{Host: "h"}, 10)
			raw, err := listener.Accept()
			require.NoError(t, err)
			server := tls.Server(raw, cert.Server())
			_, err = io.ReadFull(server, make([]byte, len(get("/"))))
			require.NoError(t, err)
			_, err = io.WriteString(server, okLine+"\r\nbody")
			if require.NoError(t, err); notify {
				require.NoError(t, server.CloseWrite())
			}
			require.NoError(t, raw.Close())
			_, err = testbed.Outcome(t, response)
			assert.ErrorIs(t, err, want)
		}
	})
}
