package main

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func connect(t *testing.T, s *store) (ask func(commands string) (replies string)) {
	ch := enginetest.New(t, resp.Server(nil), engine.OnRead(s.answer))
	return func(commands string) string {
		ch.Feed(strings.ReplaceAll(commands, ";", "\n") + "\n")
		return strings.Join(strings.Fields(ch.Written()), " ")
	}
}

func (s *store) pass(d time.Duration) { s.start = s.start.Add(-d) }

func (s *store) count() (keys, deadlines int) {
	for i := range s.shards {
		keys, deadlines = keys+len(s.shards[i].entries), deadlines+len(s.shards[i].expiring)
	}
	return keys, deadlines
}

func TestExpiry(t *testing.T) {
	s := newStore()
	ask := connect(t, s)
	assert.Equal(t, "+OK +OK +OK +OK :2", ask("set a 1 ex 60; SET b 1 px 60000; SET c 1 EX 60; SET c 1; INCR b"))
	s.pass(30 * time.Second)
	assert.Equal(t, "$1 1", ask("GET a"))
	s.pass(31 * time.Second)
	assert.Equal(t, "$-1 :0 $1 1 :1", ask("GET a; DEL b; GET c; INCR a"))
}

func TestExpiredKeysDoNotPileUp(t *testing.T) {
	s := newStore()
	for i := range 10_000 {
		s.set([]byte(strconv.Itoa(i%2000)), nil, time.Hour.Milliseconds()*int64(1+i%2))
	}
	for _, want := range []int{2000, 1000, 0} {
		s.sweep()
		keys, deadlines := s.count()
		assert.Equal(t, []int{want, want}, []int{keys, deadlines})
		s.pass(time.Hour + time.Second)
	}
}

func TestIncrIsAtomic(t *testing.T) {
	s := newStore()
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 2500 {
				s.answerIncr([]byte("n"), []byte("1"))
			}
		})
	}
	clients.Wait()
	assert.Equal(t, "$5 10000", connect(t, s)("GET n"))
}

func TestUnknownCommandAndQuit(t *testing.T) {
	assert.Equal(t, "-ERR unknown command 'a +b' +PONG +OK", connect(t, newStore())(`"a\r\n+b"; ping; quit; PING`))
}

func TestHelloChoosesTheProtocol(t *testing.T) {
	ask := connect(t, newStore())
	assert.Regexp(t, `^%5 .* proto :3 .* _$`, ask("HELLO 3; GET a"))
	assert.Regexp(t, `^-NOPROTO .* -ERR Syntax .* %5 .* proto :3 .* _$`, ask("HELLO 4; HELLO 2 AUTH a b; HELLO; GET a"))
	assert.Regexp(t, `^\*10 .* proto :2 .* \$-1$`, ask("HELLO 2; GET a"))
	assert.Contains(t, ask("INFO"), "loading:0")
}

func TestQueuedReplyKeepsItsValue(t *testing.T) {
	ask := connect(t, newStore())
	for _, size := range []int{3, 30_000} {
		first, second := strings.Repeat("a", size), strings.Repeat("b", size)
		header := " $" + strconv.Itoa(size) + " "
		assert.Equal(t, "+OK"+header+first+" +OK"+header+second, ask("SET k "+first+"; GET k; SET k "+second+"; GET k"))
	}
}

func TestABrowsersPostSetsNothing(t *testing.T) {
	s := newStore()
	connect(t, s)("POST / HTTP/1.1\r; Host: localhost:9000\r;\r; SET a 1")
	assert.Equal(t, "$-1", connect(t, s)("GET a"))
}
