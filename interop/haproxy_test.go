package interop

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/proxyproto"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/relay"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

// startHAProxy runs one TCP proxy. rest follows its bind address in the configuration.
func startHAProxy(t *testing.T, rest string) string {
	path, address := program(t, "haproxy", "apt-get install haproxy"), freeAddress(t)
	config := "global\n maxconn 100\n nbthread 1\n" +
		"defaults\n mode tcp\n timeout connect 20s\n timeout client 20s\n timeout server 20s\n" +
		"listen test\n bind " + address + " " + rest + "\n"
	return startServer(t, address, path, "-db", "-f", writeTemp(t, "haproxy.cfg", config)).Addr
}

func dialPatiently(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	return conn
}

// serveBehindProxy echoes, and reports the header of each connection that says anything.
func serveBehindProxy(bed *testbed.Bed) (address string, headers <-chan *proxyproto.Header) {
	seen := make(chan *proxyproto.Header, 16)
	loopback := &proxyproto.Config{Trusted: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}
	echo := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		seen <- proxyproto.Received(c.Channel())
		return c.Write(b)
	})
	return bed.Serve(func(p *engine.Pipeline) { p.AddLast(proxyproto.Server(loopback), echo) }).Addr().String(), seen
}

func wantEchoThroughProxy(t *testing.T, conn net.Conn) {
	_, err := io.WriteString(conn, "hello")
	require.NoError(t, err)
	reply, err := io.ReadAll(io.LimitReader(conn, 5))
	require.NoError(t, err)
	require.Equal(t, "hello", string(reply))
}

func TestHAProxySendsUsHeaders(t *testing.T) {
	for version, option := range map[int]string{1: "send-proxy", 2: "send-proxy-v2 proxy-v2-options crc32c"} {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				server, headers := serveBehindProxy(bed)
				conn := dialPatiently(t, startHAProxy(t, "\n server ours "+server+" "+option))
				wantEchoThroughProxy(t, conn)
				h := testbed.Receive(t, headers)
				assert.Equal(t, version, h.Version)
				assert.Equal(t, conn.LocalAddr().String(), h.Source.String())
				assert.Equal(t, conn.RemoteAddr().String(), h.Destination.String())
				_, checked := h.Value(proxyproto.CRC32C)
				assert.Equal(t, version == 2, checked)
			})
		})
	}
}

func TestHAProxySendsUsTLSFacts(t *testing.T) {
	server, headers := serveBehindProxy(testbed.New(t, engine.Auto, "tcp"))
	cert := testcert.New()
	pem := writeTemp(t, "cert.pem", string(cert.CertPEM)+string(cert.KeyPEM))
	front := startHAProxy(t, "ssl crt "+pem+" alpn h2\n unique-id-format id-7\n server ours "+server+
		" send-proxy-v2-ssl proxy-v2-options authority,unique-id,crc32c")
	wantEchoThroughProxy(t, tls.Client(dialPatiently(t, front), cert.Client("h2")))

	h := testbed.Receive(t, headers)
	for kind, want := range map[proxyproto.Type]string{proxyproto.ALPN: "h2", proxyproto.Authority: "localhost", proxyproto.UniqueID: "id-7"} {
		value, _ := h.Value(kind)
		assert.Equal(t, want, string(value))
	}
	facts, ok := h.TLS()
	require.True(t, ok)
	assert.False(t, facts.Verified)
	assert.Contains(t, facts.TLVs, proxyproto.TLV{Type: proxyproto.SSLVersion, Value: []byte("TLSv1.3")})
}

func TestHAProxyTakesOurHeaders(t *testing.T) {
	tcp := func(s string) net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(s)) }
	bed := testbed.New(t, engine.Auto, "tcp")
	// This HAProxy answers with what it has made of the header.
	haproxy := startHAProxy(t, "accept-proxy\n mode http\n http-request return status 200 content-type text/plain"+
		` lf-string "<%[src] %[src_port] %[dst] %[dst_port] %[fc_pp_authority]>"`)
	tlvs := []proxyproto.TLV{{Type: proxyproto.CRC32C}, {Type: proxyproto.Authority, Value: []byte("example.org")}}
	for want, h := range map[string]*proxyproto.Header{
		"<192.0.2.1 1 192.0.2.2 2 >":                {Version: 1, Source: tcp("192.0.2.1:1"), Destination: tcp("192.0.2.2:2")},
		"<2001:db8::1 1 2001:db8::2 2 >":            {Version: 1, Source: tcp("[2001:db8::1]:1"), Destination: tcp("[2001:db8::2]:2")},
		"<::ffff:192.0.2.1 1 2001:db8::2 2 >":       {Version: 1, Source: tcp("192.0.2.1:1"), Destination: tcp("[2001:db8::2]:2")},
		"<192.0.2.1 1 192.0.2.2 2 example.org>":     {Source: tcp("192.0.2.1:1"), Destination: tcp("192.0.2.2:2"), TLVs: tlvs},
		"<2001:db8::1 1 2001:db8::2 2 example.org>": {Source: tcp("[2001:db8::1]:1"), Destination: tcp("[2001:db8::2]:2"), TLVs: tlvs},
		"<127.0.0.1 ": {Version: 1},
		" 127.0.0.1 ": {Local: true},
	} {
		front := bed.Serve(testbed.Handlers(engine.OnOpen(func(c *engine.Context) error {
			relay.Dial(c, "tcp", haproxy, testbed.Handlers(proxyproto.Client(h)), nil)
			return nil
		})))
		conn := bed.Dial(front)
		_, err := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
		require.NoError(t, err)
		reply, err := io.ReadAll(conn)
		require.NoError(t, err, want)
		assert.Contains(t, string(reply), want)
	}
}
