package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
)

// budgetPoll is how often a group that is past its budget looks again. Memory is released from any
// goroutine and without telling anyone, which keeps the usual case free.
const budgetPoll = 10 * time.Millisecond

// A meter counts the memory of one loop's channels, so that loops do not share a counter.
type meter struct {
	counters
	held   *bufpool.Ledger // by handlers
	queued atomic.Int64    // for output
	lowest atomic.Int64    // the least that the sum has been since the budget was last checked
}

func (m *meter) bytes() int64 { return int64(m.held.Bytes()) + m.queued.Load() }

// A budget enforces [Config.Budget].
type budget struct {
	group    *Group
	meters   []*meter
	exceeded atomic.Bool
}

func (b *budget) addMeter(held *bufpool.Ledger) *meter {
	m := &meter{held: held}
	b.meters = append(b.meters, m)
	return m
}

// excess returns by how much the group is past its budget.
func (b *budget) excess() int64 {
	total := -int64(b.group.config.Budget)
	for _, m := range b.meters {
		total += m.bytes()
	}
	return total
}

// checkBudget adds up all the meters only when this loop's has grown by a share worth noticing.
func (l *Loop) checkBudget() {
	const steps = 64
	m, b := l.meter, &l.group.budget
	used, lowest := m.bytes(), m.lowest.Load()
	if used >= lowest && (used-lowest)*steps*int64(len(b.meters)) <= int64(l.group.config.Budget) {
		return
	}
	m.lowest.Store(used)
	if used > lowest && b.excess() > 0 && !b.exceeded.Swap(true) {
		go b.enforce()
	}
}

func (ch *Channel) holding() int { return ch.account.Bytes() + ch.Backlog() }

func (ch *Channel) leaveBudgetPause() {
	switch {
	case !ch.take(overBudget):
	case ch.pauses == 0:
		ch.set(pendingResume)
	default:
		ch.set(0)
	}
}

// A holder is a channel that held memory at the last survey.
type holder struct {
	ch        *Channel
	bytes     int
	delivered int64
	progress  time.Time // when it last let go of any, or its peer took any
}

// enforce runs for as long as the group is past its budget.
func (b *budget) enforce() {
	g := b.group
	ticker := time.NewTicker(budgetPoll)
	defer ticker.Stop()
	var holders map[*Channel]holder
	var surveyed time.Time
	for b.excess() > 0 && !g.stopping.Load() {
		if now := <-ticker.C; now.Sub(surveyed) >= g.config.budgetGrace/10 {
			holders, surveyed = b.survey(holders, now), now
			b.abortStalled(holders, now)
		}
	}
	b.exceeded.Store(false)
	for _, l := range g.runningLoops() {
		l.post(taskFunc(func() {
			l.meter.lowest.Store(0) // the channels are about to take more
			l.eachChannel(func(ch *Channel) {
				ch.leaveBudgetPause()
				ch.weigh()
			})
		}))
	}
}

// survey asks each loop for its holders, and carries over when they last made progress.
func (b *budget) survey(before map[*Channel]holder, now time.Time) map[*Channel]holder {
	loops := b.group.runningLoops()
	answers := make(chan []holder, len(loops))
	for _, l := range loops {
		if !l.post(taskFunc(func() { answers <- l.holders() })) {
			answers <- nil
		}
	}
	holders := map[*Channel]holder{}
	for range loops {
		for _, h := range <-answers {
			h.progress = now
			if last, ok := before[h.ch]; ok && h.bytes >= last.bytes && h.delivered <= last.delivered {
				h.progress = last.progress
			}
			holders[h.ch] = h
		}
	}
	return holders
}

func (l *Loop) holders() (found []holder) {
	l.eachChannel(func(ch *Channel) {
		if bytes := ch.holding(); bytes > 0 {
			found = append(found, holder{ch: ch, bytes: bytes, delivered: ch.delivered()})
		} else {
			ch.leaveBudgetPause()
		}
	})
	return found
}

func (b *budget) abortStalled(holders map[*Channel]holder, now time.Time) {
	var stalled []holder
	for _, h := range holders {
		if now.Sub(h.progress) >= b.group.config.budgetGrace {
			stalled = append(stalled, h)
		}
	}
	slices.SortFunc(stalled, func(x, y holder) int { return cmp.Compare(y.bytes, x.bytes) })
	for excess := b.excess(); excess > 0 && len(stalled) > 0; stalled = stalled[1:] {
		stalled[0].ch.report(ErrBudget, "bytes", stalled[0].bytes)
		stalled[0].ch.Abort(ErrBudget)
		excess -= int64(stalled[0].bytes)
	}
}
