// Package proc starts programs on chosen CPUs, reads what they use, and leaves none behind.
package proc

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Process is a running program. Use it from one goroutine; only Output and Exited are safe from others.
type Process struct {
	cmd     *exec.Cmd
	output  tail
	control *os.File
	replies *bufio.Reader
	exited  chan struct{}
}

// Start runs argv on cpus with env added to the environment. The program gets a socket as descriptor 3, for
// [Process.Ask]. The caller calls [Process.Kill]; should this process die first, the kernel does.
func Start(cpus CPUs, env []string, argv ...string) (*Process, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()
	if err := unix.SetNonblock(pair[0], true); err != nil { // so that closing it ends a read
		unix.Close(pair[0])
		return nil, err
	}
	p := &Process{cmd: exec.Command(argv[0], argv[1:]...), control: os.NewFile(uintptr(pair[0]), "control"), exited: make(chan struct{})}
	p.replies = bufio.NewReader(p.control)
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.ExtraFiles = []*os.File{theirs}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go p.supervise(cpus, started)
	if err := <-started; err != nil {
		p.control.Close()
		return nil, err
	}
	return p, nil
}

// supervise keeps one thread for the child's whole life: the child inherits that thread's CPUs, and gets its
// Pdeathsig when that thread ends.
func (p *Process) supervise(cpus CPUs, started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := Allowed()
	if err == nil {
		err = cpus.confine(0)
	}
	if err != nil {
		started <- err
		return
	}
	err = p.cmd.Start()
	_ = own.confine(0) // It was this thread's set a moment ago.
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // Failure reports the status.
		close(p.exited)
	}
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns the end of what the program has written to its standard output and error.
func (p *Process) Output() string { return p.output.String() }

// Exited is closed when the program has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Failure describes how the program ended, with its output. It is nil while the program runs.
func (p *Process) Failure() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s died (%v); its output:\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, strings.TrimSpace(p.Output()))
	default:
		return nil
	}
}

// Ask sends one line to the program's descriptor 3 and returns the line that it answers.
func (p *Process) Ask(ctx context.Context, line string) (string, error) {
	defer context.AfterFunc(ctx, func() { p.control.Close() })()
	_, err := fmt.Fprintln(p.control, line)
	if err != nil {
		return "", fmt.Errorf("sending %q: %w", line, err)
	}
	reply, err := p.replies.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("no answer to %q: %w", line, err)
	}
	return strings.TrimSpace(reply), nil
}

// Interrupt sends SIGINT and waits for the program to end.
func (p *Process) Interrupt(ctx context.Context) error {
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Kill ends the program and its children, and waits for that.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		_ = unix.Kill(-p.Pid(), unix.SIGKILL) // It fails only if they have just gone.
		<-p.exited
	}
	p.control.Close()
}

// A tail keeps the last bytes written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(b []byte) (int, error) {
	const keep = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, b...)
	t.data = t.data[max(len(t.data)-keep, 0):]
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
