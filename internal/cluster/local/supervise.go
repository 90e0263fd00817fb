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
	shim    *shim
	process process
	meter   *meter
	// mainPID is the id of the process that the shim started.
	mainPID int
	// exitCode is nil until the main process has exited.
	exitCode *int
	// stopCause is nil until the member is told to stop.
	stopCause *stopCause
	// graceOver fires when a member that was told to stop has had its grace period. It is nil before then.
	graceOver <-chan time.Time
}

// stopCause is what the final status will say of a member that did not exit by itself.
type stopCause struct {
	state   events.MemberState
	reason  events.Reason
	message string
}

func newSupervisor(s *shim, p process, mainPID int, startedAt time.Time) *supervisor {
	return &supervisor{
		shim:    s,
		process: p,
		meter:   newMeter(summary{Format: summaryFormat, subject: p.Subject}, startedAt),
		mainPID: mainPID,
	}
}

// run returns when the member's processes are gone. It leaves the member's end in the shim's status, for the shim to write.
func (s *supervisor) run(stopSignals <-chan os.Signal) {
	s.measure() // a brief member would be gone by the time that its start is on disk
	s.waitForEnd(stopSignals)
	status := &s.shim.status
	status.EndedAt = time.Now().UTC()
	s.meter.finish(time.Now(), readDescendants())
	s.shim.tree.killAll(s.reap)

	status.ExitCode = s.exitCode
	switch {
	case s.stopCause != nil:
		status.State = s.stopCause.state
		status.Reason = s.stopCause.reason
		status.Message = s.stopCause.message
		status.EndedAt = time.Now().UTC() // a stopped member ends with the last of its processes
	case s.exitCode != nil && *s.exitCode == 0:
		status.State = events.MemberSucceeded
	default:
		status.State = events.MemberFailed
	}
	_ = s.shim.retryWhileDiskFull(s.saveSummary) // a member does not fail because its usage cannot be saved
}

// waitForEnd returns when whatever is left of the member is to be killed.
func (s *supervisor) waitForEnd(stopSignals <-chan os.Signal) {
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	nextReading := time.NewTimer(0)
	defer nextReading.Stop()

	// The member is supervised even if its start cannot be written yet. The write is tried again at each poll.
	startReportErr := s.shim.writeStatus()
	for {
		s.reap()
		if s.hasEnded() {
			return
		}
		select {
		case <-childExited: // the next turn reaps the child
		case <-s.graceOver:
			return
		case <-nextReading.C:
			s.measure()
			nextReading.Reset(s.meter.untilNextReading(time.Now()))
		case sig := <-stopSignals:
			s.beginStop(stopCause{state: events.MemberFailed, message: "its shim was sent the signal " + sig.String()})
		case <-poll.C:
			if s.shim.folderRemoved() {
				s.stopCause = &stopCause{state: events.MemberFailed, reason: events.ReasonMemberLost, message: "its folder was removed"}
				return
			}
			if startReportErr != nil {
				startReportErr = s.shim.writeStatus()
			}
			s.stopIfDue()
		}
	}
}

// hasEnded is true as soon as the main process exits by itself. During a stop, the other processes have
// the grace period too, since a worker may be saving its state after its launcher has gone.
func (s *supervisor) hasEnded() bool {
	if s.exitCode == nil {
		return false
	}
	return s.stopCause == nil || s.shim.tree.isEmpty()
}

// stopIfDue begins a stop if one was requested, or if the member has reached its time limit.
func (s *supervisor) stopIfDue() {
	if s.shim.dir.stopRequested() {
		s.beginStop(stopCause{state: events.MemberStopped})
		return
	}
	limit := s.process.TimeLimit
	if limit > 0 && time.Since(s.shim.status.StartedAt) > limit {
		s.beginStop(stopCause{
			state:   events.MemberFailed,
			reason:  events.ReasonTimeLimitExceeded,
			message: "it ran for its time limit of " + limit.String(),
		})
	}
}

// beginStop sends SIGTERM and starts the grace period. The first cause stands, and a member
// that has just exited by itself keeps its own outcome.
func (s *supervisor) beginStop(cause stopCause) {
	s.reap()
	if s.stopCause != nil || s.exitCode != nil {
		return
	}
	s.stopCause = &cause
	s.graceOver = time.After(s.process.Grace)
	s.shim.tree.signal(syscall.SIGTERM)
}

// reap collects the children that have exited, counts their usage, and notes the main process's exit code.
func (s *supervisor) reap() {
	for _, child := range reapChildren() {
		s.meter.addReaped(&child.usage)
		if child.pid == s.mainPID && s.exitCode == nil {
			s.exitCode = new(child.exitCode())
		}
	}
}

func (s *supervisor) measure() {
	shouldSave := s.meter.addReading(time.Now(), readDescendants())
	if shouldSave {
		_ = s.saveSummary() // if this fails, a later save has the same samples
	}
}

func (s *supervisor) saveSummary() error { return s.shim.dir.saveSummary(s.meter.summary) }
