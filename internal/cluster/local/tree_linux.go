package local

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tree is all of a member's processes. On Linux they are this process's
// descendants, whatever group or session they have moved to.
type tree struct{}

func (*tree) start(member *exec.Cmd, _ *os.File) error {
	adoptOrphans()
	// Pdeathsig is for a shim that is killed together with its guard. It is sent
	// when the thread that started the member ends, so that thread is kept.
	runtime.LockOSThread()
	member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return member.Start()
}

func (*tree) close() {}

// empty needs no search: any descendant is a child, or has an ancestor that is one.
func (*tree) empty() bool {
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return errors.Is(err, unix.ECHILD)
}

// signal sends sig once to each process. It must not run while children are reaped.
//
// A group is signalled as one where that is safe, so that no fork slips through.
// It is safe if a child leads it, since a child's id is not reused until it is reaped.
// The only errors are of processes that have gone, or have become another user's.
func (*tree) signal(sig syscall.Signal) {
	found := descendants()
	groups := map[int]bool{}
	for _, d := range found {
		if d.parent == os.Getpid() && d.group == d.Pid {
			groups[d.group] = true
			_ = syscall.Kill(-d.group, sig)
		}
	}
	for _, d := range found {
		if !groups[d.group] {
			_ = d.Signal(sig)
		}
		_ = d.Release()
	}
}

// descendant holds a process by a pidfd, so a signal cannot reach another that has since got its id.
type descendant struct {
	*os.Process
	parent, group int
}

func descendants() (found []descendant) {
	seen := map[int]bool{}
	addChildren := func(parent *os.Process) {
		for _, pid := range children(parent.Pid) {
			if seen[pid] {
				continue
			}
			if d, ok := openChild(parent, pid); ok {
				seen[pid] = true
				found = append(found, d)
			}
		}
	}
	self, _ := os.FindProcess(os.Getpid()) // it never fails on Unix
	defer func() { _ = self.Release() }()
	// The second pass finds those that were orphaned during the first.
	next := 0
	for range 2 {
		addChildren(self)
		for ; next < len(found); next++ {
			addChildren(found[next].Process)
		}
	}
	return found
}

// openChild checks whose child the process is only after opening it, and then that
// the parent's id is still the parent's. Either id may have been reused since it was listed.
func openChild(parent *os.Process, pid int) (descendant, bool) {
	process, _ := os.FindProcess(pid) // it never fails on Unix
	stat, err := readStat(pid)
	if err != nil || stat.PPID != parent.Pid || errors.Is(parent.Signal(syscall.Signal(0)), os.ErrProcessDone) {
		_ = process.Release()
		return descendant{}, false
	}
	return descendant{Process: process, parent: stat.PPID, group: stat.PGRP}, true
}

func readStat(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}
