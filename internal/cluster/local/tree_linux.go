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

// processTree is all of a member's processes. On Linux they are this process's
// descendants, whatever group or session they have moved to.
type processTree struct{}

// start starts the member's main process. The member's lock is not needed, since the guard already has it.
func (*processTree) start(cmd *exec.Cmd, _ *os.File) error {
	becomeSubreaper()
	// Pdeathsig kills the main process if the shim is killed together with its guard. The kernel sends it
	// when the thread that started the process ends, so that thread must be kept.
	runtime.LockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}

func (*processTree) close() {}

// isEmpty only asks whether this process has a child, since any descendant is a child or descends from one.
func (*processTree) isEmpty() bool {
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return errors.Is(err, unix.ECHILD)
}

// signal sends sig once to each process. It must not run while children are being reaped.
//
// Where it is safe, a whole process group is signalled at once, so that a process that is just being forked is
// not missed. It is safe if a child of this process leads the group, since a child's id is not reused until it is reaped.
// Errors are ignored, because they only mean that a process has gone, or has become another user's.
func (*processTree) signal(sig syscall.Signal) {
	descendants := openDescendants()
	signalledGroups := map[int]bool{}
	for _, d := range descendants {
		isChild := d.parentPID == os.Getpid()
		leadsGroup := d.groupID == d.Pid
		if isChild && leadsGroup {
			signalledGroups[d.groupID] = true
			_ = syscall.Kill(-d.groupID, sig)
		}
	}
	for _, d := range descendants {
		if !signalledGroups[d.groupID] {
			_ = d.Signal(sig)
		}
		_ = d.Release()
	}
}

// descendant refers to a process by a pidfd, so a signal cannot reach another process that has since got the same id.
type descendant struct {
	*os.Process
	parentPID int
	groupID   int
}

// openDescendants finds all of this process's descendants, breadth first. The caller must release each.
func openDescendants() []descendant {
	var found []descendant
	seen := map[int]bool{}
	addChildrenOf := func(parent *os.Process) {
		for _, pid := range childrenOf(parent.Pid) {
			if seen[pid] {
				continue
			}
			child, ok := openChild(parent, pid)
			if ok {
				seen[pid] = true
				found = append(found, child)
			}
		}
	}
	self, _ := os.FindProcess(os.Getpid()) // it never fails on Unix
	defer func() { _ = self.Release() }()
	// A process that is orphaned during the first pass becomes a child of this one, and the second pass finds it.
	visited := 0
	for range 2 {
		addChildrenOf(self)
		for visited < len(found) {
			addChildrenOf(found[visited].Process)
			visited++
		}
	}
	return found
}

// openChild opens a process, if it is still the parent's child. Either id may have been reused since it was listed.
// So openChild first opens the process, then reads its parent's id, and last checks that the parent still has that id.
func openChild(parent *os.Process, pid int) (descendant, bool) {
	process, _ := os.FindProcess(pid) // it never fails on Unix
	stat, err := readStat(pid)
	isChild := err == nil && stat.PPID == parent.Pid
	if !isChild || isGone(parent) {
		_ = process.Release()
		return descendant{}, false
	}
	return descendant{Process: process, parentPID: stat.PPID, groupID: stat.PGRP}, true
}

// isGone uses signal 0, which only checks that the process exists.
func isGone(process *os.Process) bool {
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

func readStat(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}
