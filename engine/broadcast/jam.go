package broadcast

import "github.com/whorl-engine/whorl/engine"

// A jam lasts for as long as any shard of a set is full. It is under the set's lock.
type jam struct {
	fullShards int
	cleared    chan struct{}
	paused     map[*engine.Channel]*brake
}

// weigh adds to the bytes that wait for a shard, under the set's lock.
func (sh *shard) weigh(bytes int) {
	s := sh.set
	switch sh.bytes += bytes; {
	case !sh.full && sh.bytes > fullQueue:
		if sh.full = true; s.jam == nil {
			s.jam = &jam{cleared: make(chan struct{}), paused: map[*engine.Channel]*brake{}}
		}
		s.jam.fullShards++
	case sh.full && sh.bytes <= fullQueue/2:
		sh.full = false
		if s.jam.fullShards--; s.jam.fullShards == 0 {
			s.jam.clear()
			s.jam = nil
		}
	}
}

func (j *jam) clear() {
	close(j.cleared)
	for _, b := range j.paused {
		b.release(struct{}{}, nil)
	}
}

func (s *Set) currentJam() *jam {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jam
}

func (s *Set) longestQueue() (bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shards {
		bytes = max(bytes, sh.bytes)
	}
	return bytes
}

// A brake pauses a publisher's channel. It is a handler of its own so that lifting it does not undo
// a pause of the publisher's.
type brake struct {
	c       *engine.Context
	release func(struct{}, error) bool // never waits, so it can be called under the lock
}

func (b *brake) OnAdd(c *engine.Context) error {
	b.c = c
	c.PauseRead()
	return nil
}

func (s *Set) pauseIfJammed(c *engine.Context) {
	ch := c.Channel()
	s.mu.Lock()
	if s.jam == nil || s.jam.paused[ch] != nil {
		s.mu.Unlock()
		return
	}
	released, release := engine.NewFuture[struct{}](ch.Loop())
	b := &brake{release: release}
	s.jam.paused[ch] = b
	s.mu.Unlock()

	if c.Pipeline().AddFirst(b) != nil {
		return // the channel has closed
	}
	released.OnDone(func(struct{}, error) {
		if ch.Loop().InLoop() && !b.c.Removed() { // elsewhere, the loop has stopped
			_ = b.c.Pipeline().Remove(b.c.Name()) // it is there
		}
	})
}
