package interop

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

// A webSite is a running examples/web.
type webSite struct {
	url, certFile, dataFile string
	cert                    *testcert.Cert
	data                    []byte // served as /files/data.png
}

func eachWebSite(t *testing.T, test func(*testing.T, webSite)) {
	s := webSite{cert: testcert.New(), data: testbed.Noise(2 << 20)}
	s.certFile, s.dataFile = writeTemp(t, "cert.pem", string(s.cert.CertPEM)), writeTemp(t, "data.png", string(s.data))
	secure := []string{"-cert", s.certFile, "-key", writeTemp(t, "key.pem", string(s.cert.KeyPEM))}
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		for scheme, flags := range map[string][]string{"http": nil, "https": secure} {
			t.Run(scheme, func(t *testing.T) {
				s.url = scheme + "://" + startExample(t, "web", backend, append(flags, "-dir", filepath.Dir(s.dataFile))...).Addr
				test(t, s)
			})
		}
	})
}

func TestHTTPServerWithNetHTTP(t *testing.T) {
	eachWebSite(t, func(t *testing.T, s webSite) {
		client := &http.Client{
			Timeout:   testbed.Patience,
			Transport: &http.Transport{TLSClientConfig: s.cert.Client(), ExpectContinueTimeout: 2 * testbed.Patience, MaxConnsPerHost: 1},
		}
		defer client.CloseIdleConnections()
		dials := 0
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{ConnectStart: func(_, _ string) { dials++ }})
		want := func(status int, wanted []byte, method, path string, body io.Reader, field ...string) http.Header {
			request, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
			require.NoError(t, err)
			if field != nil {
				request.Header.Set(field[0], field[1])
			}
			response, err := client.Do(request)
			require.NoError(t, err)
			defer response.Body.Close()
			got, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			assert.Equal(t, status, response.StatusCode, "%s %s", method, path)
			assert.True(t, bytes.Equal(wanted, got), "%s %s: %d bytes", method, path, len(got))
			return response.Header
		}

		assert.Equal(t, "text/plain", want(200, []byte("Hello, World!"), "DELETE", "/", strings.NewReader("ignored")).Get("Content-Type"))
		want(200, nil, "HEAD", "/", nil)
		want(404, []byte("Not Found\n"), "GET", "/none", nil)
		want(200, []byte("a"), "POST", "/echo", strings.NewReader("a"), "Expect", "100-continue")
		want(200, s.data, "POST", "/echo", io.MultiReader(bytes.NewReader(s.data))) // hides the length
		header := want(200, s.data, "GET", "/files/data.png", nil)
		assert.Equal(t, "image/png", header.Get("Content-Type"))
		want(206, s.data[1000:], "GET", "/files/data.png", nil, "Range", "bytes=1000-")
		want(304, nil, "GET", "/files/data.png", nil, "If-None-Match", header.Get("ETag"))
		assert.LessOrEqual(t, dials, 2, "net/http may drop a connection whose reply came before its upload had ended")
	})
}

func TestHTTPServerWithCurl(t *testing.T) {
	path := program(t, "curl", "apt-get install curl")
	eachWebSite(t, func(t *testing.T, s webSite) {
		curl := func(want []byte, args ...string) {
			cmd := exec.Command(path, append([]string{"-q", "-sSf", "--http1.1", "--noproxy", "*", "-m", "20", "--cacert", s.certFile}, args...)...)
			var complaint strings.Builder
			cmd.Stdin, cmd.Stderr = bytes.NewReader(s.data), &complaint
			got, err := cmd.Output()
			require.NoError(t, err, "%v: %s", args, &complaint)
			assert.True(t, bytes.Equal(want, got), "%v: %d bytes: %.40q", args, len(got), got)
		}
		curl([]byte("Hello, World!1Hello, World!0"), "-w", "%{num_connects}", s.url+"/", s.url+"/")
		curl(s.data, "--expect100-timeout", "30", "-T", s.dataFile, s.url+"/echo")
		curl(s.data, "-T", "-", s.url+"/echo")
		curl(s.data, "--http1.0", "--no-alpn", s.url+"/files/data.png")
		curl(s.data[5:100_000], "-r", "5-99999", s.url+"/files/data.png")
	})
}

func TestHTTPClientWithNetHTTP(t *testing.T) {
	data, cert := testbed.Noise(1<<20), testcert.New()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Seen", r.Method+" "+r.URL.Path+" "+r.Trailer.Get("Sum"))
		w.Header().Set("Trailer", "Done")
		_, _ = w.Write(body)
		w.Header().Set("Done", "yes")
	})
	for name, secure := range map[string]bool{"http": false, "https": true} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				server := httptest.NewUnstartedServer(echo)
				if secure {
					server.Listener = tls.NewListener(server.Listener, cert.Server())
				}
				server.Start()
				defer server.Close()

				var streamed bytes.Buffer
				ended := make(chan struct{})
				collect := engine.OnRead(func(_ *engine.Context, msg any) error {
					switch m := msg.(type) {
					case *http1.Response:
						streamed.Write(m.Header.Get("seen"))
					case *bufpool.Buf:
						streamed.Write(m.Bytes())
					case *http1.End:
						close(ended)
					}
					return nil
				})
				ch := testbed.Await(t, bed.Group(engine.Config{}).Dial(t.Context(), "tcp", server.Listener.Addr().String(), func(p *engine.Pipeline) {
					if secure {
						p.AddLast(tlscodec.Client(cert.Client(), nil))
					}
					p.AddLast(http1.Client(nil), collect)
				}, nil))

				head := http1.Do(ch, &http1.Request{Method: "HEAD", Target: "/a"}, 0)
				whole := http1.Do(ch, &http1.Request{Method: "PUT", Body: data}, len(data))
				assert.Equal(t, "HEAD /a", string(testbed.Await(t, head).Header.Get("Seen")))
				assert.True(t, bytes.Equal(data, testbed.Await(t, whole).Body))
				assert.Equal(t, "yes", string(testbed.Await(t, whole).Trailer.Get("Done")))

				request, end := &http1.Request{Method: "POST", ContentLength: -1}, new(http1.End)
				request.Header.Add("Connection", "close")
				end.Trailer.Add("Sum", "7")
				for _, msg := range []any{request, data[:10], data[10:], end} {
					require.NoError(t, ch.Write(msg))
				}
				testbed.Receive(t, ended)
				assert.True(t, streamed.String() == "POST / 7"+string(data))
				testbed.Receive(t, ch.Closed().Done())
			})
		})
	}
}
