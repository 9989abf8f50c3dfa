package broadcast

import "github.com/whorl-engine/whorl/engine"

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

// OnEvent has an EOF or a shutdown close the channel only after the messages that were written before.
func (m *member) OnEvent(c *engine.Context, event any) error {
	switch event.(type) {
	case engine.InputClosed, engine.Draining:
		m.shard.set.change(func(idle []*shard) []*shard {
			if !m.shard.started {
				return idle
			}
			return m.shard.push(order{kind: letEnd, msg: engine.Held{Owner: c.ReplyLater()}}, idle)
		})
	}
	c.FireEvent(event)
	return nil
}

func (m *member) OnRemove(*engine.Context) {
	m.forget()
	sh := m.shard
	// Nothing may be left to the timer, which a loop that is stopping would never fire.
	if sh.drop(m); len(sh.members) == 0 && !sh.running {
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
