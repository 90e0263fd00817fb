package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
)

// ShimCommand is the argument on which the binary must call [Shim].
const ShimCommand = "shim"

// launch starts a shim in a session of its own, beyond the reach of signals
// that are meant for the caller. The shim inherits the member's lock, so there
// is never a second one.
func launch(f folder) error {
	lock, err := os.OpenFile(f.path("lock"), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return ignore(err, syscall.EWOULDBLOCK)
	}
	if by, err := f.claimant(); by != "" || err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(f.path("log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	shim := exec.Command(self, ShimCommand, string(f))
	shim.Env, shim.Stdout, shim.Stderr, shim.ExtraFiles = hostEnv(), log, log, []*os.File{lock}
	shim.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err = shim.Start(); err == nil {
		go func() { _ = shim.Wait() }() // only to reap it; the folder says how it ended
	}
	return errors.Join(err, log.Close())
}

// Shim runs the member whose folder is dir to its end, unless it is claimed.
func Shim(dir string) error {
	const lockFD = 3
	syscall.CloseOnExec(lockFD) // a member's own children must not keep it
	f, lock := folder(dir), os.NewFile(lockFD, "lock")
	defer func() { _ = lock.Close() }()
	if first, err := f.claim(claimedByShim); !first {
		return err
	}

	s := &shim{folder: f}
	if err := errors.Join(f.ring(os.O_CREATE), s.run(lock)); err != nil && !s.State.Ended() {
		s.State, s.Message = events.MemberFailed, err.Error()
	}
	s.EndedAt = time.Now().UTC()
	return s.report()
}

type shim struct {
	folder
	status
	// guard is the id of the one child that is not the member's.
	guard int
	meter *meter
}

func (s *shim) report() error { return errors.Join(s.write("status.json", s.status), s.ring(0)) }

func (s *shim) run(lock *os.File) error {
	var p process
	if err := s.read("process.json", &p); err != nil {
		return err
	} else if p.Format > bus.Format {
		return bus.ErrNewerFormat
	}
	s.Node = p.Node
	member, err := p.command()
	if err != nil {
		return err
	}
	member.Stdout, member.Stderr = os.Stdout, os.Stderr
	member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	guard, err := startGuard(lock)
	if err != nil {
		return fmt.Errorf("start its guard: %w", err)
	}
	defer guard.dismiss()
	adoptOrphans()
	began := time.Now()
	if err := member.Start(); err != nil {
		return err
	}
	guard.watch(member.Process.Pid)
	s.guard, s.meter = guard.cmd.Process.Pid, newMeter(summary{Format: bus.Format, subject: p.Subject}, began)
	s.measure() // now, since a brief member is gone by the time that the report is on disk
	s.State, s.Started, s.StartedAt = events.MemberRunning, true, time.Now().UTC()
	reportErr := s.report()
	s.supervise(member.Process.Pid, p, signals)
	return reportErr
}

// supervise waits for the member, and leaves nothing of its process group.
func (s *shim) supervise(member int, p process, signals <-chan os.Signal) {
	exited := make(chan os.Signal, 1)
	exited <- syscall.SIGCHLD // it may have already
	signal.Notify(exited, syscall.SIGCHLD)
	// The only error is that the group has already gone.
	send := func(sig syscall.Signal) { _ = syscall.Kill(-member, sig) }

	var graceOver <-chan time.Time
	outcome := events.MemberSucceeded
	stop := func(as events.MemberState, reason events.Reason, message string) {
		if graceOver == nil {
			outcome, s.Reason, s.Message, graceOver = as, reason, message, time.After(p.Grace)
			send(syscall.SIGTERM)
		}
	}
	tick := time.NewTicker(poll)
	defer tick.Stop()
	look := time.NewTimer(0)
	defer look.Stop()
	for {
		select {
		case <-exited:
			if s.ExitCode = s.reap(member); s.ExitCode == nil {
				continue
			}
			s.meter.end(time.Now(), readDescendants(s.guard))
			send(syscall.SIGKILL)
			_ = s.save(s.meter.summary) // no member fails for want of its figures
			s.State = outcome
			if outcome == events.MemberSucceeded && *s.ExitCode != 0 {
				s.State = events.MemberFailed
			}
			return
		case <-look.C:
			s.measure()
			look.Reset(s.meter.next(time.Now()))
		case <-graceOver:
			send(syscall.SIGKILL)
		case sig := <-signals:
			stop(events.MemberFailed, "", "its shim was sent the signal "+sig.String())
		case <-tick.C:
			if _, err := os.Stat(s.path("stop")); err == nil {
				stop(events.MemberStopped, "", "")
			} else if p.TimeLimit > 0 && time.Since(s.StartedAt) > p.TimeLimit {
				stop(events.MemberFailed, events.ReasonTimeLimitExceeded, "it ran for its time limit of "+p.TimeLimit.String())
			}
			// With its folder gone, nobody could ever stop the member.
			if _, err := os.Stat(s.path("lock")); errors.Is(err, fs.ErrNotExist) {
				send(syscall.SIGKILL)
			}
		}
	}
}

func (s *shim) measure() {
	if s.meter.take(time.Now(), readDescendants(s.guard)) {
		_ = s.save(s.meter.summary) // or with a later sample
	}
}

// reap collects the children that have ended, the member's orphans among them.
// It returns the member's exit code, if it was one.
func (s *shim) reap(member int) (code *int) {
	for {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, &used) // it fails only if there is no child
		if pid <= 0 {
			return code
		}
		if pid != s.guard {
			s.meter.reap(&used)
		}
		if pid == member && status.Signaled() {
			code = new(128 + int(status.Signal()))
		} else if pid == member {
			code = new(status.ExitStatus())
		}
	}
}

// guard kills the member's process group if the shim is killed, which it learns
// from its input closing. It shares the lock, so the member's room is not free
// until it has.
type guard struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

func startGuard(lock *os.File) (g guard, err error) {
	g.cmd = exec.Command("/bin/sh", "-c", `read group && [ -n "$group" ] && ! read dismissed && kill -s KILL -- "-$group"`)
	g.cmd.ExtraFiles = []*os.File{lock}
	g.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if g.input, err = g.cmd.StdinPipe(); err != nil {
		return g, err
	}
	return g, g.cmd.Start()
}

// A guard that has died needs telling nothing, so errors here are dropped.
func (g guard) watch(group int) { _, _ = fmt.Fprintln(g.input, group) }

func (g guard) dismiss() {
	_, _ = fmt.Fprintln(g.input)
	_ = g.cmd.Wait()
}
