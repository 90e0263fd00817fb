package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a NATS server or a replica of a service, through all its restarts.
type Process struct {
	// Whoever starts, ends or pauses it while others may do so holds the lock.
	sync.Mutex
	Name, Service string
	// Proxy is a replica's only way to NATS. A server has none.
	Proxy *Proxy

	rig          *Rig
	addr         string // of /metrics and /readyz
	command, env []string
	life         *life
}

type life struct {
	process *os.Process
	doomed  atomic.Bool
	over    chan struct{}
}

func (r *Rig) newProcess(service string, i int) (*Process, error) {
	addr, err := r.ports.next()
	return &Process{
		Name: fmt.Sprintf("%s-%d", service, i), Service: service, rig: r, addr: addr,
		// Nothing else is inherited, so that no setting of the caller's points a process elsewhere.
		env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, tokenVariable + "=" + r.token, "GOGC=" + cmp.Or(os.Getenv("GOGC"), "200")},
	}, err
}

// Start runs the process, which must be down. It does not wait for it to be ready.
func (p *Process) Start() error {
	path := p.rig.path("logs", p.Name+".log")
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the process has its own
	_, _ = fmt.Fprintf(log, "--- started at %s\n", time.Now().Format(time.RFC3339Nano))
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.env, log, log, p.rig.guard.Group()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	l := &life{process: cmd.Process, over: make(chan struct{})}
	p.life = l
	go func() {
		defer close(l.over)
		_ = cmd.Wait() // ProcessState says how
		// Go exits with 2 on a panic, which is no way to obey SIGTERM either.
		if !l.doomed.Load() || cmd.ProcessState.ExitCode() == 2 {
			p.rig.fail(fmt.Errorf("%s ended by itself (%s); see %s", p.Name, cmd.ProcessState, path))
		}
	}()
	return nil
}

// Kill sends SIGKILL, and returns once the process is gone.
func (p *Process) Kill() {
	if p.life != nil {
		p.life.doomed.Store(true)
		p.signal(syscall.SIGKILL)
		<-p.life.over
	}
}

// stopGrace is what Kubernetes gives a Pod by default.
const stopGrace = 30 * time.Second

// Stop sends SIGTERM, and returns once the process is gone. It is an error if that takes a kill.
func (p *Process) Stop(ctx context.Context) error {
	defer p.Kill()
	p.life.doomed.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-p.life.over:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(stopGrace):
		p.signal(syscall.SIGQUIT)
		<-p.life.over
		return fmt.Errorf("%s did not stop within %s of SIGTERM; its log has its goroutines", p.Name, stopGrace)
	}
}

// Pause sends SIGSTOP.
func (p *Process) Pause() { p.signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (p *Process) Resume() { p.signal(syscall.SIGCONT) }

// signal fails only if the process has ended, which Start's goroutine reports.
func (p *Process) signal(s syscall.Signal) { _ = p.life.process.Signal(s) }
