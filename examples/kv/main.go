// Kv is a cache that speaks the Redis protocol.
package main

import (
	"bytes"
	"errors"
	"flag"
	"strconv"
	"time"

	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

// limits are high, because Redis clients send a whole pipeline before they read.
var limits = engine.Limits{LowWater: 64 << 20, HighWater: 64 << 20, MaxBacklog: 128 << 20}

func main() {
	flag.Parse()
	cache := newStore()
	go func() {
		for range time.Tick(time.Second) {
			cache.sweep()
		}
	}()
	commands := engine.OnRead(cache.answer)
	serve.Run(engine.Config{Limits: limits}, "tcp", func(p *engine.Pipeline) { p.AddLast(resp.Server(nil), commands) })
}

var (
	ok         = resp.Simple("OK")
	notInteger = resp.Error("ERR value is not an integer or out of range")
)

func (s *store) answer(c *engine.Context, cmd *resp.Command) error {
	var reply resp.Value
	switch name, args := cmd.Name(), cmd.Args[1:]; {
	case string(name) == "GET" && len(args) == 1:
		return s.answerGet(c, args[0])
	case string(name) == "SET" && len(args) >= 2:
		reply = s.answerSet(args[0], args[1], args[2:])
	case string(name) == "DEL" && len(args) >= 1:
		reply = resp.Int(s.delete(args))
	case string(name) == "INCR" && len(args) == 1:
		reply = s.answerIncr(args[0], []byte("1"))
	case string(name) == "INCRBY" && len(args) == 2: // which some clients send for INCR
		reply = s.answerIncr(args[0], args[1])
	case string(name) == "PING" && len(args) == 0:
		reply = resp.Simple("PONG")
	case (string(name) == "PING" || string(name) == "ECHO") && len(args) == 1:
		reply = resp.Bulk(args[0])
	case string(name) == "HELLO":
		return answerHello(c, args)
	case string(name) == "INFO":
		reply = info
	case string(name) == "QUIT":
		return errors.Join(resp.Write(c, ok), c.Close())
	default:
		reply = complaint(cmd)
	}
	return resp.Write(c, reply)
}

func complaint(cmd *resp.Command) resp.Value {
	switch string(cmd.Name()) {
	case "GET", "SET", "DEL", "INCR", "INCRBY", "PING", "ECHO":
		return resp.Errorf("ERR wrong number of arguments for '%s' command", bytes.ToLower(cmd.Args[0]))
	}
	return resp.Errorf("ERR unknown command '%.128s'", cmd.Args[0])
}

// answerGet writes under the lock, since a SET reuses the value's memory. A write never blocks.
func (s *store) answerGet(c *engine.Context, key []byte) error {
	sh, e := s.lock(key)
	defer sh.Unlock()
	if e == nil {
		return resp.Write(c, resp.Null())
	}
	return resp.Write(c, resp.Bulk(e.value))
}

func (s *store) answerSet(key, value []byte, options [][]byte) resp.Value {
	var unit int64 // in milliseconds
	switch {
	case len(options) == 0:
		s.set(key, value, never)
		return ok
	case len(options) == 2 && bytes.EqualFold(options[0], []byte("EX")):
		unit = 1000
	case len(options) == 2 && bytes.EqualFold(options[0], []byte("PX")):
		unit = 1
	default:
		return resp.Error("ERR syntax error")
	}
	n, valid := parseInt(options[1])
	if !valid {
		return notInteger
	}
	now := s.now()
	if n <= 0 || n >= (never-now)/unit {
		return resp.Error("ERR invalid expire time in 'set' command")
	}
	s.set(key, value, now+n*unit)
	return ok
}

func (s *store) answerIncr(key, by []byte) (reply resp.Value) {
	step, valid := parseInt(by)
	if !valid {
		return notInteger
	}
	s.update(key, "0", func(value []byte) []byte {
		switch n, valid := parseInt(value); {
		case !valid:
			reply = notInteger
		case (n+step > n) != (step > 0):
			reply = resp.Error("ERR increment or decrement would overflow")
		default:
			reply, value = resp.Int(n+step), strconv.AppendInt(value[:0], n+step, 10)
		}
		return value
	})
	return reply
}

// parseInt, like Redis, takes an integer only in its one shortest spelling.
func parseInt(digits []byte) (int64, bool) {
	var room [20]byte
	if len(digits) > len(room) {
		return 0, false
	}
	n, err := strconv.ParseInt(string(digits), 10, 64)
	return n, err == nil && bytes.Equal(strconv.AppendInt(room[:0], n, 10), digits)
}
