package local

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// maxrssUnit is the number of bytes in one unit of [syscall.Rusage].Maxrss.
	maxrssUnit = 1024
	// clockTick is the unit of CPU time in /proc. It is 1/USER_HZ, which is the same wherever Go runs on Linux.
	clockTick = 10 * time.Millisecond
)

// becomeSubreaper makes this process the parent of its descendants' orphans. So all that a member starts stays among
// the shim's descendants, and can be found without searching the host's processes. It fails only before Linux 3.4.
func becomeSubreaper() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// readDescendants adds up the usage of all this process's descendants. It reads a parent before its children,
// so that a child that is reaped meanwhile is not counted twice. Errors only mean that a process has just ended.
func readDescendants() reading {
	var total reading
	seen := map[int]bool{}
	queue := childrenOf(os.Getpid())
	for len(queue) > 0 {
		pid := queue[0]
		queue = queue[1:]
		if seen[pid] {
			continue
		}
		seen[pid] = true
		proc, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		total.addProcess(proc)
		queue = append(queue, childrenOf(pid)...)
	}
	return total
}

func (r *reading) addProcess(proc procfs.Proc) {
	if stat, err := proc.Stat(); err == nil {
		own := time.Duration(stat.UTime+stat.STime) * clockTick
		ofReapedChildren := time.Duration(stat.CUTime+stat.CSTime) * clockTick
		r.cpu += own + ofReapedChildren
		r.found = true
	}
	if status, err := proc.NewStatus(); err == nil {
		r.memory += int64(status.VmRSS)
		r.processPeak = max(r.processPeak, int64(status.VmHWM))
	}
}

// childrenOf lists a process's children. The kernel lists each child under the thread that started it.
func childrenOf(pid int) []int {
	if !kernelListsChildren() {
		return searchForChildren(pid)
	}
	var children []int
	tasks := filepath.Join(procfs.DefaultMountPoint, strconv.Itoa(pid), "task")
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		list, _ := os.ReadFile(filepath.Join(tasks, thread.Name(), "children"))
		for field := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// kernelListsChildren is false for a kernel that was built without CONFIG_PROC_CHILDREN.
var kernelListsChildren = sync.OnceValue(func() bool {
	self := strconv.Itoa(os.Getpid())
	_, err := os.Stat(filepath.Join(procfs.DefaultMountPoint, self, "task", self, "children"))
	return err == nil
})

// searchForChildren finds a process's children by reading every process on the host.
func searchForChildren(parent int) []int {
	var children []int
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && stat.PPID == parent {
			children = append(children, proc.PID)
		}
	}
	return children
}

// ownPeakMemory is the most memory that this process has had, or 0 if that is unknown.
// It does not use getrusage, whose figure includes the peak of this process's parent.
func ownPeakMemory() int64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	status, _ := self.NewStatus()
	return int64(status.VmHWM)
}
