package testenv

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

const (
	// stopGracePeriod is what Kubernetes gives a Pod by default.
	stopGracePeriod = 30 * time.Second
	// panicExitCode is the exit code of a Go program that panics.
	panicExitCode = 2
)

// Process is a NATS server or a replica of a service. It keeps its name and its addresses across restarts.
type Process struct {
	// Hold the mutex to start, end or pause the process while other goroutines may do the same.
	sync.Mutex
	Name    string
	Service string
	// Proxy is a replica's only way to NATS. It is nil for a server.
	Proxy *Proxy

	env *Env
	// metricsAddr is where the process serves /metrics and /readyz.
	metricsAddr string
	command     []string
	environ     []string
	// current is nil until the first start.
	current *execution
}

// execution is one run of a [Process], from a start to the following exit.
type execution struct {
	process *os.Process
	// exitExpected is set before the load test sends a signal that ends the process.
	exitExpected atomic.Bool
	exited       chan struct{}
}

func (e *Env) newProcess(service string, index int) (*Process, error) {
	metricsPort, err := e.ports.allocate()
	if err != nil {
		return nil, err
	}
	return &Process{
		Name:        fmt.Sprintf("%s-%d", service, index),
		Service:     service,
		env:         e,
		metricsAddr: loopbackAddr(metricsPort),
		// No other variable is inherited, so that none of the user's settings can point the process at another installation.
		environ: []string{
			"PATH=" + os.Getenv("PATH"),
			"HOME=" + e.dir,
			metricsTokenVariable + "=" + e.token,
			"GOGC=" + cmp.Or(os.Getenv("GOGC"), "200"),
		},
	}, nil
}

// Start starts the process, which must not be running. It does not wait until the process is ready.
func (p *Process) Start() error {
	logPath := p.env.path(logsDir, p.Name+".log")
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // The process has its own copy.
	_, _ = fmt.Fprintf(log, "--- started at %s\n", time.Now().Format(time.RFC3339Nano))

	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env = p.environ
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = p.env.reaper.ProcessGroup()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	started := &execution{process: cmd.Process, exited: make(chan struct{})}
	p.current = started
	go func() {
		defer close(started.exited)
		_ = cmd.Wait() // ProcessState says how the process ended.
		// A panic is a failure even after SIGTERM.
		if !started.exitExpected.Load() || cmd.ProcessState.ExitCode() == panicExitCode {
			p.env.fail(fmt.Errorf("%s ended by itself (%s); see %s", p.Name, cmd.ProcessState, logPath))
		}
	}()
	return nil
}

// Kill sends SIGKILL, and returns once the process has exited.
func (p *Process) Kill() {
	if p.current == nil {
		return
	}
	p.current.exitExpected.Store(true)
	p.signal(syscall.SIGKILL)
	<-p.current.exited
}

// Stop sends SIGTERM, and returns once the process has exited. It returns an error if SIGTERM was not enough.
func (p *Process) Stop(ctx context.Context) error {
	p.current.exitExpected.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-p.current.exited:
		return nil
	case <-ctx.Done():
		p.Kill()
		return context.Cause(ctx)
	case <-time.After(stopGracePeriod):
		p.signal(syscall.SIGQUIT)
		<-p.current.exited
		return fmt.Errorf("%s did not stop within %s of SIGTERM; its log has its goroutines", p.Name, stopGracePeriod)
	}
}

// Pause sends SIGSTOP.
func (p *Process) Pause() { p.signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (p *Process) Resume() { p.signal(syscall.SIGCONT) }

// signal ignores the error, which can only mean that the process has exited. Start's goroutine reports an unexpected exit.
func (p *Process) signal(signal syscall.Signal) { _ = p.current.process.Signal(signal) }
