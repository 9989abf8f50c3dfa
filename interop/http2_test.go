package interop

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

// An http2Site is a running example. Both greet at / and echo at /echo.
type http2Site struct {
	webSite
	servesFiles bool
}

func eachHTTP2Site(t *testing.T, test func(*testing.T, http2Site)) {
	t.Run("web", func(t *testing.T) {
		eachWebSite(t, func(t *testing.T, s webSite) { test(t, http2Site{s, true}) })
	})
	t.Run("stdhttp", func(t *testing.T) {
		s := webSite{cert: testcert.New(), data: testbed.Noise(2 << 20)}
		s.certFile, s.dataFile = writeTemp(t, "cert.pem", string(s.cert.CertPEM)), writeTemp(t, "data", string(s.data))
		for scheme, flags := range map[string][]string{"http": nil, "https": certificateFlags(t, s.cert)} {
			t.Run(scheme, func(t *testing.T) {
				s.url = scheme + "://" + startExample(t, "stdhttp", engine.Epoll, flags...).Addr
				test(t, http2Site{webSite: s})
			})
		}
	})
}

// outputOf runs a client, which must succeed.
func outputOf(t *testing.T, path string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	require.NoError(t, err, "%s %v: %s", filepath.Base(path), args, &complaint)
	return string(out)
}

func TestHTTP2WithNetHTTP(t *testing.T) {
	eachHTTP2Site(t, func(t *testing.T, s http2Site) {
		transport := &http.Transport{TLSClientConfig: s.cert.Client(), Protocols: new(http.Protocols), ExpectContinueTimeout: 2 * testbed.Patience}
		transport.Protocols.SetHTTP2(true)
		transport.Protocols.SetUnencryptedHTTP2(true)
		defer transport.CloseIdleConnections()
		client := &http.Client{Transport: transport, Timeout: testbed.Patience}
		want := func(wanted []byte, method, path string, body io.Reader, field ...string) {
			request, _ := http.NewRequestWithContext(t.Context(), method, s.url+path, body)
			if field != nil {
				request.Header.Set(field[0], field[1])
			}
			if response, err := client.Do(request); assert.NoError(t, err) {
				defer response.Body.Close()
				got, err := io.ReadAll(response.Body)
				assert.NoError(t, err)
				assert.Equal(t, "HTTP/2.0", response.Proto)
				assert.True(t, bytes.Equal(wanted, got), "%s %s: %s, %d bytes", method, path, response.Status, len(got))
			}
		}
		want(nil, "HEAD", "/", nil)
		var all sync.WaitGroup
		all.Go(func() { want([]byte("Hello, World!"), "PUT", "/", bytes.NewReader(s.data)) })
		all.Go(func() { want([]byte("a"), "POST", "/echo", strings.NewReader("a"), "Expect", "100-continue") })
		all.Go(func() { want(s.data, "POST", "/echo", io.MultiReader(bytes.NewReader(s.data))) })
		if s.servesFiles {
			all.Go(func() { want(s.data, "GET", "/files/data.png", nil) })
			all.Go(func() { want(s.data[1000:], "GET", "/files/data.png", nil, "Range", "bytes=1000-") })
		}
		all.Wait()
	})
}

func TestHTTP2WithCurl(t *testing.T) {
	path := program(t, "curl", "apt-get install curl")
	eachHTTP2Site(t, func(t *testing.T, s http2Site) {
		curl := func(args ...string) string {
			return outputOf(t, path, append([]string{"-q", "-sSf", "--http2-prior-knowledge", "--noproxy", "*", "--cacert", s.certFile}, args...)...)
		}
		assert.Equal(t, "Hello, World!2", curl("-w", "%{http_version}", s.url))
		assert.Equal(t, "Hello, World!1.1", curl("-w", "%{http_version}", "--http1.1", s.url))
		assert.Contains(t, curl("-I", s.url), "HTTP/2 200")
		assert.Equal(t, "Hello, World!", curl("--data-binary", "@"+s.dataFile, s.url), "the body is not read")
		assert.True(t, string(s.data) == curl("-T", s.dataFile, s.url+"/echo"))
		if s.servesFiles {
			assert.Equal(t, "Not Found\n", curl("--no-fail", "-T", s.dataFile, s.url+"/none"))
			assert.True(t, string(s.data[5:100_000]) == curl("-r", "5-99999", s.url+"/files/data.png"))
		}
	})
}

func TestHTTP2WithNghttp(t *testing.T) {
	path := program(t, "nghttp", "apt-get install nghttp2-client")
	eachHTTP2Site(t, func(t *testing.T, s http2Site) {
		assert.Equal(t, strings.Repeat("Hello, World!", 3), outputOf(t, path, "--continuation", "--padding=255", "-m3", s.url))
		assert.Equal(t, strings.Repeat("Hello, World!", 3), outputOf(t, path, "-c0", "-c100", "-m3", s.url))
		assert.Equal(t, "Hello, World!", outputOf(t, path, "-w1", s.url), "a window of one byte")
		assert.True(t, string(s.data) == outputOf(t, path, "-d", s.dataFile, "--padding=100", "--trailer", "sum: 7", "--expect-continue", s.url+"/echo"))
		if s.servesFiles {
			assert.True(t, string(s.data) == outputOf(t, path, "-w12", s.url+"/files/data.png"))
		}
	})
}

func TestHTTP2WithH2load(t *testing.T) {
	path := program(t, "h2load", "apt-get install nghttp2-client")
	eachHTTP2Site(t, func(t *testing.T, s http2Site) {
		report := outputOf(t, path, "-n", "5000", "-c", "4", "-m", "250", s.url)
		assert.Contains(t, report, "status codes: 5000 2xx")
		assert.Contains(t, report, "(65000) data")
		report = outputOf(t, path, "-n", "16", "-m", "16", "-d", s.dataFile, s.url+"/echo")
		assert.Contains(t, report, "status codes: 16 2xx")
		assert.Contains(t, report, "(33554432) data")
	})
}

// exercise fetches many things at once, abandons some, and leaves in window.outcome what it saw.
const exercise = `(async () => {
	const sent = Uint8Array.from({length: 1 << 20}, (_, i) => i % 251)
	for (let i = 0; i < 50; i++) {
		const stop = new AbortController()
		fetch("/echo", {method: "POST", body: sent.subarray(0, 100000), signal: stop.signal}).then(() => stop.abort())
	}
	const greetings = Promise.all(Array.from({length: 300}, (_, i) => fetch("/?" + i).then(r => r.text())))
	const got = new Uint8Array(await (await fetch("/echo", {method: "POST", body: sent})).arrayBuffer())
	return [
		performance.getEntriesByType("navigation")[0].nextHopProtocol,
		(await greetings).filter(text => text == "Hello, World!").length,
		got.length == sent.length && got.every((b, i) => b == sent[i]),
	].join()
})().catch(String).then(outcome => window.outcome = outcome)`

func TestHTTP2InChromium(t *testing.T) {
	chromium, flags := startBrowser(t), certificateFlags(t, testcert.New())
	chromium.call(t, "", "Security.setIgnoreCertificateErrors", object{"ignore": true}) // ours is its own authority
	for _, example := range []string{"web", "stdhttp"} {
		t.Run(example, func(t *testing.T) {
			evaluate := chromium.open(t, "https://"+startExample(t, example, engine.Epoll, flags...).Addr)
			testbed.Until(t, "the page is there", func() bool { return evaluate("document.body?.textContent") == "Hello, World!" })
			evaluate(exercise)
			testbed.Until(t, "the script has ended", func() bool { return evaluate("window.outcome") != nil })
			assert.Equal(t, "h2,300,true", evaluate("window.outcome"))
		})
	}
}
