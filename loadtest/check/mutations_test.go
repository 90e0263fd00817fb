package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// mutation is a change to a correct history, with what the checker must then report.
type mutation struct {
	name string
	// breaks is the number of the invariant that the change breaks, or 0 if it breaks none.
	breaks int
	// evidence is a text that a violation of that invariant must contain.
	evidence string
	// breaksOthers is set if the change cannot avoid breaking other invariants too.
	breaksOthers bool
	apply        func(editor)
}

var mutations = slices.Concat(
	allOrNothingMutations,
	doubleBookingMutations,
	preemptionMutations,
	nothingLostMutations,
	eventOrderMutations,
	leakMutations,
	controlPlaneMutations,
	noHarmMutations,
	harmlessMutations,
)

var allOrNothingMutations = []mutation{
	{
		name:     "a member starts before its placement",
		breaks:   1,
		evidence: "before attempt 1 was placed",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.placed.StoredAt = attempt.runs[0].Start.Add(1)
		},
	},
	{
		name:     "a needed member never starts",
		breaks:   1,
		evidence: "never started",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			edit.dropRuns(attempt.runs[0])
		},
	},
	{
		name:     "running comes before a start",
		breaks:   1,
		evidence: "was called running at",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.running.Event.Time = attempt.placed.Event.Time
		},
	},
	{
		name:     "a member starts twice",
		breaks:   1,
		evidence: "started twice",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			clearRequests(gang)
			edit.Runs = append(edit.Runs, *attempt.runs[0])
		},
	},
	{
		name:     "a gang is placed smaller than it asked",
		breaks:   1,
		evidence: "but asked for",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			gang.spec.Roles[len(gang.spec.Roles)-1].Count++
		},
	},
	{
		name:     "a gang is placed before it is complete",
		breaks:   1,
		evidence: "had been submitted",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.submissionsByName[gang.spec.Name][0].Members--
		},
	},
}

var doubleBookingMutations = []mutation{
	{
		name:     "two members share a node that holds one",
		breaks:   2,
		evidence: "also there",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			for i := range gang.spec.Roles {
				gang.spec.Roles[i].Requests = history.Resources{"cpu": 4001}
			}
			attempt.runs[1].Node = attempt.runs[0].Node
		},
	},
	{
		name:     "room is given again before it is free",
		breaks:   2,
		evidence: "also there",
		apply: func(edit editor) {
			for _, attempt := range edit.attempts {
				if attempt.placed != nil {
					attempt.placed.StoredAt = edit.Began
				}
			}
		},
	},
	{
		name:     "a member runs outside its pool",
		breaks:   2,
		evidence: "no node of the pool",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.runs[0].Node = "h-0"
		},
	},
}

var preemptionMutations = []mutation{
	{
		name:     "a victim's other member runs on",
		breaks:   3,
		evidence: "ran on until",
		apply: func(edit editor) {
			_, attempt := edit.findVictim()
			stoppedRuns(attempt)[0].End = attempt.first(events.Preempting).Event.Time
		},
	},
	{
		name:         "a victim's member on another cluster outlasts the drain",
		breaks:       3,
		evidence:     "ran on until",
		breaksOthers: true,
		apply: func(edit editor) {
			gang, attempt := edit.findVictim()
			run := stoppedRuns(attempt)[0]
			elsewhere := history.Node{Pool: gang.spec.Pool, Cluster: "north", Name: "n", Capacity: edit.nodeOf(run).Capacity}
			edit.Setup.Nodes = append(slices.Clip(edit.Setup.Nodes), elsewhere)
			run.Cluster = "north"
			run.Node = "n"
			edit.outlastDrain(attempt, run)
		},
	},
	{
		name:         "a preemptor had ended before its victim was placed",
		breaks:       3,
		evidence:     "was not in line",
		breaksOthers: true,
		apply: func(edit editor) {
			_, attempt := edit.findVictim()
			for _, preemptorAttempt := range edit.preemptorOf(attempt).attempts {
				preemptorAttempt.placed = cmp.Or(preemptorAttempt.placed, preemptorAttempt.events[0])
				preemptorAttempt.closing.Event.Time = attempt.placed.Event.Time
				preemptorAttempt.placed.Event.Kind = events.Placed
			}
		},
	},
	{
		name:         "a preemptor has no claim or placement near",
		breaks:       3,
		evidence:     "no claim or placement",
		breaksOthers: true,
		apply: func(edit editor) {
			_, attempt := edit.findVictim()
			for _, stored := range edit.preemptorOf(attempt).events {
				if stored.Event.Kind != events.Queued {
					stored.Event.Time = stored.Event.Time.Add(time.Hour)
				}
			}
		},
	},
	{
		name:     "a victim goes on",
		breaks:   3,
		evidence: "went on",
		apply: func(edit editor) {
			gang, attempt := edit.findVictim()
			gang.spec.TimeLimit = 1
			attempt.closing.Event.Gang.Reason = events.ReasonTimeLimitExceeded
			for _, stored := range gang.events {
				if stored.Event.Kind == events.Running {
					stored.Event.Gang.Deadline = stored.Event.Time.Add(1)
				}
			}
		},
	},
	{
		name:     "there is no preemptor",
		breaks:   3,
		evidence: "no other gang",
		apply: func(edit editor) {
			_, attempt := edit.findVictim()
			attempt.first(events.Preempting).Event.Gang.PreemptedBy = ""
		},
	},
	{
		name:         "the preemptor is not in line",
		breaks:       3,
		evidence:     "was not in line",
		breaksOthers: true,
		apply: func(edit editor) {
			_, attempt := edit.findVictim()
			for _, stored := range edit.preemptorOf(attempt).events {
				if stored.Event.Kind == events.Queued {
					stored.Event.Time = edit.Ended
				}
			}
		},
	},
	{
		name:         "a preemptor loses its claim",
		breaks:       3,
		evidence:     "though no node was lost",
		breaksOthers: true,
		apply: func(edit editor) {
			gang, attempt := edit.findAttempt(func(attempt *attemptHistory) bool { return slices.ContainsFunc(attempt.events, reportsNomination) })
			gang.spec.Class = "urgent"
			nomination := attempt.events[slices.IndexFunc(attempt.events, reportsNomination)]
			edit.insertNext(gang, nomination, func(event *events.Event) { event.Gang.Reason = events.ReasonInsufficientResources })
		},
	},
}

var nothingLostMutations = []mutation{
	{
		name:     "a submission has no verdict",
		breaks:   4,
		evidence: "has no verdict",
		apply:    func(edit editor) { edit.dropEvents(edit.findVerdict(isRejection)) },
	},
	{
		name:     "a submission has two verdicts",
		breaks:   4,
		evidence: "two verdicts",
		apply: func(edit editor) {
			edit.insertCopy(edit.findVerdict(isRejection), func(event *events.Event) { event.ID = "new" })
		},
	},
	{
		name:     "a verdict has no submission",
		breaks:   4,
		evidence: "no publish",
		apply: func(edit editor) {
			edit.insertCopy(edit.findVerdict(isRejection), func(event *events.Event) { event.Verdict.StreamSeq = 1 << 40 })
		},
	},
	{
		name:     "an invalid file is accepted",
		breaks:   4,
		evidence: "is invalid",
		apply:    func(edit editor) { edit.findVerdict(isRejection).Event.Verdict.Errors = nil },
	},
	{
		name:     "a valid file is rejected",
		breaks:   4,
		evidence: "is valid",
		apply:    func(edit editor) { edit.findVerdict(isDuplicate).Event.Verdict.Errors = []events.Fault{{}} },
	},
	{
		name:     "a duplicate is taken for new",
		breaks:   4,
		evidence: "no duplicate",
		apply:    func(edit editor) { edit.findVerdict(isDuplicate).Event.Verdict.Duplicate = false },
	},
	{
		name:     "a duplicate makes another gang",
		breaks:   4,
		evidence: "which repeats",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			resent := *edit.submissionsByName[gang.spec.Name][0]
			first := edit.verdicts[resent.Seq][0]
			resent.Seq = 1 << 40
			edit.Submissions = append(edit.Submissions, resent)
			edit.insertCopy(first, func(event *events.Event) {
				event.Verdict.StreamSeq = resent.Seq
				event.Verdict.Gangs = []events.GangRef{{ID: "another", Name: gang.spec.Name}}
			})
		},
	},
	{
		name:     "an accepted gang vanishes",
		breaks:   4,
		evidence: "has no event",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			edit.dropEvents(gang.streamEvents...)
			edit.dropRuns(attempt.runs...)
		},
	},
	{
		name:     "a gang's end is never noticed",
		breaks:   4,
		evidence: "neither ended",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.dropEvents(gang.final)
		},
	},
	{
		name:     "a gang waits with no reason",
		breaks:   4,
		evidence: "neither ended",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			edit.dropEvents(gang.events[1:]...)
			edit.dropRuns(attempt.runs...)
		},
	},
	{
		name:     "a gang waits beside an empty pool",
		breaks:   4,
		evidence: "is empty",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			rewrite(attempt.placed, events.Unschedulable, events.ReasonInsufficientResources)
			attempt.placed.Event.Gang.Message = "others hold the room"
			edit.dropEvents(gang.events[attempt.placed.Event.Sequence:]...)
			edit.dropRuns(attempt.runs...)
		},
	},
	{
		name:     "a cancel is ignored",
		breaks:   4,
		evidence: "ran on until",
		apply:    func(edit editor) { edit.addIgnoredCancel() },
	},
	{
		name:         "a cancel is begun and forgotten",
		breaks:       4,
		evidence:     "but was then succeeded",
		breaksOthers: true,
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.addCancel(history.Cancel{Gang: gang.id, SentAt: edit.Began})
			rewrite(eventBeforeFinal(gang), events.Stopping, events.ReasonCancelled)
		},
	},
	{
		name:     "the store is full with no fault",
		breaks:   4,
		evidence: "no fault had filled",
		apply:    func(edit editor) { edit.findVerdict(isRejection).Event.Verdict.Reason = events.ReasonStoreFull },
	},
	{
		name:     "a cancel is lost",
		breaks:   4,
		evidence: "its cancel was stored",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.addCancel(history.Cancel{Gang: gang.id, SentAt: edit.Began, AckedAt: edit.Began})
			edit.dropEvents(gang.final)
		},
	},
}

var eventOrderMutations = []mutation{
	{
		name:     "an event is missing",
		breaks:   5,
		evidence: "comes where",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			edit.dropEvents(attempt.first(events.Bound))
		},
	},
	{
		name:     "two events change places",
		breaks:   5,
		evidence: "comes where",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			*attempt.placed, *attempt.running = *attempt.running, *attempt.placed
		},
	},
	{
		name:     "a repeat differs",
		breaks:   5,
		evidence: "differ",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			edit.insertCopy(attempt.running, func(event *events.Event) { event.Time = event.Time.Add(1) })
		},
	},
	{
		name:     "there is a second final event",
		breaks:   5,
		evidence: "follows the final",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.insertNext(gang, gang.final, func(event *events.Event) { event.Kind = events.Failed })
		},
	},
	{
		name:     "a step is passed over",
		breaks:   5,
		evidence: "cannot follow",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.first(events.Bound).Event.Kind = events.Members
		},
	},
	{
		name:     "two events have one id",
		breaks:   5,
		evidence: "has the id of",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.running.Event.ID = attempt.placed.Event.ID
		},
	},
}

var leakMutations = []mutation{
	{
		name:     "a member outlives the final event",
		breaks:   6,
		evidence: "ran from",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			clearRequests(gang)
			attempt.runs[0].End = gang.final.Event.Time.Add(1)
		},
	},
	{
		name:     "a member never ends",
		breaks:   6,
		evidence: "never ended",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			clearRequests(gang)
			attempt.runs[0].End = time.Time{}
			attempt.runs[0].Ending = ""
		},
	},
	{
		name:     "a member has no gang",
		breaks:   6,
		evidence: "no event tells",
		apply: func(edit editor) {
			stray := edit.Runs[0]
			stray.Gang = "stray"
			edit.Runs = append(edit.Runs, stray)
		},
	},
	{
		name:     "an attempt overlaps the one before",
		breaks:   6,
		evidence: "while rank",
		apply: func(edit editor) {
			gang, attempt := edit.findRestarted()
			clearRequests(gang)
			before := gang.attempts[0].runs[0].End.Add(-1)
			attempt.placed.StoredAt = before
			attempt.runs[0].Start = before
		},
	},
}

var controlPlaneMutations = []mutation{
	{
		name:     "a member exits early",
		breaks:   7,
		evidence: "nothing explains it",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			gang.spec.Roles[0].Duration += time.Hour
		},
	},
	{
		name:     "a member is lost with the control plane",
		breaks:   7,
		evidence: "nothing explains it",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.runs[0].Ending = history.Lost
			edit.Faults = []history.Fault{{Kind: "kill", Began: edit.Began, Ended: edit.Ended}}
		},
	},
	{
		name:     "a time limit is ignored",
		breaks:   7,
		evidence: "past the time limit",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			gang.spec.TimeLimit = 1
			gang.spec.Role(attempt.runs[0].Rank).Duration = time.Hour
			attempt.running.Event.Gang.Deadline = attempt.running.Event.Time.Add(1)
			edit.Ended = edit.Ended.Add(time.Minute)
			edit.outlastDrain(attempt, attempt.runs[0])
		},
	},
	{
		name:     "a time limit is never set",
		breaks:   7,
		evidence: "with no deadline",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			gang.spec.TimeLimit = 1
			gang.spec.Role(attempt.runs[0].Rank).Duration = 2
			attempt.running.Event.Gang.Deadline = time.Time{}
		},
	},
	{
		name:     "fail-gang is ignored",
		breaks:   7,
		evidence: "went on",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			gang.spec.OnMemberFailure = "fail-gang"
			edit.insertNext(gang, attempt.running, func(event *events.Event) {
				event.Kind = events.Members
				event.Gang.Members = []events.Member{{State: events.MemberFailed}}
			})
		},
	},
	{
		name:     "a failure is never noticed",
		breaks:   7,
		evidence: "others of attempt 1 ran on",
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			gang.spec.OnMemberFailure = "fail-gang"
			gang.spec.TimeLimit = 0
			attempt.runs[0].ExitCode = 1
			edit.outlastDrain(attempt, attempt.runs[1])
		},
	},
	{
		name:     "a gang succeeds though a member failed",
		breaks:   7,
		evidence: "did not succeed",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			gang.spec.Roles[0].ExitCode = 1
		},
	},
	{
		name:     "a restart is withheld",
		breaks:   7,
		evidence: "with 1 restarts left",
		apply: func(edit editor) {
			gang, _ := edit.findRestarted()
			gang.spec.MaxRestarts++
		},
	},
}

var noHarmMutations = []mutation{
	{
		name:         "a victim is not preemptible",
		breaks:       8,
		evidence:     "is not preemptible",
		breaksOthers: true,
		apply: func(edit editor) {
			gang, _ := edit.findVictim()
			gang.spec.Class = "urgent"
		},
	},
	{
		name:     "a victim's policy is ignored",
		breaks:   8,
		evidence: "its policy is",
		apply: func(edit editor) {
			gang, _ := edit.findVictim()
			gang.spec.OnPreemption = map[string]string{"fail": "requeue", "requeue": "fail"}[gang.spec.OnPreemption]
		},
	},
	{
		name:     "a member is stopped for nothing",
		breaks:   8,
		evidence: "neither stopping nor preempted",
		apply: func(edit editor) {
			_, attempt := edit.findUneventful()
			attempt.runs[0].Ending = history.Stopped
		},
	},
	{
		name:     "a gang is given up after an outage",
		breaks:   8,
		evidence: "nothing in the history",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonLeaseExpired) },
	},
	{
		name:     "a gang fails though no member did",
		breaks:   8,
		evidence: "no needed member had failed",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonMemberFailed) },
	},
	{
		name:     "a gang that ended in time is timed out",
		breaks:   8,
		evidence: "no member ran for that long",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonTimeLimitExceeded) },
	},
	{
		name:     "a time limit falls early",
		breaks:   8,
		evidence: "its time was not up",
		apply:    func(edit editor) { edit.stopAtTimeLimit(time.Hour) },
	},
	{
		name:     "a complete gang fails to assemble",
		breaks:   8,
		evidence: "stored in time",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonAssemblyTimeout) },
	},
	{
		name:     "nobody asked for a cancel",
		breaks:   8,
		evidence: "nobody had cancelled",
		apply:    func(edit editor) { edit.Cancels = nil },
	},
	{
		name:         "a member is timed out early",
		breaks:       8,
		evidence:     "was timed out after",
		breaksOthers: true,
		apply: func(edit editor) {
			gang, attempt := edit.findUneventful()
			gang.spec.TimeLimit = 0
			attempt.runs[0].Ending = history.TimedOut
		},
	},
	{
		name:         "a gang is timed out before its limit",
		breaks:       8,
		evidence:     "no member ran for that long",
		breaksOthers: true,
		apply: func(edit editor) {
			attempt := edit.failUneventfulFor(events.ReasonTimeLimitExceeded)
			attempt.gang.spec.Roles[0].Duration = 2 * time.Hour
		},
	},
	{
		name:     "a gang is failed for a member that was not lost",
		breaks:   8,
		evidence: "had been lost",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonMemberLost) },
	},
	{
		name:     "a start that was quick is timed out",
		breaks:   8,
		evidence: "had not taken that long",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonStartTimeout) },
	},
	{
		name:     "a gang that asked to continue is stopped",
		breaks:   8,
		evidence: "its policy is to continue",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			gang.spec.OnMemberFailure = "continue"
			rewrite(eventBeforeFinal(gang), events.Stopping, events.ReasonMemberFailed)
			rewrite(gang.final, events.Failed, events.ReasonMemberFailed)
		},
	},
	{
		name:     "a success is recorded as a failure",
		breaks:   8,
		evidence: "succeeded in time, but it was failed",
		apply:    func(edit editor) { edit.failUneventfulFor(events.ReasonMemberLost) },
	},
	{
		name:         "a success is recorded as a preemption",
		breaks:       8,
		evidence:     "succeeded in time, but it was",
		breaksOthers: true,
		apply: func(edit editor) {
			gang, attempt := edit.findVictim()
			gang.spec.TimeLimit = 0
			for _, run := range attempt.runs {
				run.Ending = history.Exited
				run.ExitCode = 0
			}
		},
	},
	{
		name:     "a lower class preempts",
		breaks:   8,
		evidence: "does not outrank",
		apply:    func(edit editor) { edit.setPreemptorPriority(-1) },
	},
	{
		name:     "a gang preempts its equal in its own queue",
		breaks:   8,
		evidence: "does not outrank",
		apply: func(edit editor) {
			gang, attempt := edit.setPreemptorPriority(0)
			moveToQueue(edit.preemptorOf(attempt), gang.queue())
		},
	},
}

var harmlessMutations = []mutation{
	{
		name: "a gang preempts its equal in another queue",
		apply: func(edit editor) {
			_, attempt := edit.setPreemptorPriority(0)
			moveToQueue(edit.preemptorOf(attempt), "another")
		},
	},
	{
		name: "a lower class takes back the room that it lent",
		apply: func(edit editor) {
			_, attempt := edit.setPreemptorPriority(-1)
			edit.preemptorOf(attempt).attempts[0].first(events.Queued).Event.Time = attempt.placed.Event.Time
		},
	},
	{
		name: "an event and a verdict come again",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.insertCopy(gang.final, func(*events.Event) {})
			edit.insertCopy(edit.findVerdict(isRejection), func(*events.Event) {})
		},
	},
	{
		name:  "a time limit falls, and is taken back",
		apply: func(edit editor) { edit.stopAtTimeLimit(1) },
	},
	{
		name: "a cancel is slow after a fault",
		apply: func(edit editor) {
			edit.addIgnoredCancel()
			edit.Faults = []history.Fault{{Kind: "kill", Began: edit.Began, Ended: edit.Began}}
		},
	},
	{
		name: "a fault fills the store",
		apply: func(edit editor) {
			edit.findVerdict(isRejection).Event.Verdict.Reason = events.ReasonStoreFull
			edit.Faults = []history.Fault{{Kind: history.FillStore}}
		},
	},
	{
		name: "an acknowledgement is lost",
		apply: func(edit editor) {
			gang, _ := edit.findUneventful()
			edit.submissionsByName[gang.spec.Name][0].Seq = 0
		},
	},
	{
		name: "a member is lost with its node",
		apply: func(edit editor) {
			run := edit.failUneventfulFor(events.ReasonMemberLost).runs[0]
			run.Ending = history.Lost
			edit.NodeLosses = []history.NodeLoss{{Cluster: run.Cluster, Node: run.Node, Began: run.Start, Ended: run.End}}
		},
	},
}
