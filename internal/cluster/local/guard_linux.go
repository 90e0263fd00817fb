package local

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A guard kills a member's processes if its shim is killed. Only an ancestor can be
// sure to find them all, so the guard is the shim's parent, and a child subreaper too.
// It shares the lock, so the member's room is not free until it has done.
//
// The guard is a shell, which takes little memory and outlives a "killall muster". A shell
// cannot make itself a subreaper, or signal without a race. So this program runs three times:
//
//  1. It becomes a subreaper, and replaces itself with the shell.
//  2. The shell runs it as the shim.
//  3. If the shim fails, the shell replaces itself with it, to kill the orphans.
//
// The shell keeps the program open, since an upgrade may replace or remove the file.
const guardScript = `trap : HUP INT TERM
command exec 4<"$MUSTER_PROGRAM"
MUSTER_GUARD=$$ "$MUSTER_PROGRAM" "$MUSTER_COMMAND" "$MUSTER_FOLDER" 4<&- && exit
[ "$MUSTER_PROGRAM" -ef /proc/self/fd/4 ] || MUSTER_PROGRAM=/proc/self/fd/4
export MUSTER_GUARD=$$
exec "$MUSTER_PROGRAM" "$MUSTER_COMMAND" "$MUSTER_FOLDER"`

// guarded takes whichever of the three steps this process is for.
func (s *shim) guarded() error {
	guard, err := strconv.Atoi(os.Getenv("MUSTER_GUARD"))
	switch {
	case err != nil:
		return s.becomeGuard()
	case guard == os.Getpid():
		return s.killOrphans()
	}
	// A signal to the shim's process group must not reach the guard.
	if err := syscall.Setpgid(0, 0); err != nil {
		return err
	}
	if err := copyEnvironment(guard); err != nil {
		return err
	}
	return s.serve()
}

func (s *shim) becomeGuard() error {
	first, err := s.take()
	if !first {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	adoptOrphans()
	env := append(os.Environ(), "MUSTER_PROGRAM="+self, "MUSTER_COMMAND="+ShimCommand, "MUSTER_FOLDER="+string(s.folder))
	err = syscall.Exec("/bin/sh", []string{"sh", "-c", guardScript}, env)
	return s.fail(fmt.Errorf("start its guard, /bin/sh: %w", err))
}

// copyEnvironment takes the one that the guard began with, since a shell sets
// some variables, and drops those whose names it could not use.
func copyEnvironment(guard int) error {
	p, err := procfs.NewProc(guard)
	if err != nil {
		return err
	}
	env, err := p.Environ()
	if err != nil {
		return err
	}
	os.Clearenv()
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // it refuses only an empty name
	}
	return nil
}

// killOrphans dates the member's end on its lock, which takes no room on the disk.
func (s *shim) killOrphans() error {
	s.tree.kill(func() { reapChildren(func(int, syscall.WaitStatus, *syscall.Rusage) {}) })
	return ignore(os.Chtimes(s.path("lock"), time.Time{}, time.Now()), os.ErrNotExist)
}
