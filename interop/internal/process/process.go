// Package process runs the child programs of the tests and of the soak.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// patience bounds every wait. It only matters when something is about to fail.
	patience = 20 * time.Second
	// pollInterval paces the waits for a child, which has no way to announce anything.
	pollInterval = 2 * time.Millisecond
)

// ReadyLine matches what an example prints once it serves, and captures the address.
var ReadyLine = regexp.MustCompile(`(?m)^listening on (\S+) .*\n`)

// A Process is a child whose output is kept. Its methods are safe from any goroutine.
type Process struct {
	Cmd    *exec.Cmd
	Exited chan struct{}
	Err    error // of its exit, once Exited is closed

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Cmd: cmd, Exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.Exited)
		p.Err = cmd.Wait()
	}()
	return p, nil
}

// Example returns the command that runs a built example on a backend.
func Example(path, backend, address string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, append([]string{"-addr", address}, args...)...)
	cmd.Env = append(os.Environ(), "WHORL_BACKEND="+backend)
	return cmd
}

func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output returns what the child has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Stop sends SIGTERM, and returns the error of the child's exit. It may be called again.
func (p *Process) Stop() error {
	if err := p.Cmd.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		_ = p.Cmd.Process.Kill()
	}
	defer time.AfterFunc(patience, func() { _ = p.Cmd.Process.Kill() }).Stop()
	<-p.Exited
	return p.Err
}

// Await waits until ready, and fails if the child exits first.
func (p *Process) Await(ready func() bool) error {
	for deadline := time.Now().Add(patience); !ready(); {
		select {
		case <-p.Exited:
			return errors.Join(fmt.Errorf("%v has exited", p.Cmd), p.Err)
		case <-time.After(pollInterval):
			if time.Now().After(deadline) {
				return fmt.Errorf("%v is not ready", p.Cmd)
			}
		}
	}
	return nil
}

// Address waits for an example's ready line, which must name backend, and returns where it listens.
func (p *Process) Address(backend string) (string, error) {
	if err := p.Await(func() bool { return ReadyLine.MatchString(p.Output()) }); err != nil {
		return "", err
	}
	ready := ReadyLine.FindStringSubmatch(p.Output())
	if !strings.Contains(ready[0], "backend "+backend) {
		return "", fmt.Errorf("the backend is not %s: %s", backend, ready[0])
	}
	return ready[1], nil
}
