package broadcast

import (
	"slices"

	"github.com/whorl-engine/whorl/engine"
)

const (
	// orderOverhead is what a message counts for on top of its bytes, so that empty ones add up too.
	orderOverhead = 128
	// A batch is the messages that a member is written together. It is bounded in number, and in
	// bytes so that it does not itself make members slow.
	batchMessages = 128
	batchBytes    = 64 << 10
	// membersPerTurn bounds how long a batch keeps the loop from its other work, and lets the next
	// members' sends reuse the memory of the last.
	membersPerTurn = 512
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
	letEnd // msg is a token, which releasing the order gives back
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
	unserved int // that many of the first members have yet to get the batch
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

// run carries out orders. After writing messages it lets the loop finish its turn, since only
// then are they sent: a task, unlike a timer, could run again and again before that.
func (sh *shard) run() {
	sh.running = true
	defer func() { sh.running = false }()
	for len(sh.batch) > 0 || sh.takeBatch() {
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
		bytes < batchBytes && n < batchMessages {
		bytes += waiting[n].cost()
		n++
	}
	if sh.batch = append(sh.batch, waiting[:n]...); waiting[0].kind == deliver {
		sh.unserved = len(sh.members)
	}
	if sh.taken += n; sh.taken >= len(sh.queue)/2 {
		sh.queue, sh.taken = slices.Delete(sh.queue, 0, sh.taken), 0
	}
	sh.weigh(-bytes)
	return true
}

func (sh *shard) obey() {
	switch first := sh.batch[0]; first.kind {
	case deliver:
		for n := 0; sh.unserved > 0; n++ {
			if n == membersPerTurn {
				return
			}
			sh.unserved--
			sh.members[sh.unserved].write(sh.batch)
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
	case letEnd:
	}
	for _, o := range sh.batch {
		o.msg.Release()
	}
	clear(sh.batch)
	sh.batch = sh.batch[:0]
}

// drop takes m out of the members, and keeps those that are unserved in front.
func (sh *shard) drop(m *member) {
	moveTo := func(i int) {
		other := sh.members[i]
		sh.members[m.index], sh.members[i] = other, m
		other.index, m.index = m.index, i
	}
	if m.index < sh.unserved {
		sh.unserved--
		moveTo(sh.unserved)
	}
	moveTo(len(sh.members) - 1)
	sh.members = slices.Delete(sh.members, m.index, m.index+1)
}
