package main

import (
	"container/heap"
	"hash/maphash"
	"math"
	"sync"
	"time"
)

// never is the deadline of a key that does not expire.
const never = math.MaxInt64

// A store is the keys of all loops. It is in shards, so that they seldom wait for one another.
type store struct {
	seed   maphash.Seed
	start  time.Time
	shards [256]shard
}

type shard struct {
	sync.Mutex
	entries  map[string]*entry
	expiring byDeadline
}

type entry struct {
	key      string
	value    []byte
	deadline int64 // by store.now
	index    int   // in shard.expiring, unless the deadline is never
}

func newStore() *store {
	s := &store{seed: maphash.MakeSeed(), start: time.Now()}
	for i := range s.shards {
		s.shards[i].entries = map[string]*entry{}
	}
	return s
}

// now is in milliseconds.
func (s *store) now() int64 { return time.Since(s.start).Milliseconds() }

// lock locks the shard of key, and returns its entry if there is one that has not expired.
func (s *store) lock(key []byte) (*shard, *entry) {
	sh := &s.shards[maphash.Bytes(s.seed, key)%uint64(len(s.shards))]
	sh.Lock()
	e := sh.entries[string(key)]
	if e != nil && e.deadline != never && e.deadline < s.now() {
		sh.remove(e)
		e = nil
	}
	return sh, e
}

func (s *store) set(key, value []byte, deadline int64) {
	sh, e := s.lock(key)
	defer sh.Unlock()
	if e == nil {
		e = sh.add(key)
	}
	if cap(e.value) > 2*len(value)+8 {
		e.value = nil // so that a small value does not keep a large one's memory
	}
	e.value = append(e.value[:0], value...)
	sh.setDeadline(e, deadline)
}

// update replaces a value, or initial if there is none, by what change makes of it. The deadline stays.
func (s *store) update(key []byte, initial string, change func([]byte) []byte) {
	sh, e := s.lock(key)
	defer sh.Unlock()
	if e == nil {
		e = sh.add(key)
		e.value = []byte(initial)
	}
	e.value = change(e.value)
}

func (s *store) delete(keys [][]byte) (deleted int64) {
	for _, key := range keys {
		sh, e := s.lock(key)
		if e != nil {
			sh.remove(e)
			deleted++
		}
		sh.Unlock()
	}
	return deleted
}

// sweep removes the expired keys that nobody has asked for.
func (s *store) sweep() {
	now := s.now()
	for i := range s.shards {
		for s.shards[i].removeExpired(now) {
		}
	}
}

// removeExpired takes one key at a time, so that no loop waits long for the lock.
func (sh *shard) removeExpired(now int64) (found bool) {
	sh.Lock()
	defer sh.Unlock()
	if found = len(sh.expiring) > 0 && sh.expiring[0].deadline < now; found {
		sh.remove(sh.expiring[0])
	}
	return found
}

func (sh *shard) add(key []byte) *entry {
	e := &entry{key: string(key), deadline: never}
	sh.entries[e.key] = e
	return e
}

func (sh *shard) remove(e *entry) {
	sh.setDeadline(e, never)
	delete(sh.entries, e.key)
}

func (sh *shard) setDeadline(e *entry, deadline int64) {
	if e.deadline != never {
		heap.Remove(&sh.expiring, e.index)
	}
	if e.deadline = deadline; deadline != never {
		heap.Push(&sh.expiring, e)
	}
}

// byDeadline is a heap with the first to expire on top.
type byDeadline []*entry

func (h byDeadline) Len() int           { return len(h) }
func (h byDeadline) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h byDeadline) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byDeadline) Push(e any) {
	e.(*entry).index = len(*h)
	*h = append(*h, e.(*entry))
}

func (h *byDeadline) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
