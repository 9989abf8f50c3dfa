package engine_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/driver/uring"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/ring"
)

var tinyRing = engine.Config{}.WithRing(uring.Config{Entries: 8, Buffers: 4})

// whileLoopsAreHeld lets what f does pile up, so that each loop meets it all in one turn.
func whileLoopsAreHeld(t *testing.T, g *engine.Group, f func()) {
	held, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	for _, l := range g.Loops() {
		require.NoError(t, l.Execute(func() { held <- struct{}{}; <-release }))
		testbed.Receive(t, held)
	}
	f()
}

func TestBurstsFarBeyondTheRingAreAcceptedServedAndClosed(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(tinyRing)
		listener := b.Listen(g, testbed.Handlers(testbed.Echo), nil)
		var conns []net.Conn
		for range 3 {
			whileLoopsAreHeld(t, g, func() {
				for range 100 { // fits the smallest default accept queue
					conns = append(conns, b.Dial(listener))
				}
			})
			whileLoopsAreHeld(t, g, func() {
				for i, conn := range conns {
					putWire(t, conn, wireNoise()[i:][:100])
				}
			})
			for i, conn := range conns {
				wantWire(t, conn, wireNoise()[i:][:100])
			}
		}
		done := beginShutdown(t, g)
		for _, conn := range conns {
			wantWireEOF(t, conn)
		}
		assert.NoError(t, testbed.Receive(t, done))
	})
}

func TestHandlerThatKeepsBuffersCannotStarveTheRing(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		const senders, rounds, size = 100, 3, 4 * kiB
		g, kept := b.Group(tinyRing), make(chan *bufpool.Held, 4*senders*rounds)
		listener := b.Listen(g, testbed.Handlers(engine.OnRead(func(c *engine.Context, in *bufpool.Buf) error {
			kept <- in.Hold()
			return c.Write(in)
		})), nil)
		conns := make([]net.Conn, senders)
		for i := range conns {
			conns[i] = b.Dial(listener)
		}
		for range rounds {
			whileLoopsAreHeld(t, g, func() {
				for i, conn := range conns {
					putWire(t, conn, wireNoise()[i:][:size])
				}
			})
			for i, conn := range conns {
				wantWire(t, conn, wireNoise()[i:][:size])
			}
		}
		testbed.Resting(t)
		assert.GreaterOrEqual(t, g.Used(), senders*rounds*size)
		for len(kept) > 0 {
			(<-kept).Release()
		}
		assert.Zero(t, g.Used())
	})
}

func TestConnectionsWorkWithEachRingFeatureMasked(t *testing.T) {
	masks := []ring.Feature{ring.AllFeatures}
	for feature := ring.Feature(1); feature <= ring.AllFeatures; feature <<= 1 {
		masks = append(masks, feature)
	}
	for _, masked := range masks {
		t.Run(masked.String(), func(t *testing.T) {
			b := testbed.New(t, engine.Uring, "tcp")
			g := b.Group(engine.Config{}.WithRing(uring.Config{Entries: 8, Disable: masked}))
			conn, _ := b.Open(g, nil, testbed.Echo)
			wantWireEcho(t, conn)
			sent := inBackground(func() error {
				_, err := conn.Write(wireNoise()[:4*miB])
				return err
			})
			wantWire(t, conn, wireNoise()[:4*miB])
			require.NoError(t, testbed.Receive(t, sent))
			require.NoError(t, conn.CloseWrite())
			wantWireEOF(t, conn)

			conn, c := openStalled(b, g, engine.Limits{}, miB)
			resetWire(t, conn)
			assert.Error(t, causeOfClose(t, c))
			assert.NoError(t, testbed.Receive(t, beginShutdown(t, g)))
		})
	}
}
