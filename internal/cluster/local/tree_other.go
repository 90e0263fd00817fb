//go:build !linux

package local

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// processTree is all of a member's processes. On a system with no child subreaper, that is its process group.
//
// A guard is a shell that kills the group if the shim is killed. The guard shares the member's lock,
// so the member's room is not free until the guard has done so.
type processTree struct {
	groupID    int
	guard      *exec.Cmd
	guardInput io.WriteCloser
}

// guardScript reads the group's id, and then waits for a second line, which dismisses it.
// If its input closes first, the shim has been killed, and the script kills the group.
const guardScript = `read group && [ -n "$group" ] && ! read dismissed && kill -s KILL -- "-$group"`

// runWithGuard takes the member and runs it. The guard is started together with the member's main process.
func (s *shim) runWithGuard() error {
	mustRun, err := s.takeMember()
	if !mustRun {
		return err
	}
	return s.runAndReport()
}

// start starts the guard, which inherits the lock, and then the member's main process.
func (t *processTree) start(cmd *exec.Cmd, lock *os.File) error {
	if err := t.startGuard(lock); err != nil {
		return fmt.Errorf("start its guard, /bin/sh: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.close()
		return err
	}
	t.groupID = cmd.Process.Pid
	_, _ = fmt.Fprintln(t.guardInput, t.groupID) // this fails only if the guard has died
	return nil
}

func (t *processTree) startGuard(lock *os.File) error {
	t.guard = exec.Command("/bin/sh", "-c", guardScript)
	t.guard.ExtraFiles = []*os.File{lock}
	t.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := t.guard.StdinPipe()
	if err != nil {
		return err
	}
	t.guardInput = input
	return t.guard.Start()
}

// close dismisses the guard, and waits for it to exit.
func (t *processTree) close() {
	_, _ = fmt.Fprintln(t.guardInput)
	_ = t.guard.Wait()
}

// isEmpty uses signal 0, which only checks that the group exists.
func (t *processTree) isEmpty() bool { return syscall.Kill(-t.groupID, 0) != nil }

func (t *processTree) signal(sig syscall.Signal) {
	_ = syscall.Kill(-t.groupID, sig) // the only error is that the group has gone
}
