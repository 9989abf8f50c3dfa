package broadcast

import (
	"slices"

	"github.com/whorl-engine/whorl/engine"
)

const (
	// orderOverhead is what a message counts for on top of its bytes, so that empty ones add up too.
	orderOverhead = 128
	// A batch is what a shard writes in one turn of its loop. It is bounded in writes, for the sake
	// of the loop's other work, and in bytes, so that it does not itself make members slow.
	batchWrites = 1 << 16
	batchBytes  = 64 << 10
)

// An order is something for a shard's loop to do.
type order struct {
	kind   orderKind
	msg    engine.Held
	member *member
}

type orderKind uint8

const (
	deliver orderKind = iota
	join
	leave
	closeAll
)

func (o *order) cost() int {
	if o.kind != deliver {
		return 0
	}
	return o.msg.Size + orderOverhead
}

// A shard is the members of a set on one loop. It exists while it has members or orders.
type shard struct {
	set  *Set
	loop *engine.Loop
	task func()

	// These are under the set's lock.
	queue   []order
	taken   int // how many of those the loop has had
	bytes   int
	full    bool
	started bool // a call of run is to come

	// These are the loop's own.
	members  []*member
	batch    []order
	nextTurn *engine.Timer
	running  bool
}

func newShard(s *Set, l *engine.Loop) *shard {
	sh := &shard{set: s, loop: l}
	sh.task = sh.run
	return sh
}

// push queues o, and appends sh to idle if it needs starting.
func (sh *shard) push(o order, idle []*shard) []*shard {
	sh.queue = append(sh.queue, o)
	sh.weigh(o.cost())
	if sh.started {
		return idle
	}
	sh.started = true
	return append(idle, sh)
}

func (sh *shard) start() {
	if sh.loop.Execute(sh.task) != nil {
		sh.abandon()
	}
}

// abandon drops the orders for a loop that has stopped, and whose channels therefore close.
func (sh *shard) abandon() {
	s := sh.set
	s.mu.Lock()
	dropped := sh.queue[sh.taken:]
	sh.queue, sh.taken = nil, 0
	sh.weigh(-sh.bytes)
	sh.retire()
	s.mu.Unlock()
	for _, o := range dropped {
		if o.msg.Release(); o.kind == join {
			o.member.forget()
		}
	}
}

func (sh *shard) retire() {
	if sh.set.shards[sh.loop] == sh {
		delete(sh.set.shards, sh.loop)
	}
	sh.started = false
}

// run carries out orders. After a batch of messages it lets the loop finish its turn, since only
// then are they sent: a task, unlike a timer, could run again and again before that.
func (sh *shard) run() {
	sh.running = true
	defer func() { sh.running = false }()
	for sh.takeBatch() {
		wrote := sh.batch[0].kind == deliver
		if sh.obey(); !wrote || len(sh.members) == 0 {
			continue
		}
		if sh.nextTurn == nil {
			sh.nextTurn = sh.loop.Schedule(0, sh.task)
		} else {
			sh.nextTurn.Reset(0)
		}
		return
	}
}

// takeBatch takes a run of messages, or one order of another kind. It reports false if there is none.
func (sh *shard) takeBatch() bool {
	sh.set.mu.Lock()
	defer sh.set.mu.Unlock()
	waiting := sh.queue[sh.taken:]
	if len(waiting) == 0 {
		if sh.started = false; len(sh.members) == 0 {
			sh.retire()
		}
		return false
	}
	n, bytes := 1, waiting[0].cost()
	for waiting[0].kind == deliver && n < len(waiting) && waiting[n].kind == deliver &&
		bytes < batchBytes && n*len(sh.members) < batchWrites {
		bytes += waiting[n].cost()
		n++
	}
	sh.batch = append(sh.batch[:0], waiting[:n]...)
	if sh.taken += n; sh.taken >= len(sh.queue)/2 {
		sh.queue, sh.taken = slices.Delete(sh.queue, 0, sh.taken), 0
	}
	sh.weigh(-bytes)
	return true
}

func (sh *shard) obey() {
	switch first := sh.batch[0]; first.kind {
	case deliver:
		for i := 0; i < len(sh.members); i++ { //nolint:intrange // a write may run a handler that removes a member
			sh.members[i].write(sh.batch)
		}
	case join:
		if first.member.ch.Pipeline().AddLast(first.member) != nil {
			first.member.forget()
		}
	case leave:
		if c := first.member.c; c != nil && !c.Removed() {
			_ = c.Pipeline().Remove(c.Name()) // it is there
		}
	case closeAll:
		for _, m := range slices.Clone(sh.members) {
			_ = m.c.Close() // a failure has aborted the channel
		}
	}
	for _, o := range sh.batch {
		o.msg.Release()
	}
	clear(sh.batch)
}

// A member is the handler by which a shard writes to a channel and learns of its end.
type member struct {
	ch    *engine.Channel
	shard *shard
	c     *engine.Context
	index int // in shard.members
}

func (m *member) OnAdd(c *engine.Context) error {
	m.c, m.index = c, len(m.shard.members)
	m.shard.members = append(m.shard.members, m)
	return nil
}

func (m *member) OnRemove(*engine.Context) {
	m.forget()
	sh := m.shard
	last := len(sh.members) - 1
	sh.members[m.index], sh.members[last].index = sh.members[last], m.index
	sh.members[last] = nil
	// Nothing may be left to the timer, which a loop that is stopping would never fire.
	if sh.members = sh.members[:last]; last == 0 && !sh.running {
		sh.run()
	}
}

func (m *member) forget() {
	s := m.shard.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members[m.ch] == m {
		delete(s.members, m.ch)
	}
}

// write leaves it to the engine to abort a slow member, as it does for any write on a loop.
func (m *member) write(batch []order) {
	if s := m.shard.set; s.SkipSlow && m.ch.Backlog() > m.ch.Limits().MaxBacklog {
		s.skipped.Add(int64(len(batch)))
		return
	}
	for i := range batch {
		if m.c.Write(batch[i].msg.Msg) != nil {
			return
		}
	}
}
