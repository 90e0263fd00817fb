package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// restartReasons are the reasons for closing an attempt that spend one of the gang's restarts.
var restartReasons = []events.Reason{events.ReasonMemberFailed, events.ReasonMemberLost, events.ReasonStartTimeout}

// checkControlPlaneCanDie checks that faults of the control plane change nothing for the gangs. No member dies
// or is lost with the control plane, no time limit or failure is overlooked, and no restart is miscounted.
func (c *checker) checkControlPlaneCanDie() {
	c.finding.Saw["faults"] = len(c.Faults)
	c.finding.Saw["node losses"] = len(c.NodeLosses)
	for _, attempt := range c.attempts {
		c.checkTimeLimit(attempt)
		c.checkFailurePolicy(attempt)
		c.checkSuccessIsTrue(attempt)
		for _, run := range attempt.runs {
			c.countFaultsDuring(run)
			c.checkEndIsExplained(attempt, run)
		}
	}
	for _, gang := range c.gangs {
		if gang.spec != nil {
			c.checkRestarts(gang)
		}
	}
}

func (c *checker) countFaultsDuring(run *history.Run) {
	end, local := c.endOf(run), c.isLocal(run)
	aliveDuringFault := c.hadFaultBetween(run.Start, end)
	spannedFault := false
	for _, fault := range c.Faults {
		spanned := run.Start.Before(fault.Began) && end.After(fault.Ended)
		spannedFault = spannedFault || spanned && isControlPlaneOutage(fault)
		if fault.Kind == history.KillAPIServer || fault.Kind == history.KillSlurmctld {
			c.countIf("Pods that spanned a restart of "+fault.Target, spanned)
		}
	}
	c.countIf("members alive during a fault", aliveDuringFault)
	c.countIf("real processes alive during a fault", aliveDuringFault && local)
	c.countIf("simulated members that spanned a whole fault", spannedFault && c.isSimulated(run))
	c.countIf("Pods that spanned a whole fault", spannedFault && c.isPod(run))
	c.countIf("real processes that spanned a whole fault", spannedFault && local)
	c.countIf("members lost with a node", run.Ending == history.Lost)
}

// isControlPlaneOutage reports whether a fault hit the control plane for long enough that an owner's absence could matter.
func isControlPlaneOutage(fault history.Fault) bool {
	return fault.Kind != history.LoseNodes && fault.Ended.Sub(fault.Began) >= time.Second
}

func (c *checker) checkEndIsExplained(attempt *attemptHistory, run *history.Run) {
	role := attempt.gang.spec.Role(run.Rank)
	if role == nil || isAlive(run) || c.isEndExplained(run, role) {
		return
	}
	c.violation(attempt.gang.id,
		"rank %d of attempt %d, due to exit with %d after %s, ended at %s after %s (%s, code %d), and nothing explains it",
		run.Rank, attempt.number, role.ExitCode, role.Duration, run.End, run.End.Sub(run.Start), run.Ending, run.ExitCode)
}

// isEndExplained reports whether a member exited as its role says, was lost while its node was down,
// or was ended by Muster. Whether Muster was right to end it is for checkNoHarm to say.
func (x *index) isEndExplained(run *history.Run, role *history.Role) bool {
	switch run.Ending {
	case history.Exited:
		return run.ExitCode == role.ExitCode && run.End.Sub(run.Start) >= role.Duration
	case history.Stopped, history.TimedOut:
		return true
	case history.Lost:
		return slices.ContainsFunc(x.NodeLosses, func(loss history.NodeLoss) bool {
			return loss.Cluster == run.Cluster && loss.Node == run.Node && overlaps(loss.Began, loss.Ended, run.End, run.End)
		})
	default:
		return false
	}
}

// checkTimeLimit checks that the running event sets a deadline, and that a member which would overrun is stopped.
// A member that exits just after the deadline may do so before the stop arrives.
func (c *checker) checkTimeLimit(attempt *attemptHistory) {
	gang := attempt.gang
	limit := gang.spec.TimeLimit
	if limit == 0 || attempt.running == nil {
		return
	}
	due := attempt.running.Event.Time.Add(limit)
	deadline := attempt.running.Event.Gang.Deadline
	for _, run := range attempt.runs {
		overruns := gang.isMeantToOverrun(run)
		c.countIf("members due to outrun a time limit", overruns)
		if !overruns {
			continue
		}
		if deadline.IsZero() || deadline.After(due) {
			c.violation(gang.id, "attempt %d began to run with no deadline for its time limit of %s", attempt.number, limit)
			return
		}
		if c.ranOnAfter(due, run) {
			c.violation(gang.id, "rank %d of attempt %d ran for %s, past the time limit of %s",
				run.Rank, attempt.number, c.endOf(run).Sub(run.Start), limit)
		}
	}
}

// checkFailurePolicy checks that the failure of a needed member stops the attempt, unless the policy is to continue.
func (c *checker) checkFailurePolicy(attempt *attemptHistory) {
	gang := attempt.gang
	if gang.spec.OnMemberFailure == history.Continue || attempt.running == nil {
		return
	}
	c.checkReportedFailureStops(attempt)
	for _, run := range attempt.runs {
		failed := gang.needs(run) && run.Ending == history.Exited && run.ExitCode != 0
		if failed && attempt.hasRun(func(other *history.Run) bool { return c.ranOnAfter(run.End, other) }) {
			c.violation(gang.id, "the needed rank %d failed at %s, and the policy is %s, but others of attempt %d ran on",
				run.Rank, run.End, gang.spec.OnMemberFailure, attempt.number)
		}
	}
}

// checkReportedFailureStops finds the first event after running that reports a needed member's failure.
// The attempt must begin to stop with the very next event at the latest.
func (c *checker) checkReportedFailureStops(attempt *attemptHistory) {
	gang := attempt.gang
	isNeededAndFailed := func(member events.Member) bool {
		return member.State == events.MemberFailed && member.Rank < gang.spec.Min()
	}
	report := slices.IndexFunc(attempt.events, func(stored *history.Event) bool {
		event := stored.Event
		isAfterRunning := event.Sequence > attempt.running.Event.Sequence
		return event.Kind == events.Members && isAfterRunning && slices.ContainsFunc(event.Gang.Members, isNeededAndFailed)
	})
	c.countIf("failures that must stop a gang", report >= 0)
	if report < 0 {
		return
	}
	stop := slices.IndexFunc(attempt.events, func(stored *history.Event) bool {
		return stored == attempt.closing || stored.Event.Kind == events.Stopping || stored.Event.Kind == events.Preempting
	})
	if stop < 0 || stop > report+1 {
		c.violation(gang.id, "a needed member's failure was known at %s, and the policy is %s, but attempt %d went on",
			attempt.events[report].Event.Time, gang.spec.OnMemberFailure, attempt.number)
	}
}

// checkSuccessIsTrue checks that an attempt is called a success only if all its needed members succeeded.
func (c *checker) checkSuccessIsTrue(attempt *attemptHistory) {
	if !attempt.closedAs(events.Succeeded) {
		return
	}
	gang, succeededAt := attempt.gang, attempt.closing.Event.Time
	for _, run := range attempt.runs {
		// A member that is still alive is for checkNothingLeaks to report.
		if !gang.needs(run) || isAlive(run) {
			continue
		}
		if !gang.mayHaveExitedBy(run, succeededAt) || gang.isMeantToFail(run) {
			c.violation(gang.id, "attempt %d succeeded at %s, but the needed rank %d did not succeed", attempt.number, succeededAt, run.Rank)
		}
	}
}

// checkRestarts checks that a gang gets exactly the restarts that it asked for, so that a crash neither spends nor grants one.
func (c *checker) checkRestarts(gang *gangHistory) {
	restartsLeft := 0
	if gang.spec.OnMemberFailure == history.RestartGang {
		restartsLeft = gang.spec.MaxRestarts
	}
	for _, attempt := range gang.attempts {
		if !slices.ContainsFunc(restartReasons, attempt.closedFor) {
			continue
		}
		closing := attempt.closing.Event
		restarted := closing.Kind == events.Requeued
		mustRestart := restartsLeft > 0
		c.countIf("restarts", restarted)
		if restarted != mustRestart {
			c.violation(gang.id, "attempt %d was %s for %s, with %d restarts left", attempt.number, closing.Kind, closing.Gang.Reason, restartsLeft)
		}
		restartsLeft = max(restartsLeft-1, 0)
	}
}
