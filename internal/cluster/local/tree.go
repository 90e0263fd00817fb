package local

import (
	"syscall"
	"time"
)

// exitedChild is a child process that has been reaped.
type exitedChild struct {
	pid    int
	status syscall.WaitStatus
	usage  syscall.Rusage
}

// exitCode is 128 plus the signal's number for a child that a signal killed, as in a shell or a container.
func (c *exitedChild) exitCode() int {
	if c.status.Signaled() {
		return 128 + int(c.status.Signal())
	}
	return c.status.ExitStatus()
}

// reapChildren collects the children that have exited, without waiting. On Linux they include the member's orphans.
func reapChildren() []exitedChild {
	var children []exitedChild
	for {
		var child exitedChild
		child.pid, _ = syscall.Wait4(-1, &child.status, syscall.WNOHANG, &child.usage) // it fails only if there is no child
		if child.pid <= 0 {
			return children
		}
		children = append(children, child)
	}
}

// killAll returns when no process of the tree is left. It calls reap before each check, and reap must collect the children
// that have exited. Killing may take several rounds, since a process can fork between being found and being killed.
func (t *processTree) killAll(reap func()) {
	pause := time.Millisecond
	for {
		reap()
		if t.isEmpty() {
			return
		}
		t.signal(syscall.SIGKILL)
		time.Sleep(pause)
		pause = min(2*pause, pollInterval)
	}
}
