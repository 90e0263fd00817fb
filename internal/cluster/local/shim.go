package local

import (
	"errors"
	"fmt"
	"io/fs"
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

// lockFD is the file descriptor on which a shim inherits the member's lock.
const lockFD = 3

// launchShim starts a shim for a member that is not taken. The shim inherits the member's lock, so there is never
// a second shim. It runs in a session of its own, where signals that are meant for the caller do not reach it.
func launchShim(dir memberDir) error {
	lock, err := os.OpenFile(dir.path(lockFile), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return ignore(err, syscall.EWOULDBLOCK) // the member has a shim already, or is being given one
	}
	by, err := dir.takenBy()
	if err != nil {
		return err
	}
	if by != notTaken {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(dir.path(logFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	cmd := exec.Command(self, ShimCommand, string(dir))
	cmd.Env = inheritedEnv()
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	if err == nil {
		go func() { _ = cmd.Wait() }() // this only reaps the shim; the folder says how the member ended
	}
	return errors.Join(err, log.Close())
}

// Shim runs the member whose folder is dir until it ends. It does nothing if the member is already taken.
func Shim(dir string) error {
	s := &shim{dir: memberDir(dir), lock: os.NewFile(lockFD, "lock")}
	defer func() { _ = s.lock.Close() }()
	return s.runWithGuard()
}

// shim is the process that runs one member, and the only one that writes the member's status and log while it runs.
type shim struct {
	dir    memberDir
	lock   *os.File
	status memberStatus
	tree   processTree
}

// takeMember reports whether the member is this shim's to run. If it is not, the shim must exit with the error, which may be nil.
func (s *shim) takeMember() (mustRun bool, err error) {
	var first bool
	err = s.retryWhileDiskFull(func() error {
		var takeErr error
		first, takeErr = s.dir.take(takenByShim)
		return takeErr
	})
	if !first {
		return false, err
	}
	if err := s.retryWhileDiskFull(s.dir.markActive); err != nil {
		return false, s.reportNotStarted(err)
	}
	return true, nil
}

// runAndReport runs a member that has been taken, and records its end.
func (s *shim) runAndReport() error {
	syscall.CloseOnExec(lockFD) // the member's processes must not keep the lock
	if err := s.runMember(); err != nil {
		return s.reportNotStarted(err)
	}
	return s.retryWhileDiskFull(s.writeStatus)
}

var errStoppedBeforeStart = errors.New("it was stopped before it started")

// reportNotStarted records the end of a member that did not start.
func (s *shim) reportNotStarted(cause error) error {
	s.status.EndedAt = time.Now().UTC()
	if errors.Is(cause, errStoppedBeforeStart) {
		s.status.State = events.MemberStopped
	} else {
		s.status.State = events.MemberFailed
		s.status.Message = cause.Error()
	}
	return s.retryWhileDiskFull(s.writeStatus)
}

func (s *shim) writeStatus() error {
	if err := writeJSON(s.dir.path(statusFile), s.status); err != nil {
		return err
	}
	return s.dir.markChanged()
}

// runMember returns an error only if the member did not start. Otherwise it returns once the member's
// processes are gone and its output is in the log, and leaves the member's end in s.status.
func (s *shim) runMember() error {
	var p process
	if err := readJSON(s.dir.path(processFile), &p); err != nil {
		return err
	}
	if p.Format > processFormat {
		return bus.ErrNewerFormat
	}
	s.status.Node = p.Node
	devices, err := s.awaitGPUs(p)
	if err != nil {
		return err
	}
	cmd, err := p.withGPUs(devices).command()
	if err != nil {
		return err
	}
	relay, err := startLogRelay(os.Stdout, s.folderRemoved) // the shim's standard output is the log
	if err != nil {
		return fmt.Errorf("make a pipe for its output: %w", err)
	}
	defer relay.finish()
	cmd.Stdout = relay.input
	cmd.Stderr = relay.input

	stopSignals := make(chan os.Signal, 1)
	signal.Notify(stopSignals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	startedAt := time.Now()
	if err := s.tree.start(cmd, s.lock); err != nil {
		return err
	}
	defer s.tree.close()
	s.status.State = events.MemberRunning
	s.status.Started = true
	s.status.StartedAt = startedAt.UTC()

	newSupervisor(s, p, cmd.Process.Pid, startedAt).run(stopSignals)
	return nil
}

// awaitGPUs assigns devices to the member. It seldom has to wait, since a member is placed only where there is room.
// It waits while the disk is full, or while a member that was given up for lost still has the devices.
func (s *shim) awaitGPUs(p process) ([]string, error) {
	for !s.dir.stopRequested() && !s.folderRemoved() {
		devices, err := s.dir.assignGPUs(p)
		mustWait := errors.Is(err, errGPUsBusy) || isDiskFull(err)
		if !mustWait {
			return devices, err
		}
		time.Sleep(pollInterval)
	}
	return nil, errStoppedBeforeStart
}

// folderRemoved reports whether the member's folder, or the lock in it, has been removed or replaced.
// Nobody could then stop the member, or tell that it is alive.
func (s *shim) folderRemoved() bool {
	onDisk, err := os.Stat(s.dir.path(lockFile))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	held, err := s.lock.Stat()
	return err == nil && !os.SameFile(onDisk, held)
}

// retryWhileDiskFull repeats a write for as long as the disk is full and the member's folder exists.
func (s *shim) retryWhileDiskFull(write func() error) error {
	for {
		err := write()
		if !isDiskFull(err) || s.folderRemoved() {
			return err
		}
		time.Sleep(diskFullRetry)
	}
}
