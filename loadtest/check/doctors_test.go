package check

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// wider names the doctors whose change cannot help but break other invariants too.
var wider = []string{
	"a victim's member on another cluster outlasts the drain", "a preemptor had ended before its victim was placed",
	"a preemptor has no claim or placement near", "a cancel is begun and forgotten", "the preemptor is not in line",
	"a member is timed out early", "a gang is timed out before its limit", "a preemptor loses its claim", "a victim is not preemptible",
	"a success is recorded as a preemption",
}

// Each doctor changes a real history so as to break one invariant and no other, or with 0, none.
var doctors = []struct {
	breaks         int
	name, evidence string
	doctor         func(patient)
}{
	{1, "a member starts before its placement", "before attempt 1 was placed", func(p patient) {
		_, a := p.plain()
		a.placed.StoredAt = a.runs[0].Start.Add(1)
	}},
	{1, "a needed member never starts", "never started", func(p patient) {
		_, a := p.plain()
		p.dropRuns(a.runs[0])
	}},
	{1, "running comes before a start", "was called running at", func(p patient) {
		_, a := p.plain()
		a.running.Event.Time = a.placed.Event.Time
	}},
	{1, "a member starts twice", "started twice", func(p patient) {
		g, a := p.plain()
		needNothing(g)
		p.Runs = append(p.Runs, *a.runs[0])
	}},
	{1, "a gang is placed smaller than it asked", "but asked for", func(p patient) {
		g, _ := p.plain()
		g.asked.Roles[len(g.asked.Roles)-1].Count++
	}},
	{1, "a gang is placed before it is complete", "had been submitted", func(p patient) {
		g, _ := p.plain()
		p.files[g.asked.Name][0].Brings--
	}},

	{2, "two members share a node that holds one", "also there", func(p patient) {
		g, a := p.plain()
		for i := range g.asked.Roles {
			g.asked.Roles[i].Needs = history.Resources{"cpu": 4001}
		}
		a.runs[1].Node = a.runs[0].Node
	}},
	{2, "room is given again before it is free", "also there", func(p patient) {
		for _, a := range p.attempts {
			if a.placed != nil {
				a.placed.StoredAt = p.Began
			}
		}
	}},
	{2, "a member runs outside its pool", "no node of the pool", func(p patient) {
		_, a := p.plain()
		a.runs[0].Node = "h-0"
	}},

	{3, "a victim's other member runs on", "ran on until", func(p patient) {
		_, a := p.victim()
		stoppedRuns(a)[0].End = a.first(events.Preempting).Event.Time
	}},
	{3, "a victim's member on another cluster outlasts the drain", "ran on until", func(p patient) {
		g, a := p.victim()
		r := stoppedRuns(a)[0]
		p.Setup.Nodes = append(slices.Clip(p.Setup.Nodes), history.Node{Pool: g.asked.Pool, Cluster: "north", Name: "n", Capacity: p.nodes[nodeName{r.Cluster, r.Node}].Capacity})
		r.Cluster, r.Node = "north", "n"
		p.outlast(g, a, r)
	}},
	{3, "a preemptor had ended before its victim was placed", "was not in line", func(p patient) {
		_, a := p.victim()
		for _, theirs := range p.preemptor(a).attempts {
			theirs.placed, theirs.closed.Event.Time = cmp.Or(theirs.placed, theirs.events[0]), a.placed.Event.Time
			theirs.placed.Event.Kind = events.Placed
		}
	}},
	{3, "a preemptor has no claim or placement near", "no claim or placement", func(p patient) {
		_, a := p.victim()
		for _, e := range p.preemptor(a).story {
			if e.Event.Kind != events.Queued {
				e.Event.Time = e.Event.Time.Add(time.Hour)
			}
		}
	}},
	{3, "a victim goes on", "went on", func(p patient) {
		g, a := p.victim()
		g.asked.TimeLimit, a.closed.Event.Gang.Reason = 1, events.ReasonTimeLimitExceeded
		for _, e := range g.story {
			if e.Event.Kind == events.Running {
				e.Event.Gang.Deadline = e.Event.Time.Add(1)
			}
		}
	}},
	{3, "there is no preemptor", "no other gang", func(p patient) {
		_, a := p.victim()
		a.first(events.Preempting).Event.Gang.PreemptedBy = ""
	}},
	{3, "the preemptor is not in line", "was not in line", func(p patient) {
		_, a := p.victim()
		for _, e := range p.byID[a.first(events.Preempting).Event.Gang.PreemptedBy].story {
			if e.Event.Kind == events.Queued {
				e.Event.Time = p.Ended
			}
		}
	}},
	{3, "a preemptor loses its claim", "though no node was lost", func(p patient) {
		claims := func(e *history.Event) bool { return e.Event.Gang.Reason == events.ReasonAwaitingVictims }
		g, a := p.find(func(_ *gang, a *attempt) bool { return slices.ContainsFunc(a.events, claims) })
		g.asked.Class = "urgent"
		claim := a.events[slices.IndexFunc(a.events, claims)]
		for _, later := range g.story[claim.Event.Sequence:] {
			later.Event.Sequence++
		}
		p.repeat(claim, func(e *events.Event) {
			e.ID, e.Sequence, e.Gang.Reason = "new", e.Sequence+1, events.ReasonInsufficientResources
		})
	}},

	{4, "a submission has no verdict", "has no verdict", func(p patient) { p.dropEvents(p.verdict(rejected)) }},
	{4, "a submission has two verdicts", "two verdicts", func(p patient) {
		p.repeat(p.verdict(rejected), func(e *events.Event) { e.ID = "new" })
	}},
	{4, "a verdict has no submission", "no publish", func(p patient) {
		p.repeat(p.verdict(rejected), func(e *events.Event) { e.Verdict.StreamSeq = 1 << 40 })
	}},
	{4, "an invalid file is accepted", "is invalid", func(p patient) { p.verdict(rejected).Event.Verdict.Errors = nil }},
	{4, "a valid file is rejected", "is valid", func(p patient) { p.verdict(duplicate).Event.Verdict.Errors = []events.Fault{{}} }},
	{4, "a duplicate is taken for new", "no duplicate", func(p patient) { p.verdict(duplicate).Event.Verdict.Duplicate = false }},
	{4, "a duplicate makes another gang", "which repeats", func(p patient) {
		g, _ := p.plain()
		again := *p.files[g.asked.Name][0]
		first := p.verdicts[again.Seq][0]
		again.Seq = 1 << 40
		p.Submissions = append(p.Submissions, again)
		p.repeat(first, func(e *events.Event) {
			e.Verdict.StreamSeq, e.Verdict.Gangs = again.Seq, []events.GangRef{{ID: "another", Name: g.asked.Name}}
		})
	}},
	{4, "an accepted gang vanishes", "has no event", func(p patient) {
		g, a := p.plain()
		p.dropEvents(g.stored...)
		p.dropRuns(a.runs...)
	}},
	{4, "a gang's end is never noticed", "neither ended", func(p patient) {
		g, _ := p.plain()
		p.dropEvents(g.final)
	}},
	{4, "a gang waits with no reason", "neither ended", func(p patient) {
		g, a := p.plain()
		p.dropEvents(g.story[1:]...)
		p.dropRuns(a.runs...)
	}},
	{4, "a gang waits beside an empty pool", "is empty", func(p patient) {
		g, a := p.plain()
		e := &a.placed.Event
		e.Kind, e.Gang.Reason, e.Gang.Message = events.Unschedulable, events.ReasonInsufficientResources, "others hold the room"
		p.dropEvents(g.story[e.Sequence:]...)
		p.dropRuns(a.runs...)
	}},
	{4, "a cancel is ignored", "ran on until", func(p patient) { p.cancelLongAgo() }},
	{4, "a cancel is begun and forgotten", "but was then succeeded", func(p patient) {
		g, _ := p.plain()
		p.Cancels = append(slices.Clip(p.Cancels), history.Cancel{Gang: g.id, SentAt: p.Began})
		last := &g.story[len(g.story)-2].Event
		last.Kind, last.Gang.Reason = events.Stopping, events.ReasonCancelled
	}},
	{4, "the store is full with no fault", "no fault had filled", func(p patient) { p.verdict(rejected).Event.Verdict.Reason = events.ReasonStoreFull }},
	{4, "a cancel is lost", "its cancel was stored", func(p patient) {
		g, _ := p.plain()
		p.Cancels = append(slices.Clip(p.Cancels), history.Cancel{Gang: g.id, SentAt: p.Began, AckedAt: p.Began})
		p.dropEvents(g.final)
	}},

	{5, "an event is missing", "comes where", func(p patient) {
		_, a := p.plain()
		p.dropEvents(a.first(events.Bound))
	}},
	{5, "two events change places", "comes where", func(p patient) {
		_, a := p.plain()
		*a.placed, *a.running = *a.running, *a.placed
	}},
	{5, "a repeat differs", "differ", func(p patient) {
		_, a := p.plain()
		p.repeat(a.running, func(e *events.Event) { e.Time = e.Time.Add(1) })
	}},
	{5, "there is a second final event", "follows the final", func(p patient) {
		g, _ := p.plain()
		p.repeat(g.final, func(e *events.Event) { e.ID, e.Sequence, e.Kind = "new", e.Sequence+1, events.Failed })
	}},
	{5, "a step is passed over", "cannot follow", func(p patient) {
		_, a := p.plain()
		a.first(events.Bound).Event.Kind = events.Members
	}},
	{5, "two events have one id", "has the id of", func(p patient) {
		_, a := p.plain()
		a.running.Event.ID = a.placed.Event.ID
	}},

	{6, "a member outlives the final event", "ran from", func(p patient) {
		g, a := p.plain()
		needNothing(g)
		a.runs[0].End = g.final.Event.Time.Add(1)
	}},
	{6, "a member never ends", "never ended", func(p patient) {
		g, a := p.plain()
		needNothing(g)
		a.runs[0].End, a.runs[0].How = time.Time{}, ""
	}},
	{6, "a member has no gang", "no event tells", func(p patient) {
		stray := p.Runs[0]
		stray.Gang = "stray"
		p.Runs = append(p.Runs, stray)
	}},
	{6, "an attempt overlaps the one before", "while rank", func(p patient) {
		g, a := p.restarted()
		needNothing(g)
		before := g.attempts[0].runs[0].End.Add(-1)
		a.placed.StoredAt, a.runs[0].Start = before, before
	}},

	{7, "a member exits early", "nothing explains it", func(p patient) {
		g, _ := p.plain()
		g.asked.Roles[0].Duration += time.Hour
	}},
	{7, "a member is lost with the control plane", "nothing explains it", func(p patient) {
		_, a := p.plain()
		a.runs[0].How = history.Lost
		p.Faults = []history.Fault{{Kind: "kill", Began: p.Began, Ended: p.Ended}}
	}},
	{7, "a time limit is ignored", "past the time limit", func(p patient) {
		g, a := p.plain()
		g.asked.TimeLimit, g.asked.Role(a.runs[0].Rank).Duration = 1, time.Hour
		a.running.Event.Gang.Deadline, p.Ended = a.running.Event.Time.Add(1), p.Ended.Add(time.Minute)
		p.outlast(g, a, a.runs[0])
	}},
	{7, "a time limit is never set", "with no deadline", func(p patient) {
		g, a := p.plain()
		g.asked.TimeLimit, g.asked.Role(a.runs[0].Rank).Duration, a.running.Event.Gang.Deadline = 1, 2, time.Time{}
	}},
	{7, "fail-gang is ignored", "went on", func(p patient) {
		g, a := p.plain()
		g.asked.OnMemberFailure = "fail-gang"
		for _, later := range g.story[a.running.Event.Sequence:] {
			later.Event.Sequence++
		}
		p.repeat(a.running, func(e *events.Event) {
			e.ID, e.Sequence, e.Kind, e.Gang.Members = "new", e.Sequence+1, events.Members, []events.Member{{State: events.MemberFailed}}
		})
	}},
	{7, "a failure is never noticed", "others of attempt 1 ran on", func(p patient) {
		g, a := p.plain()
		g.asked.OnMemberFailure, g.asked.TimeLimit, a.runs[0].ExitCode = "fail-gang", 0, 1
		p.outlast(g, a, a.runs[1])
	}},
	{7, "a gang succeeds though a member failed", "did not succeed", func(p patient) {
		g, _ := p.plain()
		g.asked.Roles[0].ExitCode = 1
	}},
	{7, "a restart is withheld", "with 1 restarts left", func(p patient) {
		g, _ := p.restarted()
		g.asked.MaxRestarts++
	}},

	{8, "a victim is not preemptible", "is not preemptible", func(p patient) {
		g, _ := p.victim()
		g.asked.Class = "urgent"
	}},
	{8, "a victim's policy is ignored", "its policy is", func(p patient) {
		g, _ := p.victim()
		g.asked.OnPreemption = map[string]string{"fail": "requeue", "requeue": "fail"}[g.asked.OnPreemption]
	}},
	{8, "a member is stopped for nothing", "neither stopping nor preempted", func(p patient) {
		_, a := p.plain()
		a.runs[0].How = history.Stopped
	}},
	{8, "a gang is given up after an outage", "nothing in the history", func(p patient) { p.failFor(events.ReasonLeaseExpired) }},
	{8, "a gang fails though no member did", "no needed member had failed", func(p patient) { p.failFor(events.ReasonMemberFailed) }},
	{8, "a gang that ended in time is timed out", "no member ran for that long", func(p patient) { p.failFor(events.ReasonTimeLimitExceeded) }},
	{8, "a time limit falls early", "its time was not up", func(p patient) { p.overdue(time.Hour) }},
	{8, "a complete gang fails to assemble", "stored in time", func(p patient) { p.failFor(events.ReasonAssemblyTimeout) }},
	{8, "nobody asked for a cancel", "nobody had cancelled", func(p patient) { p.Cancels = nil }},
	{8, "a member is timed out early", "was timed out after", func(p patient) {
		g, a := p.plain()
		g.asked.TimeLimit, a.runs[0].How = 0, history.TimedOut
	}},
	{8, "a gang is timed out before its limit", "no member ran for that long", func(p patient) {
		a := p.failFor(events.ReasonTimeLimitExceeded)
		p.byID[a.runs[0].Gang].asked.Roles[0].Duration = 2 * time.Hour
	}},
	{8, "a gang is failed for a member that was not lost", "had been lost", func(p patient) { p.failFor(events.ReasonMemberLost) }},
	{8, "a start that was quick is timed out", "had not taken that long", func(p patient) { p.failFor(events.ReasonStartTimeout) }},
	{8, "a gang that asked to continue is stopped", "its policy is to continue", func(p patient) {
		g, _ := p.plain()
		last := &g.story[len(g.story)-2].Event
		g.asked.OnMemberFailure, last.Kind, last.Gang.Reason = "continue", events.Stopping, events.ReasonMemberFailed
		g.final.Event.Kind, g.final.Event.Gang.Reason = events.Failed, events.ReasonMemberFailed
	}},
	{8, "a success is recorded as a failure", "succeeded in time, but it was failed", func(p patient) { p.failFor(events.ReasonMemberLost) }},
	{8, "a success is recorded as a preemption", "succeeded in time, but it was", func(p patient) {
		g, a := p.victim()
		g.asked.TimeLimit = 0
		for _, r := range a.runs {
			r.How, r.ExitCode = history.Exited, 0
		}
	}},
	{8, "a lower class preempts", "does not outrank", func(p patient) { p.rankPreemptor(-1) }},
	{8, "a gang preempts its equal in its own queue", "does not outrank", func(p patient) {
		g, a := p.rankPreemptor(0)
		moveTo(p.preemptor(a), g.queue())
	}},

	{0, "a gang preempts its equal in another queue", "", func(p patient) {
		_, a := p.rankPreemptor(0)
		moveTo(p.preemptor(a), "another")
	}},
	{0, "a lower class takes back the room that it lent", "", func(p patient) {
		_, a := p.rankPreemptor(-1)
		p.preemptor(a).attempts[0].first(events.Queued).Event.Time = a.placed.Event.Time
	}},
	{0, "an event and a verdict come again", "", func(p patient) {
		g, _ := p.plain()
		p.repeat(g.final, func(*events.Event) {})
		p.repeat(p.verdict(rejected), func(*events.Event) {})
	}},
	{0, "a time limit falls, and is taken back", "", func(p patient) { p.overdue(1) }},
	{0, "a cancel is slow after a fault", "", func(p patient) {
		p.cancelLongAgo()
		p.Faults = []history.Fault{{Kind: "kill", Began: p.Began, Ended: p.Began}}
	}},
	{0, "a fault fills the store", "", func(p patient) {
		p.verdict(rejected).Event.Verdict.Reason, p.Faults = events.ReasonStoreFull, []history.Fault{{Kind: history.FillStore}}
	}},
	{0, "an acknowledgement is lost", "", func(p patient) {
		g, _ := p.plain()
		p.files[g.asked.Name][0].Seq = 0
	}},
	{0, "a member is lost with its node", "", func(p patient) {
		r := p.failFor(events.ReasonMemberLost).runs[0]
		r.How, p.Losses = history.Lost, []history.Loss{{Cluster: r.Cluster, Node: r.Node, Began: r.Start, Ended: r.End}}
	}},
}

// patient is a copy of the real history.
type patient struct {
	t *testing.T
	*world
}

func (p patient) find(match func(*gang, *attempt) bool) (*gang, *attempt) {
	for g, a := range p.attempts {
		if match(g, a) {
			return g, a
		}
	}
	require.FailNow(p.t, "the history has no such gang")
	return nil, nil
}

// plain came in one file, ran its several needed members on one simulated cluster, and succeeded, disturbing nobody.
func (p patient) plain() (*gang, *attempt) {
	preemptors := map[string]bool{}
	for _, e := range p.Events {
		if e.Event.Gang != nil {
			preemptors[e.Event.Gang.PreemptedBy] = true
		}
	}
	return p.find(func(g *gang, a *attempt) bool {
		return len(g.attempts) == 1 && g.final.Event.Kind == events.Succeeded && len(p.files[g.asked.Name]) == 1 && len(g.cancels) == 0 && !preemptors[g.id] &&
			a.first(events.Preempting, events.Stopping) == nil && len(a.runs) > 1 && g.asked.Size() == g.asked.Min() && len(a.placed.Event.Gang.Clusters) == 1 && !p.local(a.runs[0])
	})
}

func (p patient) victim() (*gang, *attempt) {
	return p.find(func(g *gang, a *attempt) bool {
		return a.closed.Event.Gang.Reason == events.ReasonPreempted && a.running != nil && len(stoppedRuns(a)) > 1 &&
			g.asked.Size() == g.asked.Min() && len(a.placed.Event.Gang.Clusters) == 1 && !p.local(a.runs[0])
	})
}

// restarted is the second and last attempt of a gang whose member failed in it.
func (p patient) restarted() (*gang, *attempt) {
	return p.find(func(g *gang, a *attempt) bool {
		return a.number == 2 && a.closed == g.final && a.closed.Event.Gang.Reason == events.ReasonMemberFailed &&
			g.attempts[0].closed.Event.Gang.Reason == events.ReasonMemberFailed
	})
}

func (p patient) failFor(reason events.Reason) *attempt {
	g, a := p.plain()
	g.asked.OnMemberFailure, g.asked.TimeLimit = "fail-gang", time.Hour
	g.final.Event.Kind, g.final.Event.Gang.Reason = events.Failed, reason
	return a
}

// overdue has a gang stop for its time limit just before it succeeds.
func (p patient) overdue(limit time.Duration) {
	g, a := p.plain()
	for i := range g.asked.Roles {
		g.asked.Roles[i].Duration = 0
	}
	last := &g.story[len(g.story)-2].Event
	g.asked.TimeLimit, last.Kind, last.Gang.Reason = limit, events.Stopping, events.ReasonTimeLimitExceeded
	last.Time = a.closed.Event.Time.Add(1) // running may be of the same instant
}

func (p patient) preemptor(victim *attempt) *gang {
	return p.byID[victim.first(events.Preempting).Event.Gang.PreemptedBy]
}

// rankPreemptor finds a victim that was placed before its preemptor joined the line, and gives
// that a class so far above the victim's. No other class has a value.
func (p patient) rankPreemptor(above int32) (*gang, *attempt) {
	g, a := p.find(func(_ *gang, a *attempt) bool {
		return a.first(events.Preempting) != nil && !mayHaveBorrowed(a, p.preemptor(a))
	})
	preemptor := p.preemptor(a)
	classes := map[string]history.Class{
		"victim":    {Preemptible: true, Value: new(int32(0))},
		"preemptor": {Preemptible: true, Value: &above},
	}
	for name, class := range p.Setup.Classes {
		classes[name] = history.Class{Preemptible: class.Preemptible}
	}
	p.Setup.Classes, g.asked.Class, preemptor.asked.Class = classes, "victim", "preemptor"
	return g, a
}

func moveTo(g *gang, queue string) {
	for _, e := range g.stored {
		e.Event.Gang.Queue = queue
	}
}

func (p patient) cancelLongAgo() {
	g, _ := p.plain()
	at := p.Began.Add(-slow)
	p.Cancels = append(slices.Clip(p.Cancels), history.Cancel{Gang: g.id, SentAt: at, AckedAt: at})
}

// outlast has a member run past the drain, with faults to excuse any delay.
func (p patient) outlast(g *gang, a *attempt, r *history.Run) {
	needNothing(g)
	r.End, r.How = time.Time{}, ""
	p.Faults = []history.Fault{{Kind: "kill", Began: p.Began, Ended: p.Ended}}
	p.dropEvents(g.story[a.closed.Event.Sequence-1:]...)
	p.Runs = slices.DeleteFunc(p.Runs, func(r history.Run) bool { return r.Gang == g.id && r.Attempt > a.number })
}

func rejected(v *events.Verdict) bool  { return v.Kind() == events.Rejected }
func duplicate(v *events.Verdict) bool { return v.Duplicate }

func (p patient) verdict(match func(*events.Verdict) bool) *history.Event {
	i := slices.IndexFunc(p.Events, func(e history.Event) bool { return e.Event.Verdict != nil && match(e.Event.Verdict) })
	require.GreaterOrEqual(p.t, i, 0, "the history has no such verdict")
	return &p.Events[i]
}

// repeat stores a changed copy of an event just after it.
func (p patient) repeat(e *history.Event, change func(*events.Event)) {
	again := clone(&history.History{Events: []history.Event{*e}}).Events[0]
	change(&again.Event)
	p.Events = slices.Insert(p.Events, 1+slices.IndexFunc(p.Events, func(other history.Event) bool { return other.Seq == e.Seq }), again)
}

func (p patient) dropEvents(drop ...*history.Event) { p.Events = without(p.Events, drop) }
func (p patient) dropRuns(drop ...*history.Run)     { p.Runs = without(p.Runs, drop) }

func without[T any](all []T, drop []*T) (rest []T) {
	for i := range all {
		if !slices.Contains(drop, &all[i]) {
			rest = append(rest, all[i])
		}
	}
	return rest
}

func stoppedRuns(a *attempt) []*history.Run {
	return slices.DeleteFunc(slices.Clone(a.runs), func(r *history.Run) bool { return r.How != history.Stopped })
}

// needNothing keeps a longer or second run from also being a double booking.
func needNothing(g *gang) {
	for i := range g.asked.Roles {
		g.asked.Roles[i].Needs = nil
	}
}
