package http1_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func fields(pairs ...string) (h web.Header) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		h.Add(pairs[0], pairs[1])
	}
	return h
}

// transcript returns what a client passes on, and how its channel ends, if it sends the requests and
// gets pieces and then the end of the input.
func transcript(t testing.TB, pieces []string, requests ...any) (string, error) {
	var text strings.Builder
	c := enginetest.New(t, http1.Client(tight), engine.OnRead(func(_ *engine.Context, msg any) error {
		switch m := msg.(type) {
		case *http1.Response:
			fmt.Fprintf(&text, "<%d %s>", m.Status, m.Header)
		case *bufpool.Buf:
			text.Write(m.Bytes())
		case *http1.End:
			fmt.Fprintf(&text, "<end %s>", m.Trailer)
		}
		return nil
	}))
	defer c.Finish()
	require.NoError(t, c.Write(requests...))
	c.Feed(pieces...)
	c.EndInput()
	require.True(t, c.Closed())
	return text.String(), c.Err()
}

const okLine = "HTTP/1.1 200 OK\r\n"

var (
	aGet      = &http1.Request{}
	aHead     = &http1.Request{Method: "HEAD"}
	anUpgrade = &http1.Request{Header: fields("Upgrade", "x")}

	responses = []struct {
		requests    []any
		input, want string
		err         error
	}{
		{[]any{aGet, aGet}, reply("ab") + reply(""), "<200 [{Content-Length 2}]>ab<end []><200 [{Content-Length 0}]><end []>", nil},
		{[]any{aGet}, okLine + chunked + "1;e\r\na\r\n1\r\nb\r\n0\r\nT: v\r\n\r\n", "<200 [{Transfer-Encoding chunked}]>ab<end [{T v}]>", nil},
		{[]any{aGet}, "HTTP/1.0 200\r\nA: b\r\n\t c\r\n d\r\n\r\nto the end", "<200 [{A b c d}]>to the end<end []>", nil},
		{[]any{aHead, aGet}, "HTTP/1.1 103 \r\n\r\n" + okLine + "Content-Length: 9\r\n\r\nHTTP/1.1 304 x\r\n" + chunked,
			"<103 []><200 [{Content-Length 9}]><end []><304 [{Transfer-Encoding chunked}]><end []>", nil},
		{[]any{anUpgrade}, "HTTP/1.1 101 x\r\n\r\nraw\r\n", "<101 []>raw\r\n", nil},
		{[]any{&http1.Request{Method: "CONNECT", Target: "h:1"}}, reply("raw"), "<200 [{Content-Length 3}]>raw", nil},
		{nil, "HTTP/1.1 408 x\r\n\r\n", "", nil},

		{[]any{aGet}, "", "", io.ErrUnexpectedEOF},
		{[]any{aGet}, okLine + "Content-Length: 2\r\n\r\na", "<200 [{Content-Length 2}]>a", io.ErrUnexpectedEOF},
		{[]any{aGet}, okLine + chunked + "1\r\na\r\n", "<200 [{Transfer-Encoding chunked}]>a", io.ErrUnexpectedEOF},
		{[]any{aGet, aGet}, "HTTP/1.0 204 x\r\n\r\n" + reply(""), "<204 []><end []>", io.ErrUnexpectedEOF},
		{[]any{aHead, aGet}, okLine + "Content-Length: x\r\nConnection: close\r\n\r\n" + reply(""),
			"<200 [{Content-Length x} {Connection close}]><end []>", io.ErrUnexpectedEOF},
		{[]any{aGet}, "HTTP/1.1 101 x\r\n\r\n", "", http1.ErrMalformed},
		{[]any{aGet}, "HTTP/1.1 20 x\r\n\r\n", "", http1.ErrMalformed},
		{[]any{aGet}, "HTTP/1.1 2000\r\n\r\n", "", http1.ErrMalformed},
		{[]any{aGet}, "SSH-2.0\r\n", "", http1.ErrMalformed},
		{[]any{aGet}, okLine + " A: b\r\n\r\n", "", http1.ErrMalformed},
		{[]any{aGet}, okLine + "Content-Length: 1\r\n" + chunked, "", http1.ErrMalformed},
		{[]any{aGet}, okLine + strings.Repeat("A: b\r\n", 5), "", codec.ErrTooLong},
	}
)

func TestResponsesUnderEverySplit(t *testing.T) {
	for _, test := range responses {
		for pieces := range enginetest.Splits(test.input) {
			got, err := transcript(t, pieces, test.requests...)
			require.Equal(t, test.want, got, "%q", pieces)
			require.ErrorIs(t, err, test.err, "%q", pieces)
		}
	}
}

func FuzzClient(f *testing.F) {
	for _, test := range responses {
		f.Add(test.input, uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		whole, wholeErr := transcript(t, []string{input}, aGet, aHead, anUpgrade)
		parts, partsErr := transcript(t, cut(input, size), aGet, aHead, anUpgrade)
		require.Equal(t, whole, parts)
		require.Equal(t, wholeErr == nil, partsErr == nil)
	})
}

func TestRequestsAreEncoded(t *testing.T) {
	c := enginetest.New(t, http1.Client(nil))
	require.NoError(t, c.Write(
		&http1.Request{Host: "h", Header: fields("A", "b")},
		&http1.Request{Method: "POST", Host: "h"},
		&http1.Request{Method: "POST", Host: "h", Body: []byte("ab")},
		&http1.Request{Method: "POST", Host: "h", ContentLength: 2}, "a", "b", &http1.End{},
		&http1.Request{Method: "POST", Host: "h", ContentLength: -1}, "ab", "", &http1.End{Trailer: fields("T", "v")},
	))
	assert.Equal(t, head("GET", "/", "A: b\r\n")+post("/", "")+post("/", "ab")+post("/", "ab")+
		chunkedHead+"2\r\nab\r\n0\r\nT: v\r\n\r\n", c.Written())
}

func TestInvalidRequestsAreRefused(t *testing.T) {
	for want, messages := range map[string][]any{
		"valid method":      {&http1.Request{Method: "A B"}},
		"has a space":       {&http1.Request{Target: "/ HTTP/1.1\r\n"}},
		"valid host":        {&http1.Request{Host: "h\r\nA: b"}},
		"control character": {&http1.Request{Header: fields("A", "b\r\nC: d")}},
		"client's to write": {&http1.Request{Header: fields("content-length", "1")}},
		"both":              {&http1.Request{Body: []byte("a"), ContentLength: 1}},
		"no request":        {aGet, "body"},
		"before the End":    {&http1.Request{ContentLength: 1}, aGet},
		"not as long":       {&http1.Request{ContentLength: 1}, "ab"},
		"as long as":        {&http1.Request{ContentLength: 1}, &http1.End{}},
		"a trailer needs":   {&http1.Request{ContentLength: 1}, "a", &http1.End{Trailer: fields("T", "v")}},
	} {
		c := enginetest.New(t, http1.Client(nil))
		assert.ErrorContains(t, c.Write(messages...), want)
		assert.ErrorContains(t, c.Err(), want)
	}
}

func TestClientTimeouts(t *testing.T) {
	for input, after := range map[string]time.Duration{"": 75 * time.Second, okLine: 10 * time.Second, okLine + chunked: 30 * time.Second} {
		c := enginetest.New(t, http1.Client(nil))
		c.Advance(time.Hour)
		require.NoError(t, c.Write(aGet))
		c.Feed(input)
		c.Advance(after - time.Millisecond)
		require.False(t, c.Closed())
		c.Advance(time.Millisecond)
		assert.ErrorIs(t, c.Err(), os.ErrDeadlineExceeded, "%q", input)
	}
}

func TestClientWaitsForASlowUpload(t *testing.T) {
	c := enginetest.New(t, http1.Client(nil))
	c.Stall()
	require.NoError(t, c.Write(&http1.Request{Method: "PUT", Body: make([]byte, 1<<20)}))
	for range 5 {
		c.StallAfter(100)
		c.Advance(time.Minute)
	}
	require.False(t, c.Closed())
	c.Advance(3 * time.Minute)
	assert.ErrorIs(t, c.Err(), os.ErrDeadlineExceeded)
}

func TestDo(t *testing.T) {
	c := enginetest.New(t, http1.Client(nil))
	do := func(r *http1.Request) *engine.Future[*http1.Response] {
		defer c.Settle()
		return http1.Do(c.Channel(), r, 2)
	}
	_, err := testbed.Outcome(t, do(&http1.Request{Method: " "}))
	assert.ErrorContains(t, err, "valid method")
	_, err = testbed.Outcome(t, do(anUpgrade))
	assert.ErrorContains(t, err, "switch protocols")

	first, second, third := do(aGet), do(aGet), do(aGet)
	c.Feed("HTTP/1.1 100 x\r\n\r\n"+okLine+chunked+"1\r\na\r\n", "1\r\nb\r\n0\r\nT: v\r\n\r\n", reply("abc"))
	assert.Equal(t, &http1.Response{
		Status: 200, Version: web.HTTP11, Header: fields("Transfer-Encoding", "chunked"), ContentLength: -1,
		Body: []byte("ab"), Trailer: fields("T", "v"),
	}, testbed.Await(t, first))
	for _, failed := range []*engine.Future[*http1.Response]{second, third, do(aGet)} {
		_, err = testbed.Outcome(t, failed)
		assert.ErrorContains(t, err, "message too long: the limit is 2 bytes")
	}
	assert.Empty(t, c.Messages())
}

func TestADrainingClientWaitsForItsResponses(t *testing.T) {
	c := enginetest.New(t, http1.Client(nil))
	response := http1.Do(c.Channel(), aGet, 10)
	c.Settle()
	c.Shutdown()
	c.Feed(reply("ab"))
	assert.Equal(t, "ab", string(testbed.Await(t, response).Body))
	assert.True(t, c.Closed())
}

func TestANegativeLimitIsNotTakenForTheDefault(t *testing.T) {
	assert.PanicsWithValue(t, "web: a limit is negative: -1s", func() { http1.Client(&web.Limits{IdleTimeout: -time.Second}) })
}
