// Package broadcast writes one message to many channels.
//
// A [Set] keeps its members by loop. A message is queued once for each loop, which then writes it
// to its own members without a lock. All members get messages in the same order, and one
// publisher's in the order of its calls. A member's EOF, or a shutdown, closes it only after the
// messages that were written before.
//
// # Slow members
//
// A member is slow while its backlog is past [engine.Limits.MaxBacklog]. It is then aborted with
// [engine.ErrBacklog], or misses messages if [Set.SkipSlow] is set. Nobody ever waits for it.
//
// # Fast publishers
//
// Publishers are held to the pace of the loops: once 1 MiB of messages waits for any one loop,
// [Set.Write] waits and [Set.Publish] pauses the publishing channel, until half of that has gone.
package broadcast

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

const (
	// fullQueue is how many bytes may wait for one loop before publishers are held back.
	fullQueue = 1 << 20
	// maxQueue is the same for a publisher that can neither wait nor be paused.
	maxQueue = 64 << 20
)

// ErrOverrun says that a loop has called [Set.Write] faster than the members' loops can deliver.
var ErrOverrun = errors.New("broadcast: the loops are too far behind")

// A Preparer is a message that can be encoded once for all members, as a WebSocket message can.
// Any other message goes through each member's encoders, so bytes are the cheapest to send.
type Preparer interface {
	// PrepareMessage is like [engine.Reused.HoldMessage], and the copies that are held of its result
	// share their encoding. An error says that no member could send the message.
	PrepareMessage() (engine.Held, error)
}

// A Set is a set of channels, of any groups. The zero value is ready, and it must not be copied.
// Its methods are safe from any goroutine, and take effect on each loop in the order of the calls.
type Set struct {
	// SkipSlow has a slow member miss whole messages instead of being aborted. It suits messages
	// that supersede one another. Set it before the first call.
	SkipSlow bool

	skipped atomic.Int64

	mu      sync.Mutex
	members map[*engine.Channel]*member
	shards  map[*engine.Loop]*shard
	jam     *jam // nil unless a shard is full
}

// Add makes ch a member until it closes or is removed, unless it is one. Messages are written from
// what is now the end of its pipeline.
func (s *Set) Add(ch *engine.Channel) {
	s.change(func(idle []*shard) []*shard {
		if s.members[ch] != nil {
			return idle
		}
		if s.members == nil {
			s.members, s.shards = map[*engine.Channel]*member{}, map[*engine.Loop]*shard{}
		}
		sh := s.shards[ch.Loop()]
		if sh == nil {
			sh = newShard(s, ch.Loop())
			s.shards[ch.Loop()] = sh
		}
		m := &member{ch: ch, shard: sh}
		s.members[ch] = m
		return sh.push(order{kind: join, member: m}, idle)
	})
}

// Remove ends ch's membership, if any. It still gets the messages that were written before.
func (s *Set) Remove(ch *engine.Channel) {
	s.change(func(idle []*shard) []*shard {
		m := s.members[ch]
		if m == nil {
			return idle
		}
		delete(s.members, ch)
		return m.shard.push(order{kind: leave, member: m}, idle)
	})
}

// Close closes the channels that are members now, after the messages that were written before.
// The set can be used again.
func (s *Set) Close() {
	s.change(func(idle []*shard) []*shard {
		for _, sh := range s.shards {
			idle = sh.push(order{kind: closeAll}, idle)
		}
		return idle
	})
}

// Len returns the number of members.
func (s *Set) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.members)
}

// Skipped returns how many deliveries [Set.SkipSlow] has left out.
func (s *Set) Skipped() int { return int(s.skipped.Load()) }

// Write sends msg to every member. It borrows msg, which must not be changed afterwards if it is of
// a type that passes by ownership. It waits while the loops are behind.
//
// A loop cannot wait, so a handler calls [Set.Publish] instead. Write on a loop, as from a timer,
// sends nothing and returns [ErrOverrun] once 64 MiB are waiting for one loop.
func (s *Set) Write(msg any) error {
	for j := s.currentJam(); j != nil; j = s.currentJam() {
		if engine.CurrentLoop() == nil {
			<-j.cleared
			continue
		}
		if s.longestQueue() > maxQueue {
			return fmt.Errorf("%w: more than %d bytes are waiting", ErrOverrun, maxQueue)
		}
		break
	}
	return s.send(msg)
}

// Publish is [Set.Write] for a handler, on c's loop. It never waits: while the loops are behind, it
// pauses the input of c's channel, which need not be a member.
func (s *Set) Publish(c *engine.Context, msg any) error {
	err := s.send(msg)
	s.pauseIfJammed(c)
	return err
}

func (s *Set) send(msg any) error {
	shared, err := prepare(msg)
	if err != nil {
		return err
	}
	defer shared.Release()
	s.change(func(idle []*shard) []*shard {
		for _, sh := range s.shards {
			// A message belongs to one goroutine at a time. The copies share any large memory.
			idle = sh.push(order{kind: deliver, msg: engine.Hold(shared.Msg)}, idle)
		}
		return idle
	})
	return nil
}

// prepare puts msg in the form that is cheapest to hold and write many times.
func prepare(msg any) (engine.Held, error) {
	switch m := msg.(type) {
	case Preparer:
		return m.PrepareMessage()
	case []byte:
		b := bufpool.Get(len(m))
		_, _ = b.Write(m)
		return engine.Held{Msg: b, Owner: b}, nil
	case string:
		b := bufpool.Get(len(m))
		_, _ = b.WriteString(m)
		return engine.Held{Msg: b, Owner: b}, nil
	}
	return engine.Held{Msg: msg}, nil
}

var shardLists = sync.Pool{New: func() any { return new([]*shard) }}

// change calls push under the lock, and then starts the idle shards that it has appended. That has
// to come after, since Execute may wait for a loop, which may want the lock.
func (s *Set) change(push func(idle []*shard) []*shard) {
	idle := shardLists.Get().(*[]*shard)
	defer func() {
		s.mu.Unlock()
		for _, sh := range *idle {
			sh.start()
		}
		clear(*idle)
		*idle = (*idle)[:0]
		shardLists.Put(idle)
	}()
	s.mu.Lock()
	*idle = push(*idle)
}
