package simulation_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/codec/proxyproto"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/codec/websocket"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/relay"
)

// layers are what a protocol runs over.
type layers struct{ tls, proxyHeader, relay bool }

// A conversation is a client and a server.
type conversation struct {
	*protocol
	layers
	client, server *party

	largest   int  // record
	heavy     bool // it may flood, and have workers that block
	executor  *engine.Executor
	meddled   int
	replying  bool            // a lane has the lane's voice
	truncated map[*party]bool // the codec has said that the end of the input is not clean
}

func (r *run) converse(protocol *protocol, over layers) {
	c := &conversation{protocol: protocol, layers: over, largest: r.scale(largestRecord), heavy: r.oneIn(24), truncated: map[*party]bool{}}
	protocol.heedsPause = protocol.heedsPause && !over.proxyHeader // which passes on what came with the header
	if r.oneIn(3) && !c.heavy {
		c.executor = engine.NewExecutor(1)
	}
	newParty := func(role string) *party {
		life := lifeCycle{run: r, name: fmt.Sprint(role, len(r.conversations))}
		return &party{lifeCycle: life, conversation: c, isServer: role == "server", steps: r.Rand().IntN(pick(r.Rand(), 4, 30, 30, 100))}
	}
	c.client, c.server = newParty("client"), newParty("server")
	c.client.peer, c.server.peer = c.server, c.client
	c.client.awaitsAnswers = protocol.serve != nil && r.oneIn(2)
	r.conversations = append(r.conversations, c)
	r.note("conversation over %+v; polite %t, heavy %t", over, r.polite, c.heavy)

	address := r.listen(r.servers, c.server.build)
	if over.relay {
		address = r.relayTo(address)
	}
	r.Go(func() { r.dial(r.clients, address, c.client.build) })
}

var (
	claimedSource = &net.TCPAddr{IP: net.IP{198, 51, 100, 7}, Port: 7}
	balancers     = &proxyproto.Config{Trusted: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
)

func (p *party) build(pipeline *engine.Pipeline) {
	switch {
	case p.proxyHeader && p.isServer:
		pipeline.AddLast(proxyproto.Server(balancers))
	case p.proxyHeader:
		pipeline.AddLast(proxyproto.Client(&proxyproto.Header{Version: 1 + p.Rand().IntN(2), Source: claimedSource, Destination: claimedSource}))
	}
	switch client, server := tlsConfigs(); {
	case p.tls && p.isServer:
		pipeline.AddLast(tlscodec.Server(server, nil))
	case p.tls:
		client = client.Clone()
		client.MaxVersion = pick[uint16](p.Rand(), tls.VersionTLS12, tls.VersionTLS13)
		pipeline.AddLast(tlscodec.Client(client, nil))
	}
	p.install(p, pipeline)
}

// notice takes the codecs' events.
func (p *party) notice(event any) {
	switch event := event.(type) {
	case *proxyproto.Header:
		p.check(event.Source.String() == claimedSource.String(), "the header speaks for %v", event.Source)
	case tlscodec.Truncated:
		p.truncated[p] = true
	case websocket.Ended:
		p.truncated[p] = p.truncated[p] || event.Err != nil
	}
	p.check(!p.truncated[p] || !p.flawless(), "%s: the input was cut off", p.name)
}

// brief returns an event without the addresses that would differ in a replay.
func brief(event any) any {
	if _, ok := event.(tlscodec.Established); ok {
		return tlscodec.Established{}
	}
	return event
}

// tlsConfigs have an Ed25519 key, whose signatures are all of one length, so that a seed repeats.
var tlsConfigs = sync.OnceValues(func() (client, server *tls.Config) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().AddDate(1, 0, 0), SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	client = &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool(), CurvePreferences: []tls.CurveID{tls.X25519}}
	client.RootCAs.AddCert(leaf)
	return client, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
})

// relayTo returns the address of a relay, whose two channels are on one loop or on two.
func (r *run) relayTo(target string) (address string) {
	front, apart := r.newGroup(), r.oneIn(2)
	back := front
	if apart {
		back = r.newGroup()
	}
	follow := func(joined *relay.Relay) {
		done := r.expect("the end of a relay")
		joined.Done().OnDone(func(counts relay.Counts, err error) {
			done()
			r.note("relay done: %+v, %v", counts, err)
			r.mustNotFail("a relay", err)
		})
	}
	return r.listen(front, func(p *engine.Pipeline) {
		p.AddLast(engine.OnOpen(func(c *engine.Context) error {
			if !apart {
				follow(relay.Dial(c, "tcp", target, r.watched(func(*engine.Pipeline) {}), nil))
				return nil
			}
			relay.Park(p)
			r.dial(back, target, relay.Park).OnDone(func(far *engine.Channel, err error) {
				if err != nil {
					p.Channel().Abort(err)
				} else {
					follow(relay.Join(p.Channel(), far, nil))
				}
			})
			return nil
		}))
	})
}
