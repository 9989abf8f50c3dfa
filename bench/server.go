package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/peer"
	"github.com/whorl-engine/whorl/bench/internal/proc"
)

const (
	anyPort      = "127.0.0.1:0"
	startTimeout = 10 * time.Second
)

var readyLine = regexp.MustCompile(`listening on ([^\s,;]+).*\n`)

// An entrant is a contender that is ready to start.
type entrant struct {
	contender
	exe string
}

// A server is a running entrant.
type server struct {
	*proc.Process
	addr string
}

// A site is where a server runs.
type site struct {
	cpus    proc.CPUs
	network string // empty means tcp
	target  string // the address to relay to, if any
	dir     string // for generated files
}

// start runs e on loopback and waits until it listens. The caller kills it.
func (e entrant) start(ctx context.Context, at site) (*server, error) {
	args, addr, err := e.arguments(at)
	if err != nil {
		return nil, err
	}
	p, err := proc.Start(at.cpus, e.env, append([]string{e.exe}, args...)...)
	if err != nil {
		return nil, err
	}
	s := &server{p, addr}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("not listening after "+startTimeout.String()))
	defer cancel()
	for !s.ready() {
		select {
		case <-time.After(time.Millisecond):
			continue
		case <-p.Exited():
			err = p.Failure()
		case <-ctx.Done():
			err = fmt.Errorf("%w; its output:\n%s", context.Cause(ctx), p.Output())
		}
		p.Kill()
		return nil, err
	}
	return s, nil
}

// arguments returns e's command line. addr is empty if the program will choose a port and print it.
func (e entrant) arguments(at site) (args []string, addr string, err error) {
	if e.command == "" {
		args = []string{"-addr", anyPort}
		if at.network == "unix" {
			args[1] = "@whorl-bench-" + rand.Text()
		}
		for _, arg := range e.args {
			args = append(args, strings.ReplaceAll(arg, "{dir}", at.dir))
		}
		if at.network != "" && at.network != "tcp" {
			args = append(args, "-network", at.network)
		}
		if at.target != "" {
			args = append(args, "-to", at.target)
		}
		return args, "", nil
	}
	if addr, err = peer.FreeAddr("tcp", anyPort); err != nil {
		return nil, "", err
	}
	config := filepath.Join(at.dir, e.name+".conf")
	host, port, _ := net.SplitHostPort(addr)
	fill := strings.NewReplacer("{addr}", addr, "{host}", host, "{port}", port, "{target}", at.target, "{config}", config, "{dir}", at.dir)
	for _, arg := range e.args {
		args = append(args, fill.Replace(arg))
	}
	return args, addr, os.WriteFile(config, []byte(fill.Replace(e.config)), 0o644)
}

func (s *server) ready() bool {
	if s.addr == "" {
		if line := readyLine.FindStringSubmatch(s.Output()); line != nil {
			s.addr = line[1]
		}
		return s.addr != ""
	}
	conn, err := net.DialTimeout("tcp", s.addr, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// explain replaces err with the server's death if that is the cause. A client sees the sockets close a moment
// before the process can be reaped.
func (s *server) explain(ctx context.Context, err error) error {
	if err != nil {
		select {
		case <-s.Exited():
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond):
			return fmt.Errorf("%w; the server's output:\n%s", err, strings.TrimSpace(s.Output()))
		}
	}
	if died := s.Failure(); died != nil {
		return died
	}
	return err
}
