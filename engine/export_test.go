package engine

import "time"

// WithBudgetGrace shortens the time for which a channel may stall while its group is past its budget.
func (c Config) WithBudgetGrace(grace time.Duration) Config {
	c.budgetGrace = grace
	return c
}

// Used returns the bytes that count towards the group's budget.
func (g *Group) Used() int { return int(g.budget.excess()) + g.config.Budget }

// PastBudget reports whether the group has noticed that it is.
func (g *Group) PastBudget() bool { return g.budget.exceeded.Load() }

// HasWaitingWriters reports whether a goroutine has found no room in the backlog.
func (ch *Channel) HasWaitingWriters() bool { return ch.has(statusAwaited) }

// Bookkeeping returns how many loops and listeners a future has places for.
func (f *Future[T]) Bookkeeping() (places int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var count func(home)
	count = func(h home) {
		places++
		spanned, _ := h.(homes)
		for _, inner := range spanned {
			count(inner)
		}
	}
	count(f.home)
	return places + cap(f.listeners)
}

// Tasks returns about how many tasks are waiting.
func (l *Loop) Tasks() int { return l.tasks.Len() }

// Resolved returns the configuration that a group would run with.
func (c Config) Resolved() (Config, error) { return c.resolved() }
