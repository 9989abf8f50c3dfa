package proxyproto_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/proxyproto"
)

const (
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	block4    = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x00\x01\x01\xbb"
)

func tcp(s string) net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(s)) }
func udp(s string) net.Addr { return net.UDPAddrFromAddrPort(netip.MustParseAddrPort(s)) }

func padded(s string, size int) string { return s + strings.Repeat("\x00", size-len(s)) }

var from4, to4 = tcp("192.0.2.1:1"), tcp("192.0.2.2:443")

var valid = []struct {
	wire   string
	header proxyproto.Header
}{
	{"PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n", proxyproto.Header{Version: 1, Source: from4, Destination: to4}},
	{"PROXY TCP6 2001:db8::1 ::1 0 65535\r\n", proxyproto.Header{Version: 1, Source: tcp("[2001:db8::1]:0"), Destination: tcp("[::1]:65535")}},
	{"PROXY TCP6 0000:0000:0000:0000:0000:ffff:c000:0201 ::1 1 2\r\n", proxyproto.Header{Version: 1, Source: from4, Destination: tcp("[::1]:2")}},
	{"PROXY UNKNOWN\r\n", proxyproto.Header{Version: 1}},
	{signature + "\x20\x00\x00\x00", proxyproto.Header{Version: 2, Local: true}},
	{signature + "\x21\x00\x00\x00", proxyproto.Header{Version: 2}},
	{signature + "\x21\x12\x00\x0c" + block4, proxyproto.Header{Version: 2, Source: udp("192.0.2.1:1"), Destination: udp("192.0.2.2:443")}},
	{signature + "\x21\x11\x00\x14" + block4 + "\x01\x00\x02h2\xea\x00\x00", proxyproto.Header{Version: 2, Source: from4, Destination: to4,
		TLVs: []proxyproto.TLV{{Type: proxyproto.ALPN, Value: []byte("h2")}, {Type: 0xEA, Value: []byte{}}}}},
	{signature + "\x21\x21\x00\x24" + padded("\x20\x01", 16) + padded("\x20\x02", 16) + "\x00\x01\x00\x02",
		proxyproto.Header{Version: 2, Source: tcp("[2001::]:1"), Destination: tcp("[2002::]:2")}},
	{signature + "\x21\x31\x00\xd8" + padded("\x00a", 108) + padded("/run/s", 108),
		proxyproto.Header{Version: 2, Source: &net.UnixAddr{Net: "unix", Name: "@a"}, Destination: &net.UnixAddr{Net: "unix", Name: "/run/s"}}},
}

var invalid = []string{
	"G", "PROXY\r\n", "PROXY \r\n", "proxy UNKNOWN\r\n", "PROXY UNKNOWN\n", "PROXY UNKNOWN " + strings.Repeat("x", 92) + "\r\n",
	"PROXY TCP4 1.1.1.1 2.2.2.2 1\r\n", "PROXY TCP4 1.1.1.1 2.2.2.2 1 2 \r\n", "PROXY UDP4 1.1.1.1 2.2.2.2 1 2\r\n",
	"PROXY TCP4 1.1.1.01 2.2.2.2 1 2\r\n", "PROXY TCP4 1.1.1.1 2.2.2.2 01 2\r\n", "PROXY TCP4 1.1.1.1 2.2.2.2 +1 2\r\n",
	"PROXY TCP4 1.1.1.1 2.2.2.2 1 65536\r\n", "PROXY TCP4 1.1.1.1 2.2.2.2 1 \r\n", "PROXY TCP4 ::1 ::1 1 2\r\n",
	"PROXY TCP6 1.1.1.1 ::1 1 2\r\n", "PROXY TCP6 fe80::1%lo ::1 1 2\r\n",
	signature + "\x11\x11\x00\x0c", signature + "\x22\x11\x00\x0c", signature + "\x21\x41\x00\x0c", signature + "\x21\x13\x00\x0c",
	signature + "\x21\x21\x00\x0c" + block4,
	signature + "\x21\x11\x00\x0e" + block4 + "\x01\x00",
	signature + "\x21\x11\x00\x10" + block4 + "\x01\x00\x02h",
	signature + "\x21\x11\x00\x10" + block4 + "\x03\x00\x01x",
	signature + "\x21\x11\x00\x13" + block4 + "\x03\x00\x04sum?",
}

func TestHeadersBothWays(t *testing.T) {
	for _, c := range valid {
		h, size, err := proxyproto.Parse([]byte(c.wire + "rest"))
		require.NoError(t, err, "%q", c.wire)
		assert.Equal(t, &c.header, h)
		assert.Equal(t, len(c.wire), size)
		wire, err := c.header.AppendBinary([]byte("x"))
		require.NoError(t, err)
		assert.Equal(t, "x"+c.wire, string(wire))
	}
}

func TestWhatMustBeIgnored(t *testing.T) {
	for _, wire := range []string{
		"PROXY UNKNOWN " + strings.Repeat("x", 91) + "\r\n",
		signature + "\x20\xff\x00\x02??",
		signature + "\x20\x11\x00\x0c" + block4,
		signature + "\x21\x10\x00\x0c" + block4,
		signature + "\x21\x00\x00\x0c" + block4,
	} {
		h, size, err := proxyproto.Parse([]byte(wire))
		require.NoError(t, err, "%q", wire)
		assert.Nil(t, h.Source)
		assert.Equal(t, len(wire), size)
	}
}

func TestMalformedHeaders(t *testing.T) {
	for _, wire := range invalid {
		_, _, err := proxyproto.Parse([]byte(wire))
		assert.ErrorIs(t, err, proxyproto.ErrMalformed, "%q", wire)
	}
}

func TestHeadersThatCannotBeWritten(t *testing.T) {
	long := &net.UnixAddr{Net: "unix", Name: strings.Repeat("x", 109)}
	for _, h := range []proxyproto.Header{
		{Version: 1, TLVs: []proxyproto.TLV{{}}},
		{Version: 1, Source: udp("1.1.1.1:1"), Destination: udp("1.1.1.1:1")},
		{Source: from4}, {Source: from4, Destination: &net.TCPAddr{}}, {Source: long, Destination: long},
		{Local: true, Source: from4, Destination: to4}, {Local: true, TLVs: []proxyproto.TLV{{}}},
		{TLVs: []proxyproto.TLV{{Value: make([]byte, 1<<16)}}},
	} {
		_, err := h.AppendBinary(nil)
		assert.Error(t, err, "%+v", h)
	}
}

func TestTLSFacts(t *testing.T) {
	facts := func(value string) (proxyproto.TLS, bool) {
		return (&proxyproto.Header{TLVs: []proxyproto.TLV{{Type: proxyproto.SSL, Value: []byte(value)}}}).TLS()
	}
	got, ok := facts("\x07\x00\x00\x00\x00\x22\x00\x02me")
	assert.True(t, ok)
	assert.Equal(t, proxyproto.TLS{Verified: true, TLVs: []proxyproto.TLV{{Type: proxyproto.SSLCommonName, Value: []byte("me")}}}, got)
	for _, unverified := range []string{"\x01\x00\x00\x00\x00", "\x07\x00\x00\x00\x01"} {
		got, ok = facts(unverified)
		assert.True(t, ok && !got.Verified, "%q", unverified)
	}
	for _, none := range []string{"", "\x00\x00\x00\x00\x00", "\x07\x00\x00\x00\x00\x22"} {
		_, ok = facts(none)
		assert.False(t, ok, "%q", none)
	}
}

// FuzzParse holds that no prefix of a header is judged, and that a header survives being rewritten.
func FuzzParse(f *testing.F) {
	for _, c := range valid {
		f.Add([]byte(c.wire))
	}
	for _, wire := range invalid {
		f.Add([]byte(wire))
	}
	f.Fuzz(func(t *testing.T, p []byte) {
		h, size, err := proxyproto.Parse(p)
		if err != nil {
			return
		}
		for cut := range min(size, 300) {
			_, least, err := proxyproto.Parse(p[:cut])
			require.ErrorIs(t, err, bufpool.ErrShort)
			require.True(t, cut < least && least <= size)
		}
		wire, err := h.AppendBinary(nil)
		require.NoError(t, err)
		again, _, err := proxyproto.Parse(wire)
		require.NoError(t, err)
		require.Equal(t, h.Source, again.Source)
		require.Equal(t, h.Destination, again.Destination)
		require.Len(t, again.TLVs, len(h.TLVs))
	})
}
