//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// heartbeatInterval is a third of the silence that gets a client dropped, which no stall may reach.
const heartbeatInterval = maxStall

// A script is pipelined requests, and the replies that they must get.
type script struct {
	requests []byte
	replies  [][]byte
}

func (p *script) add(request, reply []byte) {
	p.requests, p.replies = append(p.requests, request...), append(p.replies, reply)
}

// play runs rounds of scripts, each made by some calls of step.
func (s *session) play(replies io.Reader, step func(*script)) error {
	return s.rounds(func(last bool) error {
		var p script
		for range 1 + scaled(s.Rand, 20) {
			step(&p)
		}
		return s.converse(p.requests, last, replies, func() error {
			for _, want := range p.replies {
				if err := s.expect(replies, want); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func echo(s *session) error {
	return s.rounds(func(last bool) error {
		message := s.message()
		return s.converse(message, last, s.conn, func() error { return s.expect(s.conn, message) })
	})
}

// datagrams sends a burst, and again what has not come back. Each echo must match a datagram of its own.
func datagrams(s *session) error {
	limit := 65507
	if s.run.lossy {
		limit = 4 * linkMTU // one lost fragment loses all
	}
	var missing []string
	for message := s.piece(noise, limit); len(missing) == 0 || !s.oneIn(16); {
		if missing = append(missing, string(message)); s.oneIn(2) { // runs of one size are sent as segments
			limit = max(limit/2, linkMTU)
			message = s.piece(noise, limit)
		} else {
			message = noise[s.IntN(largest):][:len(message)]
		}
	}
	owed, buffer := map[string]int{}, make([]byte, 64<<10)
	// Retries are few at a time, or they would swamp the link that lost the first.
	for deadline, count := time.Now().Add(sessionTimeout), len(missing); len(missing) > 0; count = min(len(missing), 3) {
		if s.server.stopping.Load() {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("%d datagrams never come back", len(missing))
		}
		_ = s.conn.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
		for _, message := range missing[:count] {
			owed[message]++
			if _, err := io.WriteString(s.conn, message); err != nil {
				return err
			}
		}
		for len(missing) > 0 {
			n, err := s.conn.Read(buffer)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else if err != nil {
				return err
			}
			got := string(buffer[:n])
			if owed[got]--; owed[got] < 0 {
				return fmt.Errorf("%w: a datagram of %d bytes that was not sent, or not so often", errWrong, n)
			}
			if i := slices.Index(missing, got); i >= 0 {
				missing = slices.Delete(missing, i, i+1)
			}
			s.server.tally.replies.Add(1)
		}
	}
	return nil
}

func cache(s *session) error {
	bulk := func(value []byte) []byte { return fmt.Appendf(nil, "$%d\r\n%s\r\n", len(value), value) }
	key := strconv.AppendUint(nil, s.Uint64(), 16)
	return s.play(bufio.NewReader(s.conn), func(p *script) {
		command := func(reply []byte, name string, args ...[]byte) {
			request := fmt.Appendf(nil, "*%d\r\n%s", 1+len(args), bulk([]byte(name)))
			for _, arg := range args {
				request = append(request, bulk(arg)...)
			}
			p.add(request, reply)
		}
		// Every key expires, or a session that is cut would leave it behind.
		set := func(value []byte) { command([]byte("+OK\r\n"), "SET", key, value, []byte("EX"), []byte("20")) }
		switch value := s.piece(noise, 16<<10); s.IntN(6) {
		case 0:
			p.add([]byte("PING\r\n"), []byte("+PONG\r\n"))
		case 1:
			command([]byte("-ERR unknown command 'NOPE'\r\n"), "NOPE", value)
		case 2:
			command(bulk(value), "ECHO", value)
		case 3:
			n := s.IntN(1e9)
			set(strconv.AppendInt(nil, int64(n), 10))
			command(fmt.Appendf(nil, ":%d\r\n", n+1), "INCR", key)
		default:
			if s.oneIn(4) {
				value = s.message()
			}
			set(value)
			command(bulk(value), "GET", key)
			command([]byte(":1\r\n"), "DEL", key)
			command([]byte("$-1\r\n"), "GET", key)
		}
	})
}

func heartbeat(s *session) error {
	if s.oneIn(10) {
		return staySilent(s)
	}
	return s.play(withoutPings{bufio.NewReader(s.conn)}, func(p *script) {
		line := fmt.Appendf(nil, "%s\n", s.piece(letters, 4000))
		if p.add(line, line); s.oneIn(4) {
			p.requests = append(p.requests, "PONG\n"...)
		}
	})
}

func staySilent(s *session) error {
	defer context.AfterFunc(s.run.load, s.wire.hangUp)()
	if err := s.expect(s.conn, []byte("PING\nPING\n")); err != nil {
		return err
	}
	switch err := expectEnd(s.conn); {
	case err == nil:
		return errors.New("a silent client was not reset")
	case !errors.Is(err, syscall.ECONNRESET):
		return err
	}
	return nil
}

// withoutPings drops the lines that a heartbeat server may send at any time.
type withoutPings struct{ lines *bufio.Reader }

func (r withoutPings) Read(p []byte) (int, error) {
	for {
		if next, err := r.lines.Peek(1); err != nil {
			return 0, err
		} else if next[0] != 'P' { // which is not among the letters
			break
		}
		if line, err := r.lines.ReadString('\n'); err != nil {
			return 0, err
		} else if line != "PING\n" {
			return 0, fmt.Errorf("%w: the line %.32q", errWrong, line)
		}
	}
	ready, _ := r.lines.Peek(min(r.lines.Buffered(), len(p)))
	if end := slices.Index(ready, '\n'); end >= 0 {
		ready = ready[:end+1]
	}
	return r.lines.Read(p[:len(ready)])
}

func startTLS(s *session) error {
	err := s.converse([]byte("EHLO soak\r\nNOOP\r\nSTARTTLS\r\n"), false, nil, func() error {
		return s.expect(s.conn, []byte("220 ready\r\n250 STARTTLS\r\n530 say STARTTLS first\r\n220 go ahead\r\n"))
	})
	if err == nil {
		err = s.secure()
	}
	if err != nil {
		return err
	}
	version := tls.VersionName(s.conn.(secured).ConnectionState().Version)
	return s.play(s.conn, func(p *script) {
		line := fmt.Appendf(nil, "%s\r\n", s.piece(letters, 4000))
		p.add(line, fmt.Appendf(nil, "250 over %s: %s", version, line))
	})
}

// askProcess is the client of examples/restart, whose every answer is its process ID.
func askProcess(s *session) error {
	replies := bufio.NewReader(s.conn)
	_, err := io.WriteString(s.conn, "who\n")
	prompt := time.Since(s.began) < 400*time.Millisecond && !s.run.lossy // a lost packet comes late
	var answer string
	if err == nil {
		answer, err = replies.ReadString('\n')
	}
	if err != nil {
		// A handover loses nobody who speaks within half a second. SIGTERM closes the socket for good.
		if prompt && !s.server.stopping.Load() {
			return fmt.Errorf("%w: the first request: %w", errUnfinished, err)
		}
		return err
	}
	if pid, err := strconv.Atoi(answer[:len(answer)-1]); err != nil || pid <= 0 {
		return fmt.Errorf("%w: %.32q is no process ID", errWrong, answer)
	}
	return s.play(replies, func(p *script) { p.add(fmt.Appendf(nil, "%s\n", s.piece(letters, 4000)), []byte(answer)) })
}
