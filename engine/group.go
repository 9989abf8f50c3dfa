package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver/blocking"
)

// A Group is a set of event loops with one memory budget.
type Group struct {
	config Config
	info   Info
	log    limitedLog
	epoch  time.Time // what the loops' clock counts from

	loops    []*Loop
	nextLoop atomic.Uint32
	budget   budget
	executor *Executor
	watchdog watchdog
	number   int64 // among the groups of the process

	// members counts the channels, and the listeners and dials that could still add one.
	members  atomic.Int64
	draining atomic.Bool     // Shutdown has begun
	life     context.Context // ends with the above
	endLife  context.CancelFunc
	stopping atomic.Bool // the loops are to abort what remains, and exit
	stopped  Future[struct{}]

	mu      sync.Mutex
	running map[*Loop]struct{}
}

// Info says how a group runs.
type Info struct {
	Backend Backend
	// Fallback says why the backend is not io_uring, if the choice was the group's.
	Fallback error
	Loops    int
	// CPUs has the CPU of each loop, unless they are not all pinned. Unpinned then says why.
	CPUs     []int
	Unpinned string
}

// String returns one line for a log.
func (i Info) String() string {
	text := fmt.Sprintf("backend %s, loops %d, ", i.Backend, i.Loops)
	if i.CPUs != nil {
		text += fmt.Sprint("CPUs ", i.CPUs)
	} else {
		text += "unpinned (" + i.Unpinned + ")"
	}
	if i.Fallback != nil {
		text += ", fell back because " + i.Fallback.Error()
	}
	return text
}

// NewGroup starts a group, which runs until [Group.Shutdown]. If it fails, nothing is left running.
func NewGroup(config Config) (*Group, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	if config.Backend == Blocking {
		return startUnlocked(config), nil
	}
	return startNative(config)
}

func newGroup(config Config, backend Backend) *Group {
	g := &Group{config: config, epoch: time.Now(), executor: NewExecutor(0), running: map[*Loop]struct{}{}}
	g.info = Info{Backend: backend, Loops: config.Loops}
	g.log.logger, g.budget.group, g.stopped.home = config.Logger, g, g
	g.number = groupCount.Add(1) - 1
	g.watchdog.prepare(g)
	g.life, g.endLife = context.WithCancel(context.Background())
	return g
}

// startUnlocked starts a group whose loops are ordinary goroutines.
func startUnlocked(config Config) *Group {
	config.Loops = cmp.Or(config.Loops, runtime.GOMAXPROCS(0))
	g := newGroup(config, Blocking)
	g.info.Unpinned = "loops are goroutines on this backend"
	shared := g.budget.addMeter(new(bufpool.Ledger))
	for i := range config.Loops {
		l := newLoop(g, i, shared, fewTasks)
		if l.kernel.driver = blocking.New(); config.rig.Driver != nil {
			l.kernel.driver, shared.held = config.rig.Driver, config.rig.Ledger
		}
		g.loops = append(g.loops, l)
	}
	for _, l := range g.loops {
		l.startGoroutine()
	}
	return g
}

// Info says how g runs.
func (g *Group) Info() Info {
	info := g.info
	info.CPUs = slices.Clone(info.CPUs)
	return info
}

// Loops returns the group's loops. On the [Blocking] backend there is also one for each channel,
// which is not listed.
func (g *Group) Loops() []*Loop { return slices.Clone(g.loops) }

// Next returns the group's loops in turn.
func (g *Group) Next() *Loop { return g.loops[(g.nextLoop.Add(1)-1)%uint32(len(g.loops))] }

// loopForChannel returns the loop for a channel whose creator did not choose one.
func (g *Group) loopForChannel() *Loop {
	if g.info.Backend != Blocking || g.config.rig.World != nil {
		return g.Next()
	}
	l := newLoop(g, transient, g.budget.meters[0], fewTasks)
	l.kernel.driver = blocking.New()
	l.sleepUntil.Store(parked)
	return l
}

// clock returns the time that timers go by. It is positive, and never goes back.
func (g *Group) clock() time.Duration {
	if g.config.rig.Clock != nil {
		return g.config.rig.Clock() + 1
	}
	return time.Since(g.epoch) + 1
}

func (g *Group) runningLoops() []*Loop {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.running))
}

func (g *Group) loopStarting(l *Loop) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running[l] = struct{}{}
}

// inLoop reports whether the caller is one of g's loops.
func (g *Group) inLoop() bool {
	l := currentLoop()
	return l != nil && l.group == g
}

// post makes a group a future's home: with no loop left, listeners run where they are.
func (*Group) post(task) bool { return false }
