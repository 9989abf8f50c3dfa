package http1

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/web"
)

// A parser that started over for each byte would not finish these within the test's timeout.
func TestAByteAtATimeIsLinear(t *testing.T) {
	const size = 1 << 20
	long, many := strings.Repeat("a", size), strings.Repeat("A: b\r\n", size/6)
	limits := &web.Limits{MaxRequestLine: 3 * size, MaxHeaderBytes: 3 * size, MaxHeaderFields: size, MaxChunkExtension: 3 * size}
	trickle := func(input string, parse func(*section, []byte) error) {
		s, b := &section{limits: limits, unfolds: true}, []byte(input)
		for n := 1; n < len(b); n++ {
			if err := parse(s, b[:n]); !errors.Is(err, bufpool.ErrShort) {
				require.Fail(t, "the parser did not wait", "at %d: %v", n, err)
			}
		}
		require.NoError(t, parse(s, b))
	}

	var request web.Request
	for _, head := range []string{long + " /" + long + " HTTP/1.0\r\n", "GET / HTTP/1.0\r\n" + long + ":" + long + "\r\n", "GET / HTTP/1.0\r\n" + many} {
		trickle(head+"\r\n", func(s *section, b []byte) error {
			_, err := s.parseRequest(b, &request, new(terms))
			return err
		})
	}
	var response Response
	trickle("HTTP/1.1 200 "+long+"\r\nA: b\r\n"+strings.Repeat(" c\r\n", size/4)+"\r\n", func(s *section, b []byte) error {
		_, err := s.parseResponse(b, &response)
		return err
	})
	var view bufpool.View
	for state, input := range map[bodyState]string{atChunk: "1;" + long + "\r\n", inTrailer: many + "\r\n"} {
		d := &bodyDecoder{state: state}
		trickle(input, func(s *section, b []byte) error { return d.step(view.OfBytes(b), s, func(*bufpool.Buf, bool) {}) })
	}
}
