package rig

import (
	"os"
	"os/exec"
	"syscall"
)

// Guard is two shells that clean up when their input closes, as it does even if this
// program is killed. One leads the process group of the whole rig, and kills it. The other
// removes the local members' folders, on which each detached shim kills its member.
type Guard struct {
	input           *os.File
	leader, sweeper *exec.Cmd
}

// StartGuard takes the local members' folder.
func StartGuard(members string) (*Guard, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }() // the shells have their own
	g := &Guard{
		input: input,
		// A group that is orphaned with a paused process in it is sent SIGHUP.
		leader: exec.Command("/bin/sh", "-c", `trap '' HUP; read _; kill -s KILL 0`),
		// The second pass is for what a dying bind wrote during the first.
		sweeper: exec.Command("/bin/sh", "-c", `read _; rm -rf -- "$1"; sleep 1; rm -rf -- "$1"`, "sh", members),
	}
	for _, shell := range []*exec.Cmd{g.leader, g.sweeper} {
		shell.Stdin, shell.SysProcAttr = output, &syscall.SysProcAttr{Setpgid: true}
		if err := shell.Start(); err != nil {
			g.Release()
			return nil, err
		}
	}
	return g, nil
}

// Group puts a process in the guard's care, and out of reach of the terminal's Ctrl-C.
func (g *Guard) Group() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
}

// Release cleans up now. The leader ends by its own signal, so errors say nothing.
func (g *Guard) Release() {
	_ = g.input.Close()
	_ = g.leader.Wait()
	_ = g.sweeper.Wait()
}
