package simulation_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/whorl-engine/whorl/engine/enginetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var span = flag.Duration("simulate", 0, "run random seeds for this long, which the scenarios share")

// quickSeeds is the size of the fixed set.
const quickSeeds = 20

var protocols = []func(*run) *protocol{bare, bare, framed, redis, webSocket, httpOne, httpTwo}

// A scenario sets up one conversation.
type scenario struct {
	name  string
	begin func(*run)
}

func alone(name string, protocol func(*run) *protocol) scenario {
	return scenario{name, func(r *run) { r.converse(protocol(r), layers{}) }}
}

func over(name string, choose func(*run) layers) scenario {
	return scenario{name, func(r *run) { r.converse(pick(r.Rand(), protocols...)(r), choose(r)) }}
}

var scenarios = []scenario{
	alone("bare", bare), alone("frame", framed), alone("resp", redis), alone("websocket", webSocket), alone("http1", httpOne),
	alone("http2", httpTwo),
	over("tls", func(*run) layers { return layers{tls: true} }),
	over("relay", func(*run) layers { return layers{relay: true} }),
	over("proxyproto", func(r *run) layers { return layers{proxyHeader: true, tls: r.oneIn(3), relay: r.oneIn(3)} }),
}

func (sc scenario) simulate(t *testing.T, seeds int, after func(*run)) {
	path := filepath.Join(t.TempDir(), "noise")
	require.NoError(t, os.WriteFile(path, noise, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	enginetest.Simulate(t, seeds, func(s *enginetest.Simulation) {
		r := newRun(t, s, file)
		for sc.begin(r); r.oneIn(5); {
			sc.begin(r)
		}
		r.finish()
		after(r)
	})
}

func TestPrograms(t *testing.T) {
	if *span > 0 {
		t.Setenv("WHORL_SIMULATE", (*span / time.Duration(len(scenarios))).String())
	}
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			runs, records := 0, 0
			sc.simulate(t, quickSeeds, func(r *run) {
				runs++
				for _, c := range r.conversations {
					_, up := c.client.said.count()
					_, down := c.server.said.count()
					records += up + down
				}
			})
			t.Logf("%d seeds, %d records read", runs, records)
		})
	}
}

// The journal has the time of every read, so it shows any choice that the seed has not made.
func TestASeedRepeatsExactly(t *testing.T) {
	t.Setenv("WHORL_SIMULATE", "")
	t.Setenv("WHORL_SEED", "")
	for _, sc := range scenarios {
		var journals [2][]string
		for i := range journals {
			sc.simulate(t, 4, func(r *run) {
				if !r.blocked {
					journals[i] = append(journals[i], r.journal.String())
				}
			})
		}
		require.NotEmpty(t, journals[0], sc.name)
		require.Equal(t, journals[0], journals[1], sc.name)
	}
}
