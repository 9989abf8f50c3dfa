package http2

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// conversation has a frame of each kind that a client may send.
func conversation() string {
	var s script
	block := s.block(headOf("POST", "/a%20b?q", "cookie", "a=1", "x", "y", "cookie", "b=2", "cookie", "c=3")...)
	return greeting + raw(headersFrame, padded|prioritized, 1, "\x02"+word(0)+"w"+block[:7]+"pp") +
		raw(continuationFrame, endHeaders, 1, block[7:]) + raw(priorityFrame, 0, 9, word(1)+"w") +
		data(1, padded, "\x01onep") + ping + raw(0x42, 0, 1, "unknown") + data(1, 0, "two") + windowUpdate(1, 1) +
		s.headers(1, endStream, "sum", "7") + reset(1) + raw(goAwayFrame, 0, 0, word(0)+word(0))
}

func TestInputMayBeCutAnywhere(t *testing.T) {
	for pieces := range enginetest.Splits(conversation()) {
		c := dial(t, site, nil)
		c.Feed(pieces...)
		c.want(c.ask(), "SETTINGS", "WINDOW 0 by 1073676289", "SETTINGS", "WINDOW 1 by 983041", "PING",
			"HEADERS 1 :status=200 content-length=61", "DATA 1 of 61 END")
		require.Equal(t, "POST h /a b q [{cookie a=1; b=2; c=3} {x y}] onetwo [{sum 7}]", string(c.bodies[1]))
		c.Finish()
	}
}

func TestOtherClientsGetHTTP1(t *testing.T) {
	for pieces := range enginetest.Splits("PRIX / HTTP/1.1\r\nHost: h\r\n\r\n") {
		c := dial(t, site, nil)
		c.Feed(pieces...)
		require.Regexp(t, `^HTTP/1.1 200 (?s:.*)hi$`, c.Written())
		c.Feed(greeting)
		require.Regexp(t, `^HTTP/1.1 505 `, c.Written(), "only the first bytes choose")
		c.Finish()
	}
	only := enginetest.New(t, Only(site, nil))
	only.Feed("GET / HTTP/1.1\r\n")
	assert.ErrorIs(t, only.Err(), errPreface)
}

func TestConnectionErrors(t *testing.T) {
	const get = "\x82\x86\x84\x01\x01h"
	for _, test := range []struct {
		want   *violation
		frames string
	}{
		{errLongFrame, data(1, 0, strings.Repeat("x", maxFrameSize+1))[:frameHeadSize]},
		{errFrameLength, raw(pingFrame, 0, 0, "short")},
		{errFrameLength, raw(settingsFrame, ack, 0, "123456")},
		{errFrameLength, raw(goAwayFrame, 0, 0, "1234")},
		{errFrameScope, raw(settingsFrame, 0, 1, "")},
		{errShortFrame, raw(headersFrame, prioritized, 7, "1234")},
		{errPadding, data(5, padded, "\x01")},
		{errIdleStream, data(7, 0, "x")},
		{errIdleStream, windowUpdate(2, 1)},
		{errIdleStream, reset(0)},
		{errInterleaved, raw(headersFrame, 0, 7, "") + ping},
		{errInterleaved, raw(continuationFrame, 0, 5, "")},
		{errPush, raw(pushPromiseFrame, 0, 5, "1234")},
		{errBadSetting, setting(settingMaxFrameSize, 1)},
		{errWindowTooBig, windowUpdate(0, maxWindow)},
		{errWindowTooBig, windowUpdate(5, 1) + setting(settingInitialWindow, maxWindow)},
		{errNoIncrement, windowUpdate(0, 0)},
		{errOwnParent, raw(priorityFrame, 0, 7, word(7)+"w")},
		{errStreamNumber, raw(headersFrame, endHeaders, 3, get)},
		{errStreamNumber, raw(headersFrame, endHeaders, 8, get)},
		{errStreamClosed, raw(headersFrame, endHeaders, 1, get)},
		{errBadIndex, raw(headersFrame, endHeaders, 7, "\xff\x00")},
		{errContinuations, raw(headersFrame, 0, 7, "") + strings.Repeat(raw(continuationFrame, 0, 7, ""), 200)},
		{errHugeHeader, raw(headersFrame, 0, 7, "") + strings.Repeat(raw(continuationFrame, 0, 7, strings.Repeat("x", 16000)), 10)},
		{errHugeHeader, raw(headersFrame, endHeaders, 7, "\x40\x01x\x7f\x81\x07"+strings.Repeat("y", 1024)+strings.Repeat("\xbe", 1000))},
	} {
		t.Run(test.want.what, func(t *testing.T) {
			c := connect(t, site, nil)
			c.ask(c.get(1, "/"), c.post(5, "/echo"))
			c.wantFailure(c.ask(test.frames), test.want)
		})
	}
	c := dial(t, site, nil)
	c.wantFailure(c.ask(preface, ping), errPreface)
}

func TestAMalformedRequestCostsOnlyItsStream(t *testing.T) {
	c, id := connect(t, site, nil), uint32(1)
	for _, fields := range [][]string{
		headOf("GET", "/", "Upper", "x"), headOf("GET", "/", "", "x"), headOf("GET", "/", "a:b", "x"),
		headOf("GET", "/", "x", "a\r\nb: c"), headOf("GET", "/", "x", " a"), headOf("GET", "/", "x", "a\x00"),
		headOf("GET", "/", "transfer-encoding", "chunked"), headOf("GET", "/", "te", "gzip"),
		headOf("GET", "/", "host", "other"), headOf("GET", "/", "x", "y", ":path", "/"), headOf("GET", "/", ":status", "200"),
		headOf("GET", "/", "content-length", "1"), headOf("GET", "/", "content-length", "+0"),
		headOf("GET", "/a b"), headOf("GET", "http://other/"), headOf("GET", "*"), headOf("GET", ""), headOf("G T", "/"),
		headOf("CONNECT", "/"), headOf("GET", "/")[2:], headOf("GET", "", ":path", "/"),
	} {
		for range 2 { // the second time, the fields come from the table
			got := c.ask(c.headers(id, endStream, fields...))
			require.Regexp(t, `^RESET \d+ code 1$`, strings.Join(got, ","), "%q", fields)
			id += 2
		}
	}
	c.wantServed(id)
}

func TestStreamErrorsCancelTheHandler(t *testing.T) {
	for _, test := range []struct {
		want   *violation
		frames func(*script) string
	}{
		{errBadLength, func(*script) string { return data(1, 0, "123456") }},
		{errBadLength, func(*script) string { return data(1, endStream, "1") }},
		{errBadLength, func(s *script) string { return s.headers(1, endStream) }},
		{errBadTrailer, func(s *script) string { return s.headers(1, 0, "a", "b") }},
		{errPseudo, func(s *script) string { return s.headers(1, endStream, ":path", "/") }},
		{errStreamClosed, func(*script) string { return data(1, endStream, "12345") + data(1, 0, "") }},
		{errNoIncrement, func(*script) string { return windowUpdate(1, 0) }},
		{errWindowTooBig, func(*script) string { return windowUpdate(1, maxWindow) }},
		{errFrameLength, func(*script) string { return raw(priorityFrame, 0, 1, "") }},
	} {
		t.Run(test.want.what, func(t *testing.T) {
			var ctx context.Context
			c := connect(t, func(w *web.Reply, r *web.Request) error {
				ctx = r.Context()
				return site(w, r)
			}, nil)
			got := c.ask(c.post(1, "/never", "content-length", "5"), test.frames(&c.script))
			c.want(got, c.spell(frame{kind: resetFrame, id: 1, payload: []byte(word(uint32(test.want.code)))}))
			assert.ErrorIs(t, context.Cause(ctx), test.want)
			c.want(c.ask(data(1, 0, "late"), c.headers(1, endStream, "in", "the table")))
			c.want(c.ask(c.get(3, "/", "in", "the table")), helloReply(3)...)
		})
	}
}

func TestLimitsGetTheirStatus(t *testing.T) {
	c := connect(t, site, &web.Limits{MaxRequestLine: 100, MaxHeaderBytes: 1000, MaxHeaderFields: 2})
	for _, test := range []struct{ status, frames string }{
		{"414", c.get(1, "/"+strings.Repeat("a", 100))},
		{"431", c.get(3, "/", "x", strings.Repeat("a", 1100))},
		{"431", c.get(5, "/", "a", "", "b", "", "c", "")},
		{"431", c.post(7, "/describe", "content-length", "0") + c.headers(7, endStream) + c.post(9, "/describe") + c.headers(9, endStream, "x", strings.Repeat("a", 1000))},
		{"417", c.get(11, "/", "expect", "more")},
		{"400", c.headers(13, endStream, ":method", "GET", ":scheme", "http", ":path", "/")},
	} {
		assert.Contains(t, strings.Join(c.ask(test.frames), ","), ":status="+test.status)
	}
	c.wantServed(15)
}

func TestRepliesTakeEveryShape(t *testing.T) {
	long := strings.Repeat("v", maxFrameSize)
	c := connect(t, func(w *web.Reply, r *web.Request) error {
		switch string(r.Path) {
		case "/trailer":
			_ = w.Interim(103, web.Header{{Name: []byte("Link"), Value: []byte("</a>")}})
			w.AddHeader("Upgrade", "forbidden")
			w.AddTrailer("Sum", "7")
		case "/long":
			w.AddHeader("Long", long)
			return nil
		case "/broken":
			_ = w.Flush()
			return errors.New("broken")
		case "/upgrade":
			return w.Upgrade("websocket", nil)
		case "":
			return echo(w, r)
		}
		return hello(w, r)
	}, nil)
	c.want(c.ask(c.get(1, "/trailer")), "HEADERS 1 :status=103 link=</a>", "HEADERS 1 :status=200", "DATA 1 of 2", "HEADERS 1 sum=7 END")
	c.want(c.ask(c.get(3, "/long")), "HEADERS 3 END", "HEADERS 3 :status=200 long="+long+" content-length=0")
	c.want(c.ask(c.get(5, "/broken")), "HEADERS 5 :status=200", "RESET 5 code 2")
	c.want(c.ask(c.headers(7, endStream, headOf("HEAD", "/")...)), "HEADERS 7 :status=200 content-length=2 END")
	assert.Contains(t, c.ask(c.get(9, "/upgrade"))[0], ":status=505")
	c.want(c.ask(c.headers(11, 0, ":method", "CONNECT", ":authority", "h:1"), data(11, 0, "abc")),
		"WINDOW 11 by 983041", "HEADERS 11 :status=200", "DATA 11 of 3")

	c.decoder.SetAllowedMaxDynamicTableSize(0)
	c.ask(setting(settingHeaderTableSize, 0))
	c.wantServed(13)
	c.wantServed(15)
}

func TestAReplyToHEADEndsWithItsHead(t *testing.T) {
	var later *web.Reply
	c := connect(t, func(w *web.Reply, r *web.Request) error {
		if err := w.Flush(); err != nil || string(r.Path) == "/" {
			return err
		}
		later, _ = w.Detach()
		return nil
	}, nil)
	c.want(c.ask(c.headers(1, endStream, headOf("HEAD", "/")...)), "HEADERS 1 :status=200 END")
	c.want(c.ask(c.headers(3, endStream, headOf("HEAD", "/endless")...)), "HEADERS 3 :status=200 END")
	c.Advance(time.Millisecond)
	assert.ErrorIs(t, later.Flush(), web.ErrClientLeft)
	c.want(c.ask())
}

func TestContinueComesOnlyIfTheBodyIsWanted(t *testing.T) {
	c := connect(t, site, nil)
	c.want(c.ask(c.post(1, "/echo", "expect", "100-continue", "content-length", "1")), "HEADERS 1 :status=100")
	c.want(c.ask(c.post(3, "/", "expect", "100-continue", "content-length", "1")), helloReply(3)...)
}

func TestABodyIsDiscardedForAWhileAfterItsReply(t *testing.T) {
	c := connect(t, site, nil)
	c.want(c.ask(c.post(1, "/")), append(helloReply(1), "WINDOW 1 by 1073676289")...)
	c.want(c.ask(c.post(3, "/", "content-length", "9"), data(3, endStream, "short")), helloReply(3)...)
	c.Advance(discardTime - time.Millisecond)
	c.want(c.ask(upload(1, 100_000)))
	c.Advance(time.Millisecond)
	c.want(c.ask(upload(1, 100_000)), "RESET 1 code 0")
}

func TestShutdownTakesTwoSteps(t *testing.T) {
	c := connect(t, site, nil)
	c.ask(c.post(1, "/echo"))
	c.Shutdown()
	c.want(c.ask(), drainStart...)
	c.wantServed(5)
	c.want(c.ask(drainAnswer), "GOAWAY 5 code 0")
	c.want(c.ask(c.post(7, "/"), data(7, endStream, "too late")))
	require.False(t, c.Closed())
	c.want(c.ask(data(1, endStream, "x")), "HEADERS 1 :status=200 content-length=1", "DATA 1 of 1 END")
	assert.True(t, c.OutputEnded())
	assert.NoError(t, c.Err())
}

func TestShutdownDoesNotWaitForASilentClient(t *testing.T) {
	for _, test := range []struct{ before, after string }{
		{greeting, ""}, {preface[:20], ""}, {"", greeting}, {preface[:3], greeting[3:]},
	} {
		c := dial(t, site, nil)
		if test.before != "" {
			c.Feed(test.before)
		}
		if c.Shutdown(); test.after != "" {
			c.Feed(test.after)
		}
		c.Advance(drainGrace)
		got := c.ask()
		c.want(got[len(got)-3:], slices.Concat(drainStart, []string{"GOAWAY 0 code 0"})...)
		assert.True(t, c.Closed())
	}
}

func TestShutdownWaitsAWhileForAClientThatMayStillBeReading(t *testing.T) {
	shutDown := func(path string, age time.Duration) *client {
		c := connect(t, site, nil)
		c.ask(c.get(1, path))
		c.Advance(age)
		c.Shutdown()
		c.Advance(drainGrace)
		c.ask()
		require.True(t, c.OutputEnded())
		return c
	}
	assert.True(t, shutDown("/", 0).Closed(), "a short reply is read in one go")
	assert.True(t, shutDown("/50000", readingGrace).Closed(), "an old one has been read")

	c := shutDown("/50000", 0)
	for range 2 {
		c.Advance(readingGrace - time.Second)
		require.False(t, c.Closed(), "its window update would meet a reset")
		c.Feed(windowUpdate(0, maxFrameSize))
	}
	c.Advance(readingGrace + time.Second)
	assert.True(t, c.Closed())
	assert.NoError(t, c.Err())

	c = shutDown("/50000", 0)
	c.EndInput()
	assert.True(t, c.Closed(), "a client that hangs up is not waited for")
}

func TestConnectionCloseInAReplyEndsTheConnectionInOrder(t *testing.T) {
	c := connect(t, func(w *web.Reply, r *web.Request) error {
		w.SetHeader("Connection", "close")
		return hello(w, r)
	}, nil)
	assert.Subset(t, c.ask(c.get(1, "/")), append(helloReply(1), drainStart...))
	c.want(c.ask(drainAnswer), "GOAWAY 1 code 0")
	assert.True(t, c.Closed())
}

func TestCompleteRequestsAreAnsweredAfterTheEndOfTheInput(t *testing.T) {
	var later *web.Reply
	c := connect(t, func(w *web.Reply, r *web.Request) error {
		if string(r.Path) != "/later" {
			return site(w, r)
		}
		later, _ = w.Detach()
		return nil
	}, nil, setting(settingInitialWindow, 2))
	c.ask(c.get(1, "/later"), c.post(3, "/echo"), c.get(5, "/3"))
	c.EndInput()
	c.want(c.ask(), "RESET 3 code 8")
	c.Advance(drainGrace)
	c.want(c.ask(), "RESET 5 code 8")
	require.NoError(t, hello(later, nil))
	c.Await(c.Closed)
	c.want(c.ask(), helloReply(1)...)
	assert.NoError(t, c.Err())
}

func TestTimeouts(t *testing.T) {
	limits := (*web.Limits)(nil).WithDefaults()
	after := func(c *client, d time.Duration) []string {
		c.Advance(d - time.Millisecond)
		c.want(c.ask())
		c.Advance(time.Millisecond)
		return c.ask()
	}
	t.Run("idle", func(t *testing.T) {
		c := connect(t, site, nil)
		c.Advance(time.Minute)
		c.wantServed(1)
		c.Advance(time.Minute)
		c.want(c.ask(ping), "PING")
		c.want(after(c, limits.IdleTimeout-time.Minute), drainStart...)
		c.want(after(c, drainGrace), "GOAWAY 1 code 0")
		assert.True(t, c.Closed())
	})
	t.Run("head", func(t *testing.T) {
		for _, start := range []string{preface, greeting + raw(headersFrame, 0, 1, ""), greeting + raw(headersFrame, endHeaders, 1, "abc")[:10]} {
			c := dial(t, site, nil)
			c.ask(start)
			c.wantFailure(after(c, limits.HeaderTimeout), errHeadTimeout)
		}
	})
	t.Run("body", func(t *testing.T) {
		c := connect(t, site, nil)
		c.ask(c.post(1, "/describe"), c.post(3, "/describe", "te", "trailers"), c.post(5, "/echo"), data(5, 0, "x"), c.post(7, "/never"))
		c.Advance(time.Second)
		c.ask(data(1, 0, "x"))
		c.want(after(c, limits.BodyTimeout), "HEADERS 1 :status=408 content-length=31", "DATA 1 of 31 END", "WINDOW 1 by 1072693249")
		c.want(after(c, discardTime), "RESET 1 code 0")
		c.want(after(c, time.Hour))
	})
	t.Run("window", func(t *testing.T) {
		c := connect(t, site, nil, setting(settingInitialWindow, 0))
		c.ask(c.get(1, "/10"))
		c.Advance(time.Second)
		c.want(c.ask(windowUpdate(1, 1)), "DATA 1 of 1")
		c.want(after(c, limits.SendTimeout), append([]string{"RESET 1 code 8"}, drainStart...)...)
	})
	t.Run("handlers of reset streams", func(t *testing.T) {
		c := connect(t, site, &web.Limits{MaxStreams: 1})
		c.ask(c.get(1, "/never"), reset(1), c.get(3, "/"))
		c.want(after(c, limits.SendTimeout), slices.Concat(drainStart, []string{"RESET 3 code 7"})...)
	})
	t.Run("socket", func(t *testing.T) {
		c := connect(t, site, nil, wideOpen)
		c.Stall()
		c.ask(c.get(1, "/endless"))
		c.Advance(limits.SendTimeout - time.Millisecond)
		require.False(t, c.Closed())
		c.Advance(limits.HeaderTimeout + time.Millisecond)
		assert.ErrorIs(t, c.Err(), errSendTimeout)
	})
}

// FuzzServer requires that no input crashes the server, leaks a buffer or gets frames that cannot be read.
func FuzzServer(f *testing.F) {
	var s script
	f.Add(conversation()[len(greeting):], uint8(7))
	f.Add(setting(settingInitialWindow, 1)+s.get(1, "/")+s.post(3, "/")+data(3, 0, "abc")+s.get(5, "/")+windowUpdate(3, 9)+reset(1), uint8(200))
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		c := connect(t, func(w *web.Reply, r *web.Request) error {
			if r.ContentLength == 0 {
				return hello(w, r)
			}
			return echo(w, r)
		}, &web.Limits{MaxStreams: 3})
		for piece := range slices.Chunk([]byte(input), int(step)+1) {
			c.ask(string(piece))
		}
		c.EndInput()
		c.Advance(drainGrace)
		c.ask()
		require.True(t, c.Closed())
		if _, ok := errors.AsType[*violation](c.Err()); !ok {
			require.NoError(t, c.Err())
		}
		require.NotContains(t, c.Log(), "panic")
	})
}
