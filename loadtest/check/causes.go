package check

import (
	"errors"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// confirmCause looks in the history for the cause that a stop gives as its reason. The stop is a stopping event,
// or a closing event other than succeeded. The error says what the history lacks.
func (x *index) confirmCause(attempt *attemptHistory, stop events.Event) error {
	if stop.Kind == events.Cancelled {
		return confirmCancel(attempt.gang, stop)
	}
	switch stop.Gang.Reason {
	case events.ReasonCancelled:
		return confirmCancel(attempt.gang, stop)
	case events.ReasonPreempted:
		return nil // checkPreemptionPolicy checks preemptions.
	case events.ReasonMemberFailed:
		return x.confirmMemberFailed(attempt, stop)
	case events.ReasonMemberLost:
		return confirmMemberLost(attempt, stop)
	case events.ReasonTimeLimitExceeded:
		return confirmTimeLimit(attempt, stop)
	case events.ReasonStartTimeout:
		return x.confirmStartTimeout(attempt, stop)
	case events.ReasonAssemblyTimeout:
		return x.confirmAssemblyTimeout(attempt.gang, stop)
	case events.ReasonNewPods:
		return x.confirmNewPods(attempt, stop)
	case events.ReasonAllocationEnded:
		return x.confirmAllocationForgotten(stop)
	case events.ReasonLostRace:
		return x.confirmLostRace(stop)
	default:
		return errors.New("nothing in the history could cause that")
	}
}

func confirmCancel(gang *gangHistory, stop events.Event) error {
	sentEarlier := func(cancel history.Cancel) bool { return !cancel.SentAt.After(stop.Time) }
	if !slices.ContainsFunc(gang.cancels, sentEarlier) {
		return errors.New("nobody had cancelled it")
	}
	return nil
}

func (x *index) confirmMemberFailed(attempt *attemptHistory, stop events.Event) error {
	gang := attempt.gang
	// Under this policy a gang fails after its last member has ended, but no member is stopped.
	if stop.Kind == events.Stopping && gang.spec.OnMemberFailure == history.Continue {
		return errors.New("its policy is to continue")
	}
	failedEarlier := func(run *history.Run) bool {
		endedEarlier := !x.endOf(run).After(stop.Time)
		return gang.needs(run) && endedEarlier && gang.mayHaveExitedBy(run, stop.Time) && gang.isMeantToFail(run)
	}
	if !attempt.hasRun(failedEarlier) {
		return errors.New("no needed member had failed")
	}
	return nil
}

func confirmMemberLost(attempt *attemptHistory, stop events.Event) error {
	lostEarlier := func(run *history.Run) bool {
		return attempt.gang.needs(run) && run.Ending == history.Lost && !run.End.After(stop.Time)
	}
	if !attempt.hasRun(lostEarlier) {
		return errors.New("no needed member had been lost")
	}
	return nil
}

func confirmTimeLimit(attempt *attemptHistory, stop events.Event) error {
	limitPassed := attempt.timeLimitPassedBy(stop.Time)

	// The deadline may fire before Muster learns that the members ended in time. The attempt then closes
	// for another reason, and no harm is done as long as no member was stopped.
	overruled := stop.Kind == events.Stopping && attempt.closing != nil && !attempt.closedFor(events.ReasonTimeLimitExceeded)
	if overruled {
		stoppedLater := func(run *history.Run) bool { return run.Ending == history.Stopped && !run.End.Before(stop.Time) }
		if !limitPassed || attempt.hasRun(stoppedLater) {
			return errors.New("its time was not up, or members were stopped for nothing")
		}
		return nil
	}

	if !limitPassed || !attempt.hasRun(attempt.gang.isMeantToOverrun) {
		return errors.New("no member ran for that long")
	}
	return nil
}

func (x *index) confirmStartTimeout(attempt *attemptHistory, stop events.Event) error {
	timeoutPassed := happenedBy(attempt.placed, stop.Time.Add(-x.Setup.StartTimeout))
	if !timeoutPassed || attempt.running != nil {
		return errors.New("its start had not taken that long")
	}
	return nil
}

func (x *index) confirmAssemblyTimeout(gang *gangHistory, stop events.Event) error {
	deadline := gang.firstEvent().Time.Add(x.Setup.AssemblyTimeout)
	if stop.Time.Before(deadline) || x.wasCompleteBy(gang, deadline) {
		return errors.New("its time was not up, or all its members were stored in time")
	}
	return nil
}

// wasCompleteBy reports whether all of a gang's pieces were stored by the deadline. A piece that went to an
// earlier gang of the same name does not count. A piece that went to a later gang does, since it should not have.
func (x *index) wasCompleteBy(gang *gangHistory, deadline time.Time) bool {
	members := 0
	countedKeys := map[string]bool{}
	for _, piece := range x.submissionsByName[gang.spec.Name] {
		id := x.acceptedInto(piece)
		if id == "" || countedKeys[piece.Key] || piece.AckedAt.After(deadline) {
			continue
		}
		wentToEarlierGang := x.hasEvents(id) && x.gangsByID[id].firstEvent().Time.Before(gang.firstEvent().Time)
		if !wentToEarlierGang {
			countedKeys[piece.Key] = true
			members += piece.Members
		}
	}
	return members >= gang.spec.Size()
}
