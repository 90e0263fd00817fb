package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

// killGroupScript kills its own process group. It ignores SIGHUP, which the kernel sends to a group
// that is orphaned while one of its processes is paused.
const killGroupScript = `trap '' HUP; read _; kill -s KILL 0`

// removeMembersScript removes the local members' folders, which makes each detached shim kill its member.
// The second pass removes whatever a dying bind service wrote during the first.
const removeMembersScript = `read _; rm -rf -- "$1"; sleep 1; rm -rf -- "$1"`

// Reaper ends the processes that the load test started, even if the load test is killed. It consists of
// two shells that wait for a pipe to close. The kernel closes that pipe however the load test ends.
type Reaper struct {
	pipe           *os.File
	groupLeader    *exec.Cmd
	membersRemover *exec.Cmd
}

// StartReaper starts the shells. membersDir is the data folder of the local clusters.
func StartReaper(membersDir string) (*Reaper, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = readEnd.Close() }() // The shells have their own copies.
	reaper := &Reaper{
		pipe:           writeEnd,
		groupLeader:    exec.Command("/bin/sh", "-c", killGroupScript),
		membersRemover: exec.Command("/bin/sh", "-c", removeMembersScript, "sh", membersDir),
	}
	for _, shell := range []*exec.Cmd{reaper.groupLeader, reaper.membersRemover} {
		shell.Stdin = readEnd
		shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if err := shell.Start(); err != nil {
			reaper.Reap()
			return nil, err
		}
	}
	return reaper, nil
}

// ProcessGroup returns the attributes that put a process in the group that the reaper kills.
// The terminal's Ctrl-C does not reach that group.
func (r *Reaper) ProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pgid: r.groupLeader.Process.Pid}
}

// Reap kills the process group and removes the members' folders. It returns when both are done.
func (r *Reaper) Reap() {
	// The group's leader kills itself, so an error is the normal result.
	_ = r.pipe.Close()
	_ = r.groupLeader.Wait()
	_ = r.membersRemover.Wait()
}
