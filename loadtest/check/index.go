package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// index is a history with lookups by gang, node and submission. Building it checks nothing.
type index struct {
	*history.History
	// gangs has every gang that has an event or a run, in the order of first appearance.
	gangs     []*gangHistory
	gangsByID map[string]*gangHistory
	// attempts has the attempts of the gangs that the load asked for. Any other gang is a violation in itself.
	// It leaves out a Job with surplus Pods, since its controller may delete any of them, and others may then join.
	attempts []*attemptHistory
	nodes    map[nodeID]*history.Node
	// verdicts are by the submission's stream sequence, and include repeats.
	verdicts map[uint64][]*history.Event
	// submissionsByName has the submissions of valid files, by the name of the gang that they ask for.
	submissionsByName map[string][]*history.Submission
	// jobsByName and runsOfJobs are by the Job's name, which each of its gangs has too.
	jobsByName map[string]*history.Job
	runsOfJobs map[string][]*history.Run
	// workloadVerdicts are those on Jobs, which answer no submission.
	workloadVerdicts []*events.Verdict
	// allocationsByJob are in the order of their grants.
	allocationsByJob map[string][]*history.Allocation
}

type nodeID struct{ cluster, name string }

func newIndex(recorded *history.History) *index {
	indexed := &index{
		History:           recorded,
		gangsByID:         map[string]*gangHistory{},
		nodes:             map[nodeID]*history.Node{},
		verdicts:          map[uint64][]*history.Event{},
		submissionsByName: map[string][]*history.Submission{},
		jobsByName:        map[string]*history.Job{},
		runsOfJobs:        map[string][]*history.Run{},
		allocationsByJob:  map[string][]*history.Allocation{},
	}
	indexed.addNodes()
	indexed.addSubmissions()
	indexed.addJobs()
	indexed.addAllocations()
	indexed.addEvents()
	indexed.addRuns()
	indexed.addCancels()
	for _, gang := range indexed.gangs {
		hasSurplusPods := gang.job != nil && gang.job.SurplusPods > 0
		if gang.spec != nil && !hasSurplusPods {
			indexed.attempts = append(indexed.attempts, gang.attempts...)
		}
	}
	return indexed
}

func (x *index) addNodes() {
	for i, node := range x.Setup.Nodes {
		x.nodes[nodeID{node.Cluster, node.Name}] = &x.Setup.Nodes[i]
	}
}

func (x *index) addSubmissions() {
	for i, submission := range x.Submissions {
		if submission.Gang != nil {
			name := submission.Gang.Name
			x.submissionsByName[name] = append(x.submissionsByName[name], &x.Submissions[i])
		}
	}
}

func (x *index) addJobs() {
	for i, job := range x.Jobs {
		x.jobsByName[job.Gang.Name] = &x.Jobs[i]
	}
}

func (x *index) addAllocations() {
	for i, allocation := range x.Allocations {
		x.allocationsByJob[allocation.Job] = append(x.allocationsByJob[allocation.Job], &x.Allocations[i])
	}
}

// addEvents must follow addSubmissions and addJobs, since it finds each gang's spec by the name in the gang's first event.
func (x *index) addEvents() {
	for i := range x.Events {
		stored := &x.Events[i]
		switch {
		case stored.Event.Verdict != nil && stored.Event.Verdict.StreamSeq == 0:
			x.workloadVerdicts = append(x.workloadVerdicts, stored.Event.Verdict)
		case stored.Event.Verdict != nil:
			sequence := stored.Event.Verdict.StreamSeq
			x.verdicts[sequence] = append(x.verdicts[sequence], stored)
		case stored.Event.Gang != nil:
			gang := x.findOrAddGang(stored.Event.Subject)
			gang.streamEvents = append(gang.streamEvents, stored)
		}
	}
	for _, gang := range x.gangs {
		gang.sortEventsIntoAttempts()
		name := gang.firstEvent().Gang.Name
		if submissions := x.submissionsByName[name]; len(submissions) > 0 {
			gang.spec = submissions[0].Gang
		}
		if job := x.jobsByName[name]; job != nil {
			gang.job = job
			gang.spec = job.Gang
		}
	}
}

func (x *index) addRuns() {
	for i, run := range x.Runs {
		gang := x.findOrAddGang(run.Gang)
		attempt := gang.findOrAddAttempt(run.Attempt)
		attempt.runs = append(attempt.runs, &x.Runs[i])
		if gang.job != nil {
			x.runsOfJobs[gang.spec.Name] = append(x.runsOfJobs[gang.spec.Name], &x.Runs[i])
		}
	}
}

func (x *index) addCancels() {
	for _, cancel := range x.Cancels {
		if gang := x.gangsByID[cancel.Gang]; gang != nil {
			gang.cancels = append(gang.cancels, cancel)
		}
	}
}

func (x *index) findOrAddGang(id string) *gangHistory {
	if x.gangsByID[id] == nil {
		x.gangsByID[id] = &gangHistory{id: id}
		x.gangs = append(x.gangs, x.gangsByID[id])
	}
	return x.gangsByID[id]
}

// endOf returns when the run ended. For a run that is still alive, it returns the end of the history.
func (x *index) endOf(run *history.Run) time.Time {
	if isAlive(run) {
		return x.Ended
	}
	return run.End
}

// nodeOf returns nil if the run's node is not in the configuration.
func (x *index) nodeOf(run *history.Run) *history.Node { return x.nodes[nodeID{run.Cluster, run.Node}] }

// platformOf is empty if the run's node is not in the configuration.
func (x *index) platformOf(run *history.Run) history.Platform {
	if node := x.nodeOf(run); node != nil {
		return node.Platform
	}
	return ""
}

// isLocal reports whether the run was a real process, on a local cluster.
func (x *index) isLocal(run *history.Run) bool { return x.platformOf(run) == history.Local }

func (x *index) isSimulated(run *history.Run) bool { return x.platformOf(run) == history.Simulated }

func (x *index) isPod(run *history.Run) bool { return x.platformOf(run).HasPods() }

func (x *index) isPreemptible(gang *gangHistory) bool {
	return x.Setup.Classes[gang.spec.Class].Preemptible
}

func (x *index) hadFault(kind string) bool {
	return slices.ContainsFunc(x.Faults, func(fault history.Fault) bool { return fault.Kind == kind })
}

// hadFaultBetween reports whether a fault was in place at any time in the period.
func (x *index) hadFaultBetween(from, to time.Time) bool {
	return slices.ContainsFunc(x.Faults, func(fault history.Fault) bool { return overlaps(fault.Began, fault.Ended, from, to) })
}

// hadNodeLossBetween reports whether a node of the pool was down at any time in the period.
func (x *index) hadNodeLossBetween(pool string, from, to time.Time) bool {
	return slices.ContainsFunc(x.NodeLosses, func(loss history.NodeLoss) bool {
		node := x.nodes[nodeID{loss.Cluster, loss.Node}]
		return node != nil && node.Pool == pool && overlaps(loss.Began, loss.Ended, from, to)
	})
}

// overlaps reports whether two periods share an instant. If ended is zero, the first period never ends.
func overlaps(began, ended, from, to time.Time) bool {
	endedBefore := !ended.IsZero() && ended.Before(from)
	return !began.After(to) && !endedBefore
}

// verdictOn returns the first verdict on a submission. It returns nil if there is none, or if the publish was not acknowledged.
func (x *index) verdictOn(submission *history.Submission) *events.Verdict {
	verdicts := x.verdicts[submission.Seq]
	if submission.Seq == 0 || len(verdicts) == 0 {
		return nil
	}
	return verdicts[0].Event.Verdict
}

// acceptedInto returns the id of the gang that a submission's verdict names, or "" if it is not known to be accepted.
func (x *index) acceptedInto(submission *history.Submission) string {
	verdict := x.verdictOn(submission)
	if verdict == nil || len(verdict.Gangs) == 0 {
		return ""
	}
	return verdict.Gangs[0].ID
}

// firstAcceptedInto is acceptedInto for the first accepted publish of the same valid file.
func (x *index) firstAcceptedInto(submission *history.Submission) string {
	for _, other := range x.submissionsByName[submission.Gang.Name] {
		if id := x.acceptedInto(other); other.Key == submission.Key && id != "" {
			return id
		}
	}
	return ""
}

// membersSentBy counts the members in the files that were sent by the deadline and went to the gang. A file
// with no acknowledgement has no known verdict, and so may have gone to any gang of its name.
func (x *index) membersSentBy(gang *gangHistory, deadline time.Time) int {
	members := 0
	countedKeys := map[string]bool{}
	for _, submission := range x.submissionsByName[gang.spec.Name] {
		if countedKeys[submission.Key] || submission.SentAt.After(deadline) {
			continue
		}
		id := x.firstAcceptedInto(submission)
		verdictUnknown := id == "" && submission.Seq == 0
		if id == gang.id || verdictUnknown {
			countedKeys[submission.Key] = true
			members += submission.Members
		}
	}
	return members
}
