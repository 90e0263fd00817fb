package check

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// editor changes a copy of a recorded history. Its index points into that copy, so a change through the index changes the history.
type editor struct {
	t *testing.T
	*index
}

// cloneHistory copies every part of a history that a mutation changes in place.
func cloneHistory(original *history.History) *history.History {
	clone := *original
	clone.Submissions = slices.Clone(original.Submissions)
	clone.Runs = slices.Clone(original.Runs)
	clone.Events = nil
	for i := range clone.Submissions {
		if submission := &clone.Submissions[i]; submission.Gang != nil {
			submission.Gang = new(*submission.Gang)
			submission.Gang.Roles = slices.Clone(submission.Gang.Roles)
		}
	}
	for _, stored := range original.Events {
		clone.Events = append(clone.Events, cloneEvent(stored))
	}
	return &clone
}

func cloneEvent(stored history.Event) history.Event {
	if stored.Event.Gang != nil {
		stored.Event.Gang = new(*stored.Event.Gang)
	} else {
		stored.Event.Verdict = new(*stored.Event.Verdict)
	}
	return stored
}

func (e editor) findAttempt(matches func(*attemptHistory) bool) (*gangHistory, *attemptHistory) {
	i := slices.IndexFunc(e.attempts, matches)
	require.GreaterOrEqual(e.t, i, 0, "the history has no such gang")
	return e.attempts[i].gang, e.attempts[i]
}

// ranOnOneSimulatedCluster reports whether the attempt has no extras, and ran several members on one simulated cluster.
func (e editor) ranOnOneSimulatedCluster(attempt *attemptHistory) bool {
	if len(attempt.runs) < 2 || attempt.gang.spec.HasExtras() {
		return false
	}
	return len(attempt.placed.Event.Gang.Clusters) == 1 && !e.isLocal(attempt.runs[0])
}

// findUneventful finds a gang that came in one file and succeeded in its first attempt, on one simulated cluster.
// It preempted nobody, and nothing tried to stop it.
func (e editor) findUneventful() (*gangHistory, *attemptHistory) {
	preemptors := map[string]bool{}
	for _, stored := range e.Events {
		if stored.Event.Gang != nil {
			preemptors[stored.Event.Gang.PreemptedBy] = true
		}
	}
	return e.findAttempt(func(attempt *attemptHistory) bool {
		gang := attempt.gang
		oneFile := len(e.submissionsByName[gang.spec.Name]) == 1
		succeededAtOnce := len(gang.attempts) == 1 && attempt.closedAs(events.Succeeded)
		undisturbed := len(gang.cancels) == 0 && attempt.first(events.Preempting, events.Stopping) == nil
		return oneFile && succeededAtOnce && undisturbed && !preemptors[gang.id] && e.ranOnOneSimulatedCluster(attempt)
	})
}

// findVictim finds a running attempt on one simulated cluster, of which a preemption stopped several members.
func (e editor) findVictim() (*gangHistory, *attemptHistory) {
	return e.findAttempt(func(attempt *attemptHistory) bool {
		preemptedWhileRunning := attempt.closedFor(events.ReasonPreempted) && attempt.running != nil
		return preemptedWhileRunning && len(stoppedRuns(attempt)) > 1 && e.ranOnOneSimulatedCluster(attempt)
	})
}

// findRestarted finds the second and last attempt of a gang in which a member failed both times.
func (e editor) findRestarted() (*gangHistory, *attemptHistory) {
	return e.findAttempt(func(attempt *attemptHistory) bool {
		isSecondAndLast := attempt.number == 2 && attempt.closing == attempt.gang.final
		return isSecondAndLast && attempt.closedFor(events.ReasonMemberFailed) && attempt.gang.attempts[0].closedFor(events.ReasonMemberFailed)
	})
}

func (e editor) findVerdict(matches func(*events.Verdict) bool) *history.Event {
	i := slices.IndexFunc(e.Events, func(stored history.Event) bool { return stored.Event.Verdict != nil && matches(stored.Event.Verdict) })
	require.GreaterOrEqual(e.t, i, 0, "the history has no such verdict")
	return &e.Events[i]
}

func isRejection(verdict *events.Verdict) bool { return verdict.Kind() == events.Rejected }

func isDuplicate(verdict *events.Verdict) bool { return verdict.Duplicate }

func (e editor) preemptorOf(victim *attemptHistory) *gangHistory {
	return e.gangsByID[victim.first(events.Preempting).Event.Gang.PreemptedBy]
}

// failUneventfulFor turns a gang's success into a failure with the reason.
func (e editor) failUneventfulFor(reason events.Reason) *attemptHistory {
	gang, attempt := e.findUneventful()
	gang.spec.OnMemberFailure = history.FailGang
	gang.spec.TimeLimit = time.Hour
	rewrite(gang.final, events.Failed, reason)
	return attempt
}

// stopAtTimeLimit makes a gang begin to stop for a time limit just before it succeeds.
func (e editor) stopAtTimeLimit(limit time.Duration) {
	gang, attempt := e.findUneventful()
	for i := range gang.spec.Roles {
		gang.spec.Roles[i].Duration = 0
	}
	gang.spec.TimeLimit = limit
	stopping := eventBeforeFinal(gang)
	rewrite(stopping, events.Stopping, events.ReasonTimeLimitExceeded)
	// The running event may have the same time as the closing event, and the stop must come after it.
	stopping.Event.Time = attempt.closing.Event.Time.Add(1)
}

// setPreemptorPriority finds a victim that was placed before its preemptor joined the line. It gives the victim
// the priority 0, and the preemptor the given priority. Every other class loses its value, and so is not compared.
func (e editor) setPreemptorPriority(priority int32) (*gangHistory, *attemptHistory) {
	gang, victim := e.findAttempt(func(attempt *attemptHistory) bool {
		return attempt.first(events.Preempting) != nil && attempt.lostNeededMembers() && !attempt.mayHaveBorrowedFrom(e.preemptorOf(attempt))
	})
	classes := map[string]history.Class{
		"victim":    {Preemptible: true, Value: new(int32(0))},
		"preemptor": {Preemptible: true, Value: &priority},
	}
	for name, class := range e.Setup.Classes {
		classes[name] = history.Class{Preemptible: class.Preemptible}
	}
	e.Setup.Classes = classes
	gang.spec.Class = "victim"
	e.preemptorOf(victim).spec.Class = "preemptor"
	return gang, victim
}

func (e editor) addCancel(cancel history.Cancel) { e.Cancels = append(slices.Clip(e.Cancels), cancel) }

// addIgnoredCancel adds a cancel that was stored long before a gang's members ended.
func (e editor) addIgnoredCancel() {
	gang, _ := e.findUneventful()
	at := e.Began.Add(-maxReactionTime)
	e.addCancel(history.Cancel{Gang: gang.id, SentAt: at, AckedAt: at})
}

// outlastDrain makes a member run past the end of the history. It adds a fault, which would explain any lesser delay.
func (e editor) outlastDrain(attempt *attemptHistory, run *history.Run) {
	gang := attempt.gang
	clearRequests(gang)
	run.End = time.Time{}
	run.Ending = ""
	e.Faults = []history.Fault{{Kind: "kill", Began: e.Began, Ended: e.Ended}}
	e.dropEvents(gang.events[attempt.closing.Event.Sequence-1:]...)
	e.Runs = slices.DeleteFunc(e.Runs, func(other history.Run) bool { return other.Gang == gang.id && other.Attempt > attempt.number })
}

// insertCopy inserts a changed copy of an event just after the event.
func (e editor) insertCopy(original *history.Event, change func(*events.Event)) {
	changed := cloneEvent(*original)
	change(&changed.Event)
	i := slices.IndexFunc(e.Events, func(stored history.Event) bool { return stored.Seq == original.Seq })
	e.Events = slices.Insert(e.Events, i+1, changed)
}

// insertNext is like insertCopy, but gives the copy a new id and the next number, and renumbers the gang's later events.
func (e editor) insertNext(gang *gangHistory, original *history.Event, change func(*events.Event)) {
	for _, later := range gang.events[original.Event.Sequence:] {
		later.Event.Sequence++
	}
	e.insertCopy(original, func(event *events.Event) {
		event.ID = "new"
		event.Sequence++
		change(event)
	})
}

func (e editor) dropEvents(drop ...*history.Event) { e.Events = without(e.Events, drop) }

func (e editor) dropRuns(drop ...*history.Run) { e.Runs = without(e.Runs, drop) }

func without[T any](all []T, drop []*T) []T {
	var rest []T
	for i := range all {
		if !slices.Contains(drop, &all[i]) {
			rest = append(rest, all[i])
		}
	}
	return rest
}

func rewrite(stored *history.Event, kind events.Kind, reason events.Reason) {
	stored.Event.Kind = kind
	stored.Event.Gang.Reason = reason
}

func eventBeforeFinal(gang *gangHistory) *history.Event { return gang.events[len(gang.events)-2] }

func moveToQueue(gang *gangHistory, queue string) {
	for _, stored := range gang.streamEvents {
		stored.Event.Gang.Queue = queue
	}
}

func stoppedRuns(attempt *attemptHistory) []*history.Run {
	return slices.DeleteFunc(slices.Clone(attempt.runs), func(run *history.Run) bool { return run.Ending != history.Stopped })
}

// clearRequests keeps a longer run, or a second run, from also being a double booking.
func clearRequests(gang *gangHistory) {
	for i := range gang.spec.Roles {
		gang.spec.Roles[i].Requests = nil
	}
}
