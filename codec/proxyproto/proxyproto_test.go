package proxyproto_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/proxyproto"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func trusting(prefix string) *proxyproto.Config {
	return &proxyproto.Config{Trusted: []netip.Prefix{netip.MustParsePrefix(prefix)}}
}

var everybody = &proxyproto.Config{Trusted: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, TrustLocal: true}

var swallowErrors = engine.OnError(func(*engine.Context, error) error { return nil })

func TestDecoderTakesAnySplit(t *testing.T) {
	for _, c := range valid {
		if len(c.wire) > 60 {
			continue // the same code, at a cost in time
		}
		for pieces := range enginetest.Splits(c.wire + "rest") {
			ch := enginetest.New(t, proxyproto.Server(everybody))
			ch.Feed(pieces...)
			require.Equal(t, []any{&c.header}, ch.Events(), "%q", pieces)
			assert.Equal(t, &c.header, proxyproto.Received(ch.Channel()))
			assert.Equal(t, "rest", strings.Join(ch.Strings(), ""))
			ch.Advance(time.Minute)
			assert.False(t, ch.Closed())
			ch.Finish()
		}
	}
}

func TestBadHeadersResetWhateverHandlersSay(t *testing.T) {
	for input, want := range map[string]error{
		"GET / HTTP/1.1\r\n":           proxyproto.ErrMalformed,
		signature + "\x21\x11\xff\xff": codec.ErrTooLong,
		"PROXY TCP4 1.":                os.ErrDeadlineExceeded,
	} {
		ch := enginetest.New(t, proxyproto.Server(everybody), swallowErrors)
		if ch.Feed(input); errors.Is(want, os.ErrDeadlineExceeded) {
			ch.Advance(9 * time.Second)
			ch.Feed("2") // a trickle buys no time
			require.False(t, ch.Closed())
			ch.Advance(time.Second)
		}
		assert.ErrorIs(t, ch.Err(), want)
		assert.Empty(t, ch.Messages())
	}
}

func TestEOF(t *testing.T) {
	check := enginetest.New(t, proxyproto.Server(everybody))
	check.EndInput()
	assert.True(t, check.OutputEnded(), "a health check that only connects is no error")

	cut := enginetest.New(t, proxyproto.Server(everybody))
	cut.Feed("PROXY TC")
	cut.EndInput()
	assert.ErrorIs(t, cut.Err(), io.ErrUnexpectedEOF)
}

func TestBadConfigs(t *testing.T) {
	for want, config := range map[string]*proxyproto.Config{
		"trusts nobody":   nil,
		"negative":        {TrustLocal: true, HeaderTimeout: -1},
		"is invalid":      {Trusted: []netip.Prefix{{}}},
		"written as IPv6": trusting("::ffff:10.0.0.0/104"),
	} {
		ch := enginetest.New(t, swallowErrors)
		ch.Do(func(c *engine.Context) { c.Pipeline().AddFirst(proxyproto.Server(config)) })
		assert.ErrorContains(t, ch.Err(), want)
	}
}

// tellAddress answers with the client's address, and then echoes.
var tellAddress = engine.OnEvent(func(c *engine.Context, _ *proxyproto.Header) error {
	return c.Write(fmt.Sprint(proxyproto.RemoteAddr(c.Channel()), " "))
})

func TestOnlyNamedSourcesAreBelieved(t *testing.T) {
	const line = "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		ask := func(config *proxyproto.Config) (own net.Addr, reply string) {
			server := bed.Serve(func(p *engine.Pipeline) { p.AddLast(proxyproto.Server(config), tellAddress, testbed.Echo) })
			conn, err := net.DialTimeout("tcp", server.Addr().String(), testbed.Patience)
			if err != nil {
				return nil, "" // the reset can come that early
			}
			defer conn.Close()
			_, _ = io.WriteString(conn, line+"hi")
			_ = conn.(*net.TCPConn).CloseWrite()
			all, _ := io.ReadAll(conn)
			return conn.LocalAddr(), string(all)
		}
		_, reply := ask(trusting("127.0.0.0/8"))
		assert.Equal(t, "192.0.2.1:1 hi", reply)

		others := trusting("10.0.0.0/8")
		others.TrustLocal = true
		_, reply = ask(others)
		assert.Empty(t, reply)
		assert.Contains(t, bed.Log.String(), proxyproto.ErrUntrusted.Error())

		direct := trusting("10.0.0.0/8")
		direct.AllowDirect = true
		own, reply := ask(direct)
		assert.Equal(t, own.String()+" "+line+"hi", reply)
	})
}

func TestSendReachesADecoder(t *testing.T) {
	testbed.Transports(t, func(t *testing.T, bed *testbed.Bed) {
		g := bed.Group(engine.Config{})
		onward := make(chan *proxyproto.Header, 1)
		server := bed.Listen(g, func(p *engine.Pipeline) {
			p.AddLast(proxyproto.Server(everybody), engine.OnRead(func(c *engine.Context, _ *bufpool.Buf) error {
				onward <- proxyproto.For(c.Channel())
				return nil
			}))
		}, nil)
		sent := &proxyproto.Header{Version: 2, Source: tcp("[2001:db8::1]:1"), Destination: tcp("[2001:db8::2]:2")}
		greet := engine.OnOpen(func(c *engine.Context) error { return c.Write("x") })
		bed.Connect(g, server, testbed.Handlers(proxyproto.Client(sent), greet))
		assert.Equal(t, sent, testbed.Receive(t, onward))
	})
}

func TestSendFailsForABadHeader(t *testing.T) {
	ch := enginetest.New(t, swallowErrors)
	ch.Do(func(c *engine.Context) { c.Pipeline().AddFirst(proxyproto.Client(&proxyproto.Header{Version: 3})) })
	assert.ErrorContains(t, ch.Err(), "no version 3")
}
