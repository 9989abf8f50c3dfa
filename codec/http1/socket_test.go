package http1_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

var cert = testcert.New()

// A site is a server on real sockets.
type site struct {
	*testbed.Bed
	group    *engine.Group
	listener *engine.Listener
	secure   bool
}

// onSockets runs test on each backend, plain and under TLS.
func onSockets(t *testing.T, h web.Handler, test func(*testing.T, *site)) {
	for name, secure := range map[string]bool{"plain": false, "tls": true} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
				s, config := &site{Bed: b, group: b.Group(engine.Config{}), secure: secure}, cert.Server()
				s.listener = b.Listen(s.group, func(p *engine.Pipeline) {
					if secure {
						p.AddLast(tlscodec.Server(config, nil))
					}
					p.AddLast(http1.Server(h, nil))
				}, nil)
				test(t, s)
				assert.Empty(t, b.Log.String())
			})
		})
	}
}

type peer struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func (s *site) dial() *peer { return s.over(s.Dial(s.listener)) }

func (s *site) over(conn net.Conn) *peer {
	if s.secure {
		conn = tls.Client(conn, cert.Client())
	}
	return &peer{conn, s.T, bufio.NewReader(conn)}
}

func (p *peer) send(text string) {
	_, err := io.WriteString(p, text)
	require.NoError(p.t, err)
}

func (p *peer) expect(method string, status int) (body string) {
	r, err := http.ReadResponse(p.in, &http.Request{Method: method})
	require.NoError(p.t, err)
	require.Equal(p.t, status, r.StatusCode)
	all, err := io.ReadAll(r.Body)
	require.NoError(p.t, err)
	return string(all)
}

// sendBeside writes until all has gone or the test closes the connection.
func (p *peer) sendBeside(pieces ...[]byte) {
	go func() { _, _ = (*net.Buffers)(&pieces).WriteTo(p.Conn) }()
}

func TestAnOversizedUploadReadsItsRefusal(t *testing.T) {
	body := make([]byte, 16<<20)
	onSockets(t, web.Gather(256<<10, hello), func(_ *testing.T, s *site) {
		for range 3 {
			for _, start := range []string{postHead("/", len(body)), chunkedHead + "1000000\r\n"} {
				p := s.dial()
				p.sendBeside([]byte(start), body)
				p.expect("POST", 413)
				p.Close()
			}
		}
	})
}

func TestAClientThatWritesBeforeItReadsGetsItsRefusal(t *testing.T) {
	onSockets(t, web.Gather(10, hello), func(_ *testing.T, s *site) {
		p := s.dial()
		p.send(post("/", strings.Repeat("x", 8<<20)))
		p.expect("POST", 413)
	})
}

func TestAnIgnoredBodyIsNotTakenForARequest(t *testing.T) {
	onSockets(t, web.Route(web.Routes{"/": hello, "/off": web.Offload(hello), "/echo": echo}), func(t *testing.T, s *site) {
		p := s.dial()
		for _, target := range []string{"/", "/off"} {
			p.send(post(target, strings.Repeat(get("/missing"), 2<<10)) + post("/echo", "next"))
			p.expect("POST", 200)
			assert.Equal(t, "next", p.expect("POST", 200))
		}
	})
}

func TestPipelinedRepliesKeepTheirOrder(t *testing.T) {
	slow, replies := detaching()
	hinted := func(w *web.Reply, r *web.Request) error {
		_ = w.Interim(103, fields("Link", "</a>"))
		return hello(w, r)
	}
	onSockets(t, web.Route(web.Routes{"/": hello, "/slow": slow, "/hinted": hinted}), func(t *testing.T, s *site) {
		p := s.dial()
		p.send(get("/slow") + head("HEAD", "/hinted", "") + get("/"))
		require.NoError(t, testbed.Receive(t, replies).Text(200, "slow"))
		assert.Equal(t, "slow", p.expect("GET", 200))
		p.expect("HEAD", 103)
		p.expect("HEAD", 200)
		assert.Equal(t, "Hello, World!", p.expect("GET", 200))
	})
}

func TestShutdownFinishesTheBusyAndClosesTheRest(t *testing.T) {
	slow, replies := detaching()
	onSockets(t, web.Route(web.Routes{"/": hello, "/slow": slow}), func(t *testing.T, s *site) {
		silent, halfway := s.Dial(s.listener), s.Dial(s.listener)
		_, err := io.WriteString(halfway, map[bool]string{false: "GET /", true: "\x16\x03\x01"}[s.secure])
		require.NoError(t, err)
		idle, busy := s.dial(), s.dial()
		idle.send(get("/"))
		idle.expect("GET", 200)
		busy.send(get("/slow"))
		w := testbed.Receive(t, replies)

		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
		defer cancel()
		stopped := make(chan error)
		go func() { stopped <- s.group.Shutdown(ctx) }()
		_, err = idle.in.ReadByte()
		require.ErrorIs(t, err, io.EOF)
		require.NoError(t, w.Text(200, "done"))
		assert.Equal(t, "done", busy.expect("GET", 200))
		assert.NoError(t, <-stopped)
		for _, conn := range []net.Conn{silent, halfway} {
			_, err = io.ReadAll(conn)
			assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		}
	})
}

func TestLargeBodiesStreamBothWays(t *testing.T) {
	body := testbed.Noise(3 << 20)
	onSockets(t, web.Route(web.Routes{"/": echo, "/off": web.Offload(echo)}), func(t *testing.T, s *site) {
		p := s.dial()
		for _, target := range []string{"/", "/off"} {
			p.sendBeside([]byte(postHead(target, len(body))), body)
			assert.True(t, string(body) == p.expect("POST", 200), target)
		}
	})
}

func TestTheContextEndsWhenTheClientLeaves(t *testing.T) {
	events := make(chan error, 1)
	onSockets(t, web.Offload(func(_ *web.Reply, r *web.Request) error {
		events <- nil
		<-r.Context().Done()
		events <- context.Cause(r.Context())
		return r.Context().Err()
	}), func(t *testing.T, s *site) {
		p := s.dial()
		p.send(get("/"))
		require.NoError(t, testbed.Receive(t, events))
		p.Close()
		assert.ErrorIs(t, testbed.Receive(t, events), web.ErrClientLeft)
	})
}

func TestFilesKeepTheirPlaceAmongReplies(t *testing.T) {
	dir, content := t.TempDir(), testbed.Noise(1<<20+1)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.png"), content, 0o600))
	require.NoError(t, os.Symlink("a.png", filepath.Join(dir, "link")))
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	onSockets(t, web.Files(root), func(t *testing.T, s *site) {
		p := s.dial()
		p.send(get("/a.png") + get("/none") + get("/link") + head("GET", "/a.png", "Range: bytes=5-9\r\nConnection: close\r\n"))
		assert.True(t, string(content) == p.expect("GET", 200))
		p.expect("GET", 404)
		assert.True(t, string(content) == p.expect("GET", 200))
		assert.Equal(t, string(content[5:10]), p.expect("GET", 206))
	})
}
