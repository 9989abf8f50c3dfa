//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/whorl-engine/whorl/interop/internal/process"
	"github.com/whorl-engine/whorl/interop/soak/serve"
)

// exitTimeout is longer than the examples' own limit on a shutdown.
const exitTimeout = 40 * time.Second

var (
	usageLine = regexp.MustCompile(`(?m)^` + serve.UsagePrefix + `(.*)\n`)
	// A server rightly logs a client that hangs up in mid-message, and a loop that gets no CPU.
	fairComplaint = regexp.MustCompile(`(?m)^.*(the input ended inside|ended without close_notify|a loop is stalled).*\n`)
)

// A server is a running service. It leads a process group, which its successors stay in.
type server struct {
	*service
	*process.Process
	address string
	tally   *tally

	// dialling keeps clients from an address that has been given up, and may be somebody else's.
	dialling sync.RWMutex
	stopping atomic.Bool
	// handovers is odd while a successor takes over.
	handovers atomic.Int64
}

// start runs a service at address, or at a new one if that is empty.
func (r *run) start(s *service, address string, t *tally) (*server, error) {
	switch {
	case address != "":
	case s.network == "unix":
		address = r.site.path(fmt.Sprintf("%s-%d.sock", r.backend, r.sockets.Add(1)))
	default:
		address = r.site.servers.host + ":0"
	}
	cmd := process.Example(r.site.path(s.program), r.backend, address, s.args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	child, err := within(r.site.servers, func() (*process.Process, error) { return process.Start(cmd) })
	if err != nil {
		return nil, err
	}
	started := &server{service: s, Process: child, tally: t}
	if started.address, err = child.Address(r.backend); err != nil {
		return nil, errors.Join(err, started.stop())
	}
	return started, nil
}

func (s *server) signal(signal syscall.Signal) {
	select {
	case <-s.Exited: // the number may have a new owner
	default:
		_ = syscall.Kill(-s.Cmd.Process.Pid, signal)
	}
}

// stop sends SIGTERM. The server must exit with status 0, and have logged nothing unexpected.
func (s *server) stop() error {
	s.dialling.Lock()
	s.stopping.Store(true)
	s.dialling.Unlock()
	s.signal(syscall.SIGTERM)
	defer time.AfterFunc(exitTimeout, func() { s.signal(syscall.SIGQUIT) }).Stop()
	defer time.AfterFunc(exitTimeout+time.Second, func() { s.signal(syscall.SIGKILL) }).Stop()
	<-s.Exited
	output := s.Output()
	for _, expected := range []*regexp.Regexp{process.ReadyLine, usageLine, fairComplaint} {
		output = expected.ReplaceAllString(output, "")
	}
	switch {
	case s.Err != nil:
		return fmt.Errorf("it ended with %w:\n%s", s.Err, output)
	case output != "":
		return fmt.Errorf("it logged:\n%s", output)
	}
	return nil
}

// prompt sends a signal, and waits for the line that answers it.
func (s *server) prompt(signal syscall.Signal, answer *regexp.Regexp) (match []string, err error) {
	seen := len(s.Output())
	s.signal(signal)
	err = s.Await(func() bool {
		match = answer.FindStringSubmatch(s.Output()[seen:])
		return match != nil
	})
	return match, err
}

// handOver has a successor take the server's place, and waits until the old process has gone.
func (s *server) handOver() error {
	s.handovers.Add(1)
	defer s.handovers.Add(1)
	old, err := s.usage()
	if err == nil {
		_, err = s.prompt(syscall.SIGHUP, process.ReadyLine)
	}
	if err != nil {
		return err
	}
	return s.Await(func() bool { return !running(old.Process) })
}

func (s *server) usage() (u serve.Usage, err error) {
	match, err := s.prompt(syscall.SIGUSR1, usageLine)
	if err == nil {
		err = json.Unmarshal([]byte(match[1]), &u)
	}
	return u, err
}

// settle waits until the server holds no more than it did before. It returns the last usage, but
// with what was resident before the first probe made it collect.
func (s *server) settle(before serve.Usage, patience time.Duration) (serve.Usage, error) {
	after, err := s.usage()
	resident := after.Resident
	for deadline := time.Now().Add(patience); err == nil && excess(before, after) != nil && time.Now().Before(deadline); {
		time.Sleep(patience / 60)
		after, err = s.usage()
	}
	after.Resident = resident
	if err != nil {
		return after, err
	}
	return after, excess(before, after)
}

func excess(before, after serve.Usage) (err error) {
	for _, figure := range []struct {
		what                     string
		before, after, allowance int
	}{
		{"descriptors", before.Descriptors, after.Descriptors, 0},
		{"pipe ends", before.Pipes, after.Pipes, 8 * runtime.GOMAXPROCS(0)}, // a loop keeps four spare pipes
		{"goroutines", before.Goroutines, after.Goroutines, 0},
		{"threads", before.Threads, after.Threads, 8 + runtime.GOMAXPROCS(0)}, // Go keeps its idle threads
		{"KiB of heap", before.Heap, after.Heap, 1 << 10},
		{"KiB resident", before.Collected, after.Collected, 16 << 10},
	} {
		if figure.after > figure.before+figure.allowance {
			err = errors.Join(err, fmt.Errorf("it began with %d %s and is left with %d", figure.before, figure.what, figure.after))
		}
	}
	return err
}

// running is false for a zombie too: an orphan's new parent may be slow to reap it.
func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
