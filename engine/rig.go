package engine

import (
	"context"

	"github.com/whorl-engine/whorl/internal/rig"
	"github.com/whorl-engine/whorl/internal/sock"
)

func init() {
	rig.NewGroup = func(r rig.Rig, config any) (any, error) {
		c := config.(Config)
		c.Backend, c.Loops, c.rig = Blocking, 1, r
		return NewGroup(c)
	}
	rig.Accept = func(group any, s sock.Socket, init any) {
		d := group.(*Group).loops[0].newDial(context.Background(), "test", "", init.(Init), nil)
		d.settings.pauseOnBacklog = true
		d.connected(s, nil)
	}
}

// spawn is a go statement for work that a loop hands off, so that a simulation can say when it runs.
func (g *Group) spawn(work func()) {
	if world := g.config.rig.World; world != nil {
		world.Go(work)
	} else {
		go work()
	}
}
