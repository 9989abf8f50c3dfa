package broadcast

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// gather connects n clients to a group of two loops, and returns once all are members.
func gather(bed *testbed.Bed, set *Set, n int) (*engine.Group, []net.Conn) {
	group := bed.Group(engine.Config{Loops: 2})
	listener := bed.Listen(group, func(p *engine.Pipeline) { set.Add(p.Channel()) }, nil)
	var clients []net.Conn
	for range n {
		clients = append(clients, bed.Dial(listener))
	}
	testbed.Until(bed.T, "all have joined", func() bool { return set.Len() == n })
	return group, clients
}

func awaitEmpty(t *testing.T, set *Set) {
	testbed.Until(t, "the set keeps nothing", func() bool {
		set.mu.Lock()
		defer set.mu.Unlock()
		return len(set.members)+len(set.shards) == 0 && set.jam == nil
	})
}

// block holds up a member's loop until the result is called.
func block(t *testing.T, ch *enginetest.Channel) (proceed func()) {
	blocked, unblocked := make(chan struct{}), make(chan struct{})
	require.NoError(t, ch.Channel().Loop().Execute(func() { close(blocked); <-unblocked }))
	<-blocked
	return func() { close(unblocked) }
}

// newMember returns a test channel that has joined set.
func newMember(t *testing.T, set *Set, limits engine.Limits) *enginetest.Channel {
	ch := enginetest.NewWith(t, engine.Config{Limits: limits}, func(p *engine.Pipeline) { set.Add(p.Channel()) })
	ch.Settle()
	return ch
}

func TestAllGetEverythingInOneOrder(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		const publishers, each = 3, 2000
		var set Set
		_, clients := gather(bed, &set, 5)
		var wg sync.WaitGroup
		for p := range publishers {
			wg.Go(func() {
				for i := range each {
					assert.NoError(t, set.Write(fmt.Appendln(nil, p, i)))
				}
			})
		}
		wg.Wait()
		set.Close()

		first, err := io.ReadAll(clients[0])
		require.NoError(t, err)
		var next [publishers]int
		for line := range strings.Lines(string(first)) {
			p := line[0] - '0'
			require.Equal(t, fmt.Sprintln(p, next[p]), line)
			next[p]++
		}
		assert.Equal(t, [publishers]int{each, each, each}, next)
		for _, client := range clients[1:] {
			got, err := io.ReadAll(client)
			require.NoError(t, err)
			assert.True(t, string(first) == string(got))
		}
		awaitEmpty(t, &set)
	})
}

func TestMembersLeaveWhenTheyClose(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		var set Set
		group, clients := gather(bed, &set, 6)
		for _, client := range clients[:4] {
			require.NoError(t, client.Close())
		}
		testbed.Until(t, "four have left", func() bool { return set.Len() == 2 })
		require.NoError(t, set.Write("still here\n"))
		for _, client := range clients[4:] {
			line, _ := bufio.NewReader(client).ReadString('\n')
			assert.Equal(t, "still here\n", line)
		}

		// A publisher at full speed is neither left waiting by a shutdown, nor leaves anything behind.
		var wg sync.WaitGroup
		wg.Go(func() {
			for set.Len() > 0 {
				assert.NoError(t, set.Write(make([]byte, 2000)))
			}
		})
		now, cancel := context.WithCancel(t.Context())
		cancel()
		_ = group.Shutdown(now)
		wg.Wait()
		awaitEmpty(t, &set)
	})
}

func TestChangesKeepTheirPlaceAmongMessages(t *testing.T) {
	var set Set
	member := enginetest.New(t)
	ch, proceed := member.Channel(), block(t, member)
	require.NoError(t, set.Write("0"))
	set.Add(ch)
	set.Add(ch)
	require.NoError(t, set.Write("1"))
	set.Remove(ch)
	set.Remove(ch)
	require.NoError(t, set.Write("2"))
	set.Add(ch)
	require.NoError(t, set.Write("3"))
	assert.Equal(t, 1, set.Len())
	set.Close()
	require.NoError(t, set.Write("4"))
	proceed()
	member.Await(member.Closed)
	assert.Equal(t, "13", member.Written())

	member.Finish()
	set.Add(ch)
	awaitEmpty(t, &set)
}

func TestSlowMember(t *testing.T) {
	const limit, count = 64 << 10, 40
	message := strings.Repeat("x", 4<<10)
	for _, skip := range []bool{false, true} {
		set := &Set{SkipSlow: skip}
		limits := engine.Limits{HighWater: 16 << 10, MaxBacklog: limit}
		slow, quick := newMember(t, set, limits), newMember(t, set, limits)
		slow.Stall()
		for i := range count {
			require.NoError(t, set.Write(message))
			slow.Settle()
			quick.Settle()
			assert.LessOrEqual(t, slow.Channel().Backlog(), limit+len(message))
			assert.False(t, i*len(message) <= limit && slow.Closed(), "it is not slow within its limit")
		}
		assert.Len(t, quick.Written(), count*len(message))
		if !skip {
			assert.ErrorIs(t, slow.Err(), engine.ErrBacklog)
			assert.Equal(t, 1, set.Len())
			continue
		}
		slow.Resume()
		assert.Positive(t, set.Skipped())
		assert.Len(t, slow.Written(), (count-set.Skipped())*len(message))
		require.NoError(t, set.Write("again"))
		slow.Settle()
		assert.Equal(t, "again", slow.Written())
	}
}

func TestGoroutineWaitsForTheLoops(t *testing.T) {
	const size, count = 64 << 10, 64
	var set Set
	member := newMember(t, &set, engine.Limits{})
	proceed := block(t, member)
	var written atomic.Int64
	go func() {
		for range count {
			assert.NoError(t, set.Write(make([]byte, size)))
			written.Add(1)
		}
	}()
	testbed.Until(t, "the queue is full", func() bool { return written.Load() == fullQueue/size })
	assert.Less(t, set.longestQueue(), fullQueue+size)
	proceed()
	got := 0
	member.Await(func() bool { got += len(member.Written()); return got == size*count })
}

func TestHandlerIsPausedForTheLoops(t *testing.T) {
	const size, count = 64 << 10, 64
	var set Set
	member := newMember(t, &set, engine.Limits{})
	publisher := enginetest.New(t, engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return set.Publish(c, b) }))
	proceed := block(t, member)
	for range count {
		publisher.FeedBytes(make([]byte, size))
	}
	assert.Less(t, set.longestQueue(), fullQueue+2*size)
	assert.Positive(t, publisher.Unread())
	proceed()
	got := 0
	member.Await(func() bool { got += len(member.Written()); return got == size*count })
	publisher.Do(func(c *engine.Context) { assert.NotContains(t, c.Pipeline().String(), "brake") })
}

func TestLoopThatCannotWaitIsRefused(t *testing.T) {
	var set Set
	member := newMember(t, &set, engine.Limits{})
	message := bufpool.Wrap(make([]byte, 1<<20), nil)
	defer message.Release()
	member.Stall()
	member.Do(func(*engine.Context) {
		for range maxQueue >> 20 {
			require.NoError(t, set.Write(message))
		}
		assert.ErrorIs(t, set.Write(message), ErrOverrun)
	})
	member.Reset()
	awaitEmpty(t, &set)
}

func TestAnEndingWaitsForEarlierMessages(t *testing.T) {
	const count = 12
	message := make([]byte, batchBytes) // so that each takes a turn of the loop
	for name, end := range map[string]func(*engine.Context){
		"EOF":      func(c *engine.Context) { c.FireEvent(engine.InputClosed{}) },
		"shutdown": func(c *engine.Context) { _ = c.Channel().Loop().Group().Shutdown(context.Background()) },
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				var set Set
				conn, c := bed.Open(bed.Group(engine.Config{}), nil)
				set.Add(c.Channel())
				testbed.Do(t, c, func() {
					for range count {
						assert.NoError(t, set.Write(message))
					}
					end(c)
				})
				got, err := io.Copy(io.Discard, conn)
				require.NoError(t, err)
				assert.EqualValues(t, count*len(message), got)
				awaitEmpty(t, &set)
			})
		})
	}
}

// evictor removes another member from inside a write, when some members have had the message and some not.
type evictor struct{ other *engine.Channel }

func (h evictor) OnWrite(c *engine.Context, msg any) error {
	if _, member := engine.Find[*member](h.other.Pipeline()); member != nil {
		if err := h.other.Pipeline().Remove(member.Name()); err != nil {
			return err
		}
	}
	return c.Write(msg)
}

func TestALargeSetIsServedOverSeveralTurns(t *testing.T) {
	const size = 2*membersPerTurn + 10
	var set Set
	bed := testbed.New(t, engine.Auto, "local")
	group := bed.Group(engine.Config{Loops: 1})
	var members []*engine.Channel
	var writes [size]int
	listener := bed.Listen(group, func(p *engine.Pipeline) {
		mine := &writes[len(members)]
		p.AddLast(engine.OnWrite(func(c *engine.Context, b *bufpool.Buf) error { *mine++; return c.Write(b) }))
		if members = append(members, p.Channel()); len(members) == size/2 {
			p.AddLast(evictor{members[0]}, evictor{members[1]})
		}
		set.Add(p.Channel())
	}, nil)
	for range size {
		bed.Connect(group, listener, testbed.Handlers(engine.OnRead(func(*engine.Context, any) error { return nil })))
	}
	testbed.Until(t, "all have joined", func() bool { return set.Len() == size })

	l := group.Next()
	written, settle := engine.NewFuture[int](l)
	require.NoError(t, l.Execute(func() {
		assert.NoError(t, set.Write("x"))
		assert.NoError(t, l.Execute(func() { settle(set.shards[l].unserved, nil) }))
	}))
	assert.Positive(t, testbed.Await(t, written), "other tasks wait for the whole set")
	set.Close()
	testbed.Until(t, "all have left", func() bool { return set.Len() == 0 })
	for i, n := range writes {
		require.Equal(t, min(i/2, 1), n, "member %d", i)
	}
}
