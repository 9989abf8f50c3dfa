package http1_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

var tight = &web.Limits{MaxRequestLine: 48, MaxHeaderBytes: 96, MaxHeaderFields: 4, MaxChunkExtension: 24}

var goodRequests = map[string]string{
	get("/a%20b?q=%20"): `GET h /a b q=%20 HTTP/1.1 [{Host h}] "" []`,
	"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n":           `GET  /  HTTP/1.0 [{Connection Keep-Alive}] "" []`,
	"\r\n\r\nPURGE / HTTP/1.7\r\nhOsT:\t h \t\r\nE:\r\n\r\n":     `PURGE h /  HTTP/1.1 [{hOsT h} {E }] "" []`,
	get("HTTP://a.b:80?x"):                                       `GET a.b:80 / x HTTP/1.1 [{Host h}] "" []`,
	head("OPTIONS", "*", "A: \xff\tb\r\n"):                       "OPTIONS h *  HTTP/1.1 [{Host h} {A \xff\tb}] \"\" []",
	head("PUT", "/", "content-LENGTH:003 \r\n") + "abc" + "\r\n": `PUT h /  HTTP/1.1 [{Host h} {content-LENGTH 003}] "abc" []`,
	head("PUT", "/", "transfer-encoding:\tChunked\r\n") + "1;a=\"b\"\r\na\r\n0A \r\n0123456789\r\n0\r\nT: v\r\n\r\n": `PUT h /  HTTP/1.1 [{Host h} {transfer-encoding Chunked}] "a0123456789" [{T v}]`,
}

// lastChunk completes a bad request, so that what follows it is not refused in its place.
const lastChunk = "0\r\n\r\n"

var badRequests = map[string]int{
	"\x16\x03\x01":                        400,
	" GET / HTTP/1.1\r\n":                 400,
	"GET  / HTTP/1.1\r\n":                 400,
	"GET /\r\n":                           400,
	"GET / HTTP/1.1\nHost: h\n\n":         400,
	"GET / HTTP/1.1 \r\n":                 400,
	"GET / http/1.1\r\n":                  400,
	"GET /\x00 HTTP/1.1\r\n":              400,
	"GET / HTTP/2.0\r\n":                  505,
	"GET / HTTP/1.1\r\n\r\n":              400,
	"GET / HTTP/1.1\r\nHost: a b\r\n\r\n": 400,
	get("a"):                              400,
	get("*"):                              400,
	get("/%zz"):                           400,
	get("ftp://h/"):                       400,
	get("http://u@h/"):                    400,
	head("CONNECT", "/", ""):              400,
	get("/" + strings.Repeat("a", 33)):    414,

	head("GET", "/", "Host: h\r\n"):                        400,
	head("GET", "/", "A : b\r\n"):                          400,
	head("GET", "/", ": b\r\n"):                            400,
	head("GET", "/", "A\r\n"):                              400,
	head("GET", "/", "A: b\r\n c\r\n"):                     400,
	head("GET", "/", "A: b\rc\r\n"):                        400,
	head("GET", "/", "A: b\nC: d\r\n"):                     400,
	head("GET", "/", "A: 01234567\x7f\r\n"):                400,
	head("GET", "/", "Expect: more\r\n"):                   417,
	head("GET", "/", strings.Repeat("A: b\r\n", 4)):        431,
	head("GET", "/", "A: "+strings.Repeat("b", 81)+"\r\n"): 431,

	head("PUT", "/", "Content-Length: +1\r\n"):                                          400,
	head("PUT", "/", "Content-Length:\r\n"):                                             400,
	head("PUT", "/", "Content-Length: 1, 1\r\n"):                                        400,
	head("PUT", "/", "Content-Length: 9223372036854775808\r\n"):                         400,
	head("PUT", "/", "Content-Length: 1\r\nContent-Length: 2\r\n"):                      400,
	head("PUT", "/", "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n") + lastChunk: 400,
	head("PUT", "/", "Transfer-Encoding: chunked, gzip\r\n") + lastChunk:                400,
	head("PUT", "/", "Transfer-Encoding: identity\r\n") + lastChunk:                     400,
	head("PUT", "/", "Transfer-Encoding:\r\n") + lastChunk:                              400,
	head("PUT", "/", strings.Repeat("Transfer-Encoding: chunked\r\n", 2)) + lastChunk:   400,
	head("PUT", "/", "Transfer-Encoding: gzip, chunked\r\n"):                            501,
	head("CONNECT", "h:1", "Content-Length: 1\r\n"):                                     400,
	"PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n" + lastChunk:                  400,

	chunkedHead + "\r\n":                                  400,
	chunkedHead + "0x1\r\n":                               400,
	chunkedHead + "-1\r\n":                                400,
	chunkedHead + "1\na\r\n" + lastChunk:                  400,
	chunkedHead + "1;a\rb\r\na\r\n" + lastChunk:           400,
	chunkedHead + "1\r\nab\r\n" + lastChunk:               400,
	chunkedHead + "1\r\na\n0\r\n\r\n":                     400,
	chunkedHead + "8000000000000000\r\n":                  400,
	chunkedHead + "0\r\nT v\r\n\r\n":                      400,
	chunkedHead + "1;" + strings.Repeat("e", 22):          413,
	chunkedHead + "0\r\n" + strings.Repeat("T: v\r\n", 5): 431,
}

// outcome returns all that a server sends for pieces and then the end of the input.
func outcome(t testing.TB, pieces []string) string {
	c := serve(t, describe, tight)
	defer c.Finish()
	c.Feed(pieces...)
	c.EndInput()
	require.True(t, c.OutputEnded())
	require.Empty(t, c.Log())
	return c.output()
}

func TestGoodRequestsUnderEverySplit(t *testing.T) {
	for request, want := range goodRequests {
		whole := outcome(t, []string{request + get("/next")})
		assert.Contains(t, whole, "\r\n\r\n"+want+"HTTP/1.1 200 OK")
		for pieces := range enginetest.Splits(request + get("/next")) {
			require.Equal(t, whole, outcome(t, pieces), "%q", pieces)
		}
	}
}

func TestBadRequestsUnderEverySplit(t *testing.T) {
	for request, want := range badRequests {
		c := serve(t, describe, tight)
		refusal := c.ask(request + get("/smuggled"))
		assert.Equal(t, []int{want}, statuses(refusal), "%q", request)
		assert.Contains(t, refusal, "Connection: close\r\n")
		assert.True(t, c.OutputEnded(), "%q", request)
		for pieces := range enginetest.Splits(request) {
			require.Equal(t, refusal, outcome(t, append(pieces, get("/smuggled"))), "%q", pieces)
		}
	}
}

func TestTheRefusalOfHEADHasNoBody(t *testing.T) {
	for _, request := range []string{"HEAD / HTTP/1.1\r\n\r\n", head("HEAD", "/"+strings.Repeat("a", 48), ""), "HEAD / HTTP/1.1\r\nA"} {
		assert.Regexp(t, `^HTTP/1.1 4[^$]*\r\n\r\n$`, outcome(t, []string{request}))
	}
	assert.Contains(t, outcome(t, []string{head("HEAD", "/", "") + "?"}), "malformed request line")
}

func TestRequestsAtTheLimitsAreServed(t *testing.T) {
	for _, request := range []string{
		get("/" + strings.Repeat("a", 32)),
		head("GET", "/", strings.Repeat("A: b\r\n", 3)),
		head("GET", "/", "A: "+strings.Repeat("b", 80)+"\r\n"),
		chunkedHead + "0;" + strings.Repeat("e", 20) + "\r\n\r\n",
	} {
		assert.Equal(t, []int{200}, statuses(outcome(t, []string{request})), "%q", request)
	}
}

func TestABodyOfExtensionsIsRefused(t *testing.T) {
	chunk := func(extension int) string { return "1;" + strings.Repeat("e", extension) + "\r\nx\r\n" }
	assert.Equal(t, []int{413}, statuses(serve(t, describe, nil).ask(chunkedHead+strings.Repeat(chunk(1000), 10))))
	assert.Equal(t, []int{200}, statuses(serve(t, describe, nil).ask(chunkedHead+strings.Repeat(chunk(100), 500)+"0\r\n\r\n")))
}

func TestARequestThatIsCutShortGets400(t *testing.T) {
	request := chunkedHead + "1\r\na\r\n0\r\n\r\n"
	for n := 1; n < len(request); n++ {
		assert.Equal(t, []int{400}, statuses(outcome(t, []string{request[:n]})), "%q", request[:n])
	}
}

func FuzzServer(f *testing.F) {
	for request := range goodRequests {
		f.Add(request, uint8(1))
	}
	for request := range badRequests {
		f.Add(request, uint8(7))
	}
	f.Add("GET  ", uint8(1))
	f.Add("HEAD /", uint8(1))
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		require.Equal(t, outcome(t, []string{input}), outcome(t, cut(input, size)))
	})
}

func cut(input string, size uint8) (pieces []string) {
	for piece := range slices.Chunk([]byte(input), int(size)+1) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}
