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
	maxrssUnit = 1024
	// clockTick is USER_HZ, which is the same wherever Go runs on Linux.
	clockTick = 10 * time.Millisecond
)

// adoptOrphans keeps all that a member starts among the shim's descendants, so
// that finding them takes no search of the host's processes. It fails only before Linux 3.4.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// readDescendants adds up all of the shim's. It reads a parent before
// its children, so that one which is reaped meanwhile is not counted twice.
// The only errors are of processes that have just ended.
func readDescendants() (r reading) {
	seen := map[int]bool{}
	for pids := children(os.Getpid()); len(pids) > 0; pids = pids[1:] {
		if seen[pids[0]] {
			continue
		}
		seen[pids[0]] = true
		p, err := procfs.NewProc(pids[0])
		if err != nil {
			continue
		}
		if stat, err := p.Stat(); err == nil {
			r.found = true
			r.cpu += (time.Duration(stat.UTime+stat.STime) + time.Duration(stat.CUTime+stat.CSTime)) * clockTick
		}
		if status, err := p.NewStatus(); err == nil {
			r.memory, r.peak = r.memory+int64(status.VmRSS), max(r.peak, int64(status.VmHWM))
		}
		pids = append(pids, children(p.PID)...)
	}
	return r
}

// children are listed under the thread that started each.
func children(pid int) (pids []int) {
	if !kernelListsChildren() {
		return searchForChildren(pid)
	}
	tasks := filepath.Join(procfs.DefaultMountPoint, strconv.Itoa(pid), "task")
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		list, _ := os.ReadFile(filepath.Join(tasks, thread.Name(), "children"))
		for field := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// kernelListsChildren is false for one built without CONFIG_PROC_CHILDREN.
var kernelListsChildren = sync.OnceValue(func() bool {
	self := strconv.Itoa(os.Getpid())
	_, err := os.Stat(filepath.Join(procfs.DefaultMountPoint, self, "task", self, "children"))
	return err == nil
})

// searchForChildren reads every process on the host.
func searchForChildren(parent int) (pids []int) {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == parent {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// ownPeak is the most memory that the shim has had, or 0 if that is unknown.
// getrusage would give its own parent's.
func ownPeak() int64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	status, _ := self.NewStatus()
	return int64(status.VmHWM)
}
