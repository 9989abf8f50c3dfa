package http1_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/web"
)

// A choice is one spelling of a part of a request. If we treat it otherwise than net/http's parser,
// it says why.
type choice struct{ text, stricter, laxer string }

func plain(texts ...string) (choices []choice) {
	for _, text := range texts {
		choices = append(choices, choice{text: text})
	}
	return choices
}

const leftToServer = "net/http checks that in its server and not in its parser"

var (
	methodChoices = plain("POST", "GET", "get", "M-SEARCH", "G(T", "")
	targetChoices = append(plain("/", "/a/b?c=d", "/%41%2F?%zz", "/é", "//a", "/a#b", "http://o:8/p?q", "/%4", "a", "/a b", "/\x7f", ""),
		choice{text: "*", stricter: "an asterisk is for OPTIONS only"},
		choice{text: "ftp://o/", stricter: "the scheme must be HTTP's"},
		choice{text: "http://u@o/", stricter: "RFC 9110 has userinfo treated as an error"})
	versionChoices = append(plain("HTTP/1.1", "HTTP/1.2", "HTTP/1", "HTTP/1.10", "http/1.1", "HTTP/1.1 "),
		choice{text: "HTTP/2.0", stricter: leftToServer})
	hostChoices = append(plain("Host: h\r\n", "hOST:\t[::1]:80 \r\n", "Host:\r\n", "Host: h\r\nHost: h\r\n"),
		choice{text: "", stricter: leftToServer},
		choice{text: "Host: a/b\r\n", stricter: leftToServer})
	fieldChoices = append(plain("", "A: b\r\n", "a:b\r\nA:  c\t\r\n", "E:\r\n", "U: \xff\r\n", "A: \x00\r\n", "A: b\rc\r\n", "A\r\n", ": b\r\n", "é: b\r\n"),
		choice{text: "A : b\r\n", stricter: leftToServer},
		choice{text: "Expect: x\r\n", stricter: leftToServer},
		choice{text: "A: b\r\n c\r\n", stricter: "a folded line may be refused"},
		choice{text: "A: b\n", stricter: "a bare LF is ambiguous"})
	framingChoices = append(plain(
		"\r\n", "Content-Length: 2\r\n\r\nab", "content-length:02\r\nContent-Length:02\r\n\r\nab", "Content-Length: 3\r\n\r\nab",
		"Content-Length: -2\r\n\r\nab", "Content-Length: 2,2\r\n\r\nab", "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		"Content-Length:\r\n\r\n", "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "Transfer-Encoding: identity\r\n\r\n",
		chunked+"0\r\n\r\n", chunked+"2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n", chunked+"2 \r\nab\r\n0\r\n\r\n",
		chunked+"2\nab\r\n0\r\n\r\n", chunked+"2\r\nabc\r\n0\r\n\r\n", chunked+"g\r\n", chunked+"2\r\nab\r\n", chunked+" 2\r\nab\r\n0\r\n\r\n"),
		choice{text: "Content-Length: 5\r\n" + chunked + "0\r\n\r\n", stricter: "two framings are ambiguous"},
		choice{text: chunked + "2;\x01\r\nab\r\n0\r\n\r\n", stricter: "net/http skips extensions unread"},
		choice{text: chunked + "2 ;x\r\nab\r\n0\r\n\r\n", laxer: "RFC 9112 allows space before an extension"},
		choice{text: chunked + "00000000000000002\r\nab\r\n0\r\n\r\n", laxer: "a size may have any number of leading zeros"},
		choice{text: "Transfer-Encoding: ,chunked\r\n\r\n0\r\n\r\n", laxer: "RFC 9110 has empty list elements ignored"},
		choice{text: "Content-Length: 2\r\nContent-Length: 02\r\n\r\nab", laxer: "lengths are compared as numbers"})
)

const chunked = "Transfer-Encoding: chunked\r\n\r\n"

func TestParserAgreesWithNetHTTP(t *testing.T) {
	random, accepted, seen := rand.New(rand.NewPCG(1, 2)), 0, map[string]bool{}
	parts := [][]choice{methodChoices, targetChoices, versionChoices, hostChoices, fieldChoices, framingChoices}
	for range 1500 {
		var texts []any
		var stricter, laxer []string
		for _, choices := range parts {
			c := choices[0]
			if random.IntN(3) == 0 {
				c = choices[random.IntN(len(choices))]
			}
			if texts = append(texts, c.text); c.stricter != "" {
				stricter = append(stricter, c.text)
			} else if c.laxer != "" {
				laxer = append(laxer, c.text)
			}
		}
		request := fmt.Sprintf("%s %s %s\r\n%s%s%s", texts...)
		ours, theirs := readByUs(t, request), readByNetHTTP(request)
		switch {
		case len(stricter) > 0:
			require.Empty(t, ours, "%q", request)
		case len(laxer) > 0:
			require.Empty(t, theirs, "%q", request)
		default:
			require.Equal(t, theirs, ours, "%q", request)
			accepted += min(len(ours), 1)
		}
		for _, text := range append(stricter, laxer...) {
			seen[text] = seen[text] || ours != theirs
		}
	}
	assert.Greater(t, accepted, 250)
	for _, c := range slices.Concat(parts...) {
		assert.True(t, c.stricter+c.laxer == "" || seen[c.text], "%q makes no difference", c.text)
	}
}

func summary(method, host, path, query string, header, trailer http.Header, body []byte) string {
	for _, framing := range []string{"Host", "Content-Length", "Transfer-Encoding"} {
		header.Del(framing)
	}
	return fmt.Sprintf("%s %q %q %q %q %q %q", method, host, path, query, header, trailer, body)
}

// readByUs and readByNetHTTP return a request's summary, or "" if they refuse it.
func readByUs(t *testing.T, request string) (result string) {
	standard := func(fields web.Header) http.Header {
		h := http.Header{}
		for _, f := range fields {
			h.Add(string(f.Name), string(f.Value))
		}
		return h
	}
	c := serve(t, web.Gather(100, func(_ *web.Reply, r *web.Request) error {
		result = summary(r.Method, string(r.Host), string(r.Path), string(r.RawQuery), standard(r.Header), standard(r.Trailer), r.Body)
		return nil
	}), nil)
	defer c.Finish()
	c.Feed(request)
	return result
}

func readByNetHTTP(request string) string {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(request)))
	if err != nil {
		return ""
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return ""
	}
	return summary(r.Method, r.Host, r.URL.Path, r.URL.RawQuery, r.Header, r.Trailer, body)
}
