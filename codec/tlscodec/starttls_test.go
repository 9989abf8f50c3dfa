package tlscodec_test

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func newLines() engine.Handler { return frame.NewDecoder(frame.Lines{}) }

// upgrades are the ways in which a handler might start TLS.
var upgrades = map[string]func(p *engine.Pipeline, secure engine.Handler){
	"keep the decoder": func(p *engine.Pipeline, secure engine.Handler) { p.AddFirst(secure) },
	"replace it":       func(p *engine.Pipeline, secure engine.Handler) { p.Replace("lines", secure, newLines()) },
	"renew it": func(p *engine.Pipeline, secure engine.Handler) {
		p.AddFirst(secure)
		p.Replace("lines", newLines())
	},
	"remove it after": func(p *engine.Pipeline, secure engine.Handler) {
		p.AddFirst(secure)
		_ = p.Remove("lines")
	},
	"remove it before": func(p *engine.Pipeline, secure engine.Handler) {
		_ = p.Remove("lines")
		p.AddFirst(secure)
	},
}

func eachUpgrade(t *testing.T, test func(t *testing.T, start func() *enginetest.Channel)) {
	for name, upgrade := range upgrades {
		commands := engine.OnRead(func(c *engine.Context, line *bufpool.Buf) error {
			if line.String() != "STARTTLS" {
				c.FireRead(line)
				return nil
			}
			err := c.Write("OK\n")
			upgrade(c.Pipeline(), tlscodec.Server(cert.Server(), nil))
			return err
		})
		t.Run(name, func(t *testing.T) {
			test(t, func() *enginetest.Channel { return enginetest.New(t, engine.Named("lines", newLines()), commands) })
		})
	}
}

func TestSTARTTLS(t *testing.T) {
	eachUpgrade(t, func(t *testing.T, start func() *enginetest.Channel) {
		ch := start()
		ch.Feed("before\nSTARTTLS\n")
		require.Equal(t, "OK\n", ch.Written())
		require.Equal(t, []string{"before"}, ch.Strings())

		p := newPeer(t, ch, tls.Client, cert.Client()).shake()
		p.send("after\n")
		assert.Contains(t, p.plaintext(), "after")
		ch.Do(func(c *engine.Context) { assert.NotContains(t, c.Pipeline().String(), "guard") })
	})
}

func TestPlaintextBehindSTARTTLSIsNeverDelivered(t *testing.T) {
	eachUpgrade(t, func(t *testing.T, start func() *enginetest.Channel) {
		for _, injected := range []string{"RSET\nQUIT\n", "RS"} {
			for pieces := range enginetest.Splits("STARTTLS\n" + injected) {
				ch := start()
				ch.Feed(pieces...)
				require.Empty(t, ch.Strings(), "%q", pieces)
				require.ErrorIs(t, ch.Err(), tlscodec.ErrPlaintext, "%q", pieces)
				ch.Finish()
			}
		}
	})
}

// A decoder that reads a header, such as the PROXY protocol's, may have the ClientHello in hand.
func TestARemovedDecoderCanPassOnTheHandshake(t *testing.T) {
	for _, name := range []string{"replace it", "remove it after", "remove it before"} {
		secured := false
		ch := enginetest.New(t, engine.Named("lines", newLines()), engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
			if secured {
				c.FireRead(b)
			} else {
				secured = true
				upgrades[name](c.Pipeline(), tlscodec.Server(cert.Server(), nil))
			}
			return nil
		}))
		p := newPeer(t, ch, tls.Client, cert.Client())
		p.wire.queued = []byte("PROXY UNKNOWN\n")
		p.shake().send("after\n")
		assert.Contains(t, p.plaintext(), "after", name)
	}
}

func TestAClientRefusesPlaintextBehindTheGoAhead(t *testing.T) {
	lines := 0
	ch := enginetest.New(t, newLines(), engine.OnRead(func(c *engine.Context, _ *bufpool.Buf) error {
		lines++
		return c.Pipeline().AddFirst(tlscodec.Client(cert.Client(), nil))
	}))
	ch.Feed("OK\nforged reply\n")
	assert.Equal(t, 1, lines)
	assert.ErrorIs(t, ch.Err(), tlscodec.ErrPlaintext)
}
