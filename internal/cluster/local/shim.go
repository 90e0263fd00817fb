package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// ShimCommand is the argument on which the binary must call [Shim].
const ShimCommand = "shim"

// lockFD is where a shim finds the member's lock.
const lockFD = 3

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
	err = shim.Start()
	if err == nil {
		go func() { _ = shim.Wait() }() // only to reap it; the folder says how it ended
	}
	return errors.Join(err, log.Close())
}

// Shim runs the member whose folder is dir to its end, unless it is claimed.
func Shim(dir string) error {
	s := &shim{folder: folder(dir), lock: os.NewFile(lockFD, "lock")}
	defer func() { _ = s.lock.Close() }()
	return s.guarded()
}

type shim struct {
	folder
	status
	lock  *os.File
	tree  tree
	meter *meter
}

// take reports whether the member is this shim's to run.
func (s *shim) take() (first bool, err error) {
	err = s.whenThereIsRoom(func() (err error) {
		first, err = s.claim(claimedByShim)
		return err
	})
	if !first {
		return false, err
	}
	if err := s.whenThereIsRoom(func() error { return s.ring(os.O_CREATE) }); err != nil {
		return false, s.fail(err)
	}
	return true, nil
}

// serve runs a member that has been taken, and records its end.
func (s *shim) serve() error {
	syscall.CloseOnExec(lockFD) // a member's own children must not keep it
	if err := s.run(); err != nil {
		return s.fail(err)
	}
	return s.whenThereIsRoom(s.report)
}

var errStopped = errors.New("it was stopped before it started")

// fail records why the member did not start.
func (s *shim) fail(why error) error {
	s.EndedAt = time.Now().UTC()
	if errors.Is(why, errStopped) {
		s.State = events.MemberStopped
	} else {
		s.State, s.Message = events.MemberFailed, why.Error()
	}
	return s.whenThereIsRoom(s.report)
}

func (s *shim) report() error {
	if err := s.write("status.json", s.status); err != nil {
		return err
	}
	return s.ring(0)
}

// run returns an error only if the member did not start.
func (s *shim) run() error {
	var p process
	if err := s.read("process.json", &p); err != nil {
		return err
	} else if p.Format > bus.Format {
		return bus.ErrNewerFormat
	}
	s.Node = p.Node
	devices, err := s.awaitGPUs(p)
	if err != nil {
		return err
	}
	member, err := p.withGPUs(devices).command()
	if err != nil {
		return err
	}
	output, err := startRelay(os.Stdout, s.abandoned)
	if err != nil {
		return fmt.Errorf("make a pipe for its output: %w", err)
	}
	defer output.finish()
	member.Stdout, member.Stderr = output.input, output.input

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	began := time.Now()
	if err := s.tree.start(member, s.lock); err != nil {
		return err
	}
	defer s.tree.close()
	s.State, s.Started, s.StartedAt = events.MemberRunning, true, began.UTC()
	s.meter = newMeter(summary{Format: bus.Format, subject: p.Subject}, began)
	s.measure() // now, since a brief member is gone by the time that the report is on disk
	s.supervise(member.Process.Pid, p, signals)
	_ = s.whenThereIsRoom(func() error { return s.save(s.meter.summary) }) // no member fails for want of its figures
	return nil
}

// awaitGPUs seldom waits, since a member is placed only where there is room.
// It does if the disk is full, or if a member that was given up has yet to end.
func (s *shim) awaitGPUs(p process) ([]string, error) {
	for !s.askedToStop() && !s.abandoned() {
		devices, err := s.takeGPUs(p)
		if !errors.Is(err, errGPUsBusy) && !diskFull(err) {
			return devices, err
		}
		time.Sleep(poll)
	}
	return nil, errStopped
}

func (s *shim) askedToStop() bool {
	_, err := os.Stat(s.path("stop"))
	return err == nil
}

// abandoned reports whether the member's folder, or the lock in it, has been
// removed. Nobody could then stop the member, or tell that it lives.
func (s *shim) abandoned() bool {
	named, err := os.Stat(s.path("lock"))
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	held, err := s.lock.Stat()
	return err == nil && !os.SameFile(named, held)
}

// whenThereIsRoom repeats a write for as long as the disk is full.
func (s *shim) whenThereIsRoom(write func() error) error {
	for {
		err := write()
		if !diskFull(err) || s.abandoned() {
			return err
		}
		time.Sleep(roomPoll)
	}
}
