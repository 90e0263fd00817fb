package local

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A guard kills a member's processes if its shim is killed. Only an ancestor can be sure to find them all,
// so the guard is the shim's parent, and a child subreaper too. The guard shares the member's lock, so
// the member's room is not free until the guard has finished.
//
// The guard is a shell, because a shell takes little memory and outlives a "killall muster". But a shell cannot
// make itself a subreaper, or signal processes without a race. So this program runs up to three times for a member:
//
//  1. The program takes the member, becomes a subreaper, and replaces itself with the shell.
//  2. The shell runs the program as its child. That is the shim.
//  3. If the shim fails, the shell replaces itself with the program, which kills the orphans.
//
// MUSTER_GUARD tells the steps apart. It is unset in the first, and is the shell's process id in the other two.
// The shell keeps the program's file open for the third step, since an upgrade may replace or remove the file.
const guardScript = `trap : HUP INT TERM
command exec 4<"$MUSTER_PROGRAM"
MUSTER_GUARD=$$ "$MUSTER_PROGRAM" "$MUSTER_COMMAND" "$MUSTER_FOLDER" 4<&- && exit
[ "$MUSTER_PROGRAM" -ef /proc/self/fd/4 ] || MUSTER_PROGRAM=/proc/self/fd/4
export MUSTER_GUARD=$$
exec "$MUSTER_PROGRAM" "$MUSTER_COMMAND" "$MUSTER_FOLDER"`

// runWithGuard carries out whichever of the three steps this process is for.
func (s *shim) runWithGuard() error {
	guardPID, err := strconv.Atoi(os.Getenv("MUSTER_GUARD"))
	switch {
	case err != nil:
		return s.becomeGuard()
	case guardPID != os.Getpid():
		return s.runUnderGuard(guardPID)
	default:
		return s.killOrphans()
	}
}

// becomeGuard is the first step. It returns only if the member is not to run.
func (s *shim) becomeGuard() error {
	mustRun, err := s.takeMember()
	if !mustRun {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	becomeSubreaper()
	env := append(os.Environ(), "MUSTER_PROGRAM="+self, "MUSTER_COMMAND="+ShimCommand, "MUSTER_FOLDER="+string(s.dir))
	err = syscall.Exec("/bin/sh", []string{"sh", "-c", guardScript}, env)
	return s.reportNotStarted(fmt.Errorf("start its guard, /bin/sh: %w", err))
}

// runUnderGuard is the second step.
func (s *shim) runUnderGuard(guardPID int) error {
	// The shim leaves the guard's process group, so that a signal to the shim's group does not reach the guard.
	if err := syscall.Setpgid(0, 0); err != nil {
		return err
	}
	if err := restoreEnvironment(guardPID); err != nil {
		return err
	}
	return s.runAndReport()
}

// restoreEnvironment replaces this process's environment with the one that the guard was started with.
// A shell sets some variables of its own, and drops those whose names it cannot use.
func restoreEnvironment(guardPID int) error {
	guard, err := procfs.NewProc(guardPID)
	if err != nil {
		return err
	}
	env, err := guard.Environ()
	if err != nil {
		return err
	}
	os.Clearenv()
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // this fails only for an empty name
	}
	return nil
}

// killOrphans is the third step. It records when the member ended as the time of the lock file, which takes no space on the disk.
func (s *shim) killOrphans() error {
	s.tree.killAll(func() { reapChildren() })
	err := os.Chtimes(s.dir.path(lockFile), time.Time{}, time.Now())
	return ignore(err, fs.ErrNotExist)
}
