package interop

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

var (
	tlsCert = testcert.New()
	tlsText = strings.Repeat("0123456789abcdefg", 20_000)
)

func serveTLSEcho(t *testing.T, backend engine.Backend, config *tls.Config) (*testbed.Bed, *engine.Listener) {
	bed := testbed.New(t, backend, "tcp")
	return bed, bed.Serve(func(p *engine.Pipeline) { p.AddLast(tlscodec.Server(config, nil), testbed.Echo) })
}

// eachTLSSuite gives test a client's configuration for each way of protecting records.
func eachTLSSuite(t *testing.T, test func(t *testing.T, backend engine.Backend, client *tls.Config)) {
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		t.Run("TLS 1.3", func(t *testing.T) { test(t, backend, tlsCert.Client()) })
		for _, suite := range []uint16{
			tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
			tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
			tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
		} {
			client := tlsCert.Client()
			client.MaxVersion, client.CipherSuites = tls.VersionTLS12, []uint16{suite}
			t.Run(tls.CipherSuiteName(suite), func(t *testing.T) { test(t, backend, client) })
		}
	})
}

func TestTLSServerWithGosClient(t *testing.T) {
	eachTLSSuite(t, func(t *testing.T, backend engine.Backend, config *tls.Config) {
		bed, server := serveTLSEcho(t, backend, tlsCert.Server())
		conn := tls.Client(bed.Dial(server), config)
		written := make(chan error, 1)
		go func() {
			_, err := io.WriteString(conn, tlsText)
			written <- errors.Join(err, conn.CloseWrite())
		}()
		got, err := io.ReadAll(conn)
		require.NoError(t, errors.Join(err, <-written))
		assert.True(t, tlsText == string(got))
		assert.NotContains(t, bed.Log.String(), "failed")
	})
}

func TestTLSClientWithGosServer(t *testing.T) {
	eachTLSSuite(t, func(t *testing.T, backend engine.Backend, config *tls.Config) {
		bed := testbed.New(t, backend, "tcp")
		listener, err := tls.Listen("tcp", "127.0.0.1:0", tlsCert.Server())
		require.NoError(t, err)
		defer listener.Close()
		served := make(chan error, 1)
		go func() {
			conn, err := listener.Accept()
			if err == nil {
				_, err = io.Copy(conn, conn)
				err = errors.Join(err, conn.Close())
			}
			served <- err
		}()

		var got bytes.Buffer
		ch := testbed.Await(t, bed.Group(engine.Config{}).Dial(context.Background(), "tcp", listener.Addr().String(), func(p *engine.Pipeline) {
			p.AddLast(tlscodec.Client(config, &tlscodec.Options{RequireCloseNotify: true}),
				engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error { _, err := b.WriteTo(&got); return err }))
		}, nil))
		require.NoError(t, ch.Write(tlsText))
		ch.CloseWrite()
		testbed.Await(t, ch.Closed())
		assert.NoError(t, testbed.Receive(t, served))
		assert.True(t, tlsText == got.String())
	})
}

// An sClient is openssl s_client, which takes a line that starts with K, R or Q as a command.
type sClient struct {
	*child
	t     *testing.T
	stdin io.Writer
}

func startSClient(t *testing.T, address string, args ...string) sClient {
	openssl := program(t, "openssl", "apt-get install openssl")
	cmd := exec.Command(openssl, append([]string{"s_client", "-connect", address}, args...)...)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	return sClient{startChild(t, cmd), t, stdin}
}

// say types a line, and waits until the output has want.
func (s sClient) say(line, want string) {
	s.t.Helper()
	_, _ = io.WriteString(s.stdin, line+"\n") // if it has exited, the output says why
	printed := func() bool { return strings.Contains(s.Output(), want) }
	s.await(s.t, printed)
}

// finish types a last line, and returns the output and the error of the exit.
func (s sClient) finish(line string) (string, error) {
	s.t.Helper()
	_, _ = io.WriteString(s.stdin, line+"\n")
	testbed.Receive(s.t, s.Exited)
	return s.Output(), s.Err
}

func TestTLSServerWithOpenSSL(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		bed, server := serveTLSEcho(t, backend, tlsCert.Server("echo"))
		authority := writeTemp(t, "ca.pem", string(tlsCert.CertPEM))
		for flag, version := range map[string]string{"-tls1_2": "TLSv1.2", "-tls1_3": "TLSv1.3"} {
			session := writeTemp(t, "session", "")
			for _, run := range []struct{ sessionFlag, want string }{{"-sess_out", "New, "}, {"-sess_in", "Reused, "}} {
				s := startSClient(t, server.Addr().String(), flag, run.sessionFlag, session,
					"-alpn", "echo", "-CAfile", authority, "-verify_return_error", "-verify_hostname", "localhost")
				s.say("first line", "first line")
				if flag == "-tls1_3" {
					s.say("K", "KEYUPDATE")
					s.say("under new keys", "under new keys")
				}
				output, err := s.finish("Q")
				assert.NoError(t, err)
				assert.Contains(t, output, run.want+version)
				assert.Contains(t, output, "ALPN protocol: echo")
			}
		}
		assert.NotContains(t, bed.Log.String(), "failed")
	})
}

func TestTLSAlertsReachOpenSSL(t *testing.T) {
	config := tlsCert.Server("echo")
	config.ClientAuth = tls.RequireAnyClientCert
	_, server := serveTLSEcho(t, engine.Auto, config)
	identity := writeTemp(t, "client.pem", string(tlsCert.CertPEM)+string(tlsCert.KeyPEM))
	for _, test := range []struct {
		args       []string
		line, want string
	}{
		{[]string{"-alpn", "other"}, "hello", "no application protocol"},
		{[]string{"-tls1_3"}, "hello", "alert certificate required"},
		{[]string{"-tls1_2", "-cert", identity}, "R", "alert unexpected message"}, // renegotiation
	} {
		output, err := startSClient(t, server.Addr().String(), test.args...).finish(test.line)
		assert.Error(t, err)
		assert.Contains(t, output, test.want)
	}
}

func TestTLSExampleUpgradesOpenSSLAndRefusesInjection(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		server := startExample(t, "starttls", backend)
		s := startSClient(t, server.Addr, "-quiet", "-starttls", "smtp")
		s.say("hello", "250 over TLS 1.3: hello")
		output, err := s.finish("QUIT")
		assert.NoError(t, err, "it fails without close_notify")
		assert.Contains(t, output, "221 bye")

		conn, err := net.Dial("tcp", server.Addr)
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "STARTTLS\r\ninjected\r\n")
		require.NoError(t, err)
		replies, err := io.ReadAll(conn)
		assert.NoError(t, err)
		assert.Equal(t, "220 ready\r\n220 go ahead\r\n", string(replies))
	})
}
