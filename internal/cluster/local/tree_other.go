//go:build !linux

package local

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// tree is all of a member's processes. With no child subreaper, that is its process group.
//
// A guard kills the group if the shim is killed, which it learns from its input
// closing. It shares the lock, so the member's room is not free until it has.
type tree struct {
	group      int
	guard      *exec.Cmd
	guardInput io.WriteCloser
}

// guarded has nothing to prepare, since the guard starts with the member.
func (s *shim) guarded() error {
	first, err := s.take()
	if !first {
		return err
	}
	return s.serve()
}

func (t *tree) start(member *exec.Cmd, lock *os.File) error {
	if err := t.startGuard(lock); err != nil {
		return fmt.Errorf("start its guard, /bin/sh: %w", err)
	}
	member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := member.Start(); err != nil {
		t.close()
		return err
	}
	t.group = member.Process.Pid
	_, _ = fmt.Fprintln(t.guardInput, t.group) // a guard that has died needs telling nothing
	return nil
}

func (t *tree) startGuard(lock *os.File) (err error) {
	t.guard = exec.Command("/bin/sh", "-c", `read group && [ -n "$group" ] && ! read dismissed && kill -s KILL -- "-$group"`)
	t.guard.ExtraFiles = []*os.File{lock}
	t.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	t.guardInput, err = t.guard.StdinPipe()
	if err != nil {
		return err
	}
	return t.guard.Start()
}

// close dismisses the guard.
func (t *tree) close() {
	_, _ = fmt.Fprintln(t.guardInput)
	_ = t.guard.Wait()
}

func (t *tree) empty() bool { return syscall.Kill(-t.group, 0) != nil }

func (t *tree) signal(sig syscall.Signal) {
	_ = syscall.Kill(-t.group, sig) // the only error is that the group has gone
}
