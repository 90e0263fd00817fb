package local

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// supervisor follows a member from its start until none of its processes is left.
type supervisor struct {
	*shim
	process process
	// main is the id of the process that the shim started.
	main int
	// exitCode is set once that has exited.
	exitCode *int
	// ending is set once the member has been told to stop.
	ending *ending
	// graceOver fires when it has had its time to do so.
	graceOver <-chan time.Time
}

// ending is what will be said of a member that is being stopped.
type ending struct {
	state   events.MemberState
	reason  events.Reason
	message string
}

// supervise leaves the member's end in the shim's status.
func (s *shim) supervise(main int, p process, signals <-chan os.Signal) {
	v := &supervisor{shim: s, process: p, main: main}
	v.wait(signals)
	s.EndedAt = time.Now().UTC()
	s.meter.end(time.Now(), readDescendants())
	s.tree.kill(v.reap)

	s.ExitCode = v.exitCode
	switch {
	case v.ending != nil:
		s.State, s.Reason, s.Message = v.ending.state, v.ending.reason, v.ending.message
		s.EndedAt = time.Now().UTC()
	case s.ExitCode != nil && *s.ExitCode == 0:
		s.State = events.MemberSucceeded
	default:
		s.State = events.MemberFailed
	}
}

// wait returns when whatever is left of the member is to be killed.
func (v *supervisor) wait(signals <-chan os.Signal) {
	exited := make(chan os.Signal, 1)
	signal.Notify(exited, syscall.SIGCHLD)
	tick := time.NewTicker(poll)
	defer tick.Stop()
	look := time.NewTimer(0)
	defer look.Stop()

	// The member is followed whether or not its start can be written yet.
	reportErr := v.report()
	for !v.over() {
		select {
		case <-exited:
		case <-v.graceOver:
			return
		case <-look.C:
			v.measure()
			look.Reset(v.meter.next(time.Now()))
		case sig := <-signals:
			v.stop(ending{state: events.MemberFailed, message: "its shim was sent the signal " + sig.String()})
		case <-tick.C:
			if v.abandoned() {
				v.ending = &ending{events.MemberFailed, events.ReasonMemberLost, "its folder was removed"}
				return
			}
			if reportErr != nil {
				reportErr = v.report()
			}
			v.stopIfDue()
		}
	}
}

// over is true as soon as the main process exits by itself. In a stop, the others have
// the grace period too: a worker may be saving its state after its launcher has gone.
func (v *supervisor) over() bool {
	v.reap()
	return v.exitCode != nil && (v.ending == nil || v.tree.empty())
}

func (v *supervisor) stopIfDue() {
	limit := v.process.TimeLimit
	if v.askedToStop() {
		v.stop(ending{state: events.MemberStopped})
	} else if limit > 0 && time.Since(v.StartedAt) > limit {
		v.stop(ending{events.MemberFailed, events.ReasonTimeLimitExceeded, "it ran for its time limit of " + limit.String()})
	}
}

// stop leaves a member that has just exited its own outcome.
func (v *supervisor) stop(as ending) {
	v.reap()
	if v.ending != nil || v.exitCode != nil {
		return
	}
	v.ending = &as
	v.graceOver = time.After(v.process.Grace)
	v.tree.signal(syscall.SIGTERM)
}

func (v *supervisor) reap() {
	reapChildren(func(pid int, status syscall.WaitStatus, used *syscall.Rusage) {
		v.meter.reap(used)
		if pid != v.main || v.exitCode != nil {
			return
		}
		v.exitCode = new(status.ExitStatus())
		if status.Signaled() {
			v.exitCode = new(128 + int(status.Signal()))
		}
	})
}

// reapChildren collects the children that have ended, the member's orphans among them.
func reapChildren(each func(pid int, status syscall.WaitStatus, used *syscall.Rusage)) {
	for {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, &used) // it fails only if there is no child
		if pid <= 0 {
			return
		}
		each(pid, status, &used)
	}
}

// kill returns when no process of the tree is left. It may take several rounds,
// since one can fork between being found and being killed.
func (t *tree) kill(reap func()) {
	for pause := time.Millisecond; ; pause = min(2*pause, poll) {
		reap()
		if t.empty() {
			return
		}
		t.signal(syscall.SIGKILL)
		time.Sleep(pause)
	}
}

func (s *shim) measure() {
	if s.meter.take(time.Now(), readDescendants()) {
		_ = s.save(s.meter.summary) // or with a later sample
	}
}
