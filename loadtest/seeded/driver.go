package seeded

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/loadtest/judge"
)

const (
	// tick is the time that each batch of inputs and each round takes. It is so short that it hardly ever changes which of two ends comes first.
	tick  = time.Microsecond
	slack = 10 * time.Millisecond
	// mostRounds ends a run whose engine would go on for ever.
	mostRounds = 20_000
	// backlogDepth is how many gangs of each backlog wait.
	backlogDepth = 3
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// driver stands for every service but place, and for the cluster.
type driver struct {
	*plan
	engine *placement.Engine
	now    time.Time
	wakeAt time.Time
	rounds int
	// sequence stands for that of the stream of submissions and rosters.
	sequence uint64
	live     []*job
	result   *Result
	// err is the first thing that went wrong.
	err error
}

// Result is a run that has been played.
type Result struct {
	judge.Run
	// requests has each gang's request by id, for the history.
	requests map[string]*request
}

// Play makes a seed's run. If the engine does what the state machine refuses, or never comes to rest,
// it returns an error and the run so far.
func Play(seed uint64) (*Result, error) {
	p := newPlan(seed)
	d := &driver{plan: p, engine: placement.New(p.settings()), now: epoch.Add(-tick), result: &Result{
		Run:      judge.Run{Nodes: p.nodes, Queues: p.queues, Gangs: map[string]judge.Gang{}, Slack: slack},
		requests: map[string]*request{},
	}}
	d.engine.SetNodes(clusterName, p.modelNodes())
	if p.measureTo > 0 {
		d.result.Saturated = judge.Period{From: epoch.Add(p.measureFrom), To: epoch.Add(p.measureTo)}
	}
	for next := d.next(); !next.IsZero() && d.err == nil; next = d.next() {
		d.now = later(d.now.Add(tick), next)
		d.step()
		d.settle()
		d.ask()
	}
	return d.result, d.err
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// next is when something next happens, or zero if the run is over.
func (d *driver) next() time.Time {
	times := []time.Time{d.wakeAt}
	if len(d.arrivals) > 0 {
		times = append(times, epoch.Add(d.arrivals[0].at))
	}
	if r := d.shortBacklog(); r != nil {
		times = append(times, epoch.Add(r.at))
	}
	for _, j := range d.live {
		times = append(times, j.stopsAt)
		times = append(times, j.ends...)
	}
	times = slices.DeleteFunc(times, func(t time.Time) bool { return t.IsZero() || d.measureTo > 0 && t.After(d.result.Saturated.To) })
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// shortBacklog returns the backlog that is due to be added to first, or nil.
func (d *driver) shortBacklog() (first *request) {
	for i := range d.backlogs {
		r, waiting := &d.backlogs[i], 0
		for _, j := range d.live {
			if j.request == r && j.record.InLine() {
				waiting++
			}
		}
		if waiting < backlogDepth && (first == nil || r.at < first.at) {
			first = r
		}
	}
	return first
}

// step ends all the members that are due to end, or else submits one gang. So no two arrivals have the same time.
func (d *driver) step() {
	before := len(d.result.Events)
	for _, j := range slices.Clone(d.live) {
		d.endMembers(j)
	}
	short := d.shortBacklog()
	switch {
	case len(d.result.Events) > before:
	case len(d.arrivals) > 0 && !epoch.Add(d.arrivals[0].at).After(d.now):
		d.submit(&d.arrivals[0])
		d.arrivals = d.arrivals[1:]
	case short != nil && !epoch.Add(short.at).After(d.now):
		d.submit(short)
	}
}

// settle runs rounds until one decides nothing.
func (d *driver) settle() {
	for d.err == nil {
		d.now = d.now.Add(tick)
		decisions := d.engine.Decide(d.now)
		d.wakeAt = decisions.WakeAt
		d.rounds++
		if d.rounds > mostRounds {
			d.err = errors.New("the engine never comes to rest")
		}
		if decisions.Empty() {
			return
		}
		d.carryOut(decisions)
	}
}

func (d *driver) carryOut(decisions placement.Decisions) {
	for _, placed := range decisions.Placed {
		j := d.find(placed.Gang)
		d.mustApply(j, placed.Place)
		d.mustApply(j, gang.Prepared{Attempt: placed.Attempt, Cluster: clusterName})
		d.mustApply(j, gang.Bound{Attempt: placed.Attempt, Cluster: clusterName})
		d.startMembers(j)
	}
	for _, joined := range decisions.Joined {
		j := d.find(joined.Gang)
		d.mustApply(j, joined.PlaceJoiners)
		d.startMembers(j)
	}
	for _, nomination := range decisions.Preemptions {
		for _, victim := range nomination.Victims {
			d.preempt(d.find(victim.Gang), victim.Input)
		}
	}
	for _, ref := range decisions.Waiting {
		if wait, waits := d.engine.Explain(ref.ID, d.now); waits {
			d.apply(d.find(ref), wait)
		}
	}
}

// ask samples `muster why`. It asks about every gang as a run closes.
func (d *driver) ask() {
	closesNow := d.kind == Closed && len(d.arrivals) == 0 && d.result.ClosedAt.IsZero()
	if closesNow {
		d.result.ClosedAt = d.now
	}
	waiting := slices.DeleteFunc(slices.Clone(d.live), func(j *job) bool { return !j.record.InLine() && len(j.record.Joiners()) == 0 })
	switch {
	case closesNow:
	case len(waiting) > 0 && d.oneIn(4):
		waiting = []*job{oneOf(d.dice, waiting...)}
	default:
		return
	}
	for _, j := range waiting {
		if wait, waits := d.engine.Explain(j.id, d.now); waits {
			d.result.Answers = append(d.result.Answers, judge.Answer{Gang: j.id, Time: d.now, Reason: wait.Reason, Message: wait.Message, Outlook: wait.Outlook})
		}
	}
}

func (d *driver) find(ref gang.Ref) *job {
	return d.live[slices.IndexFunc(d.live, func(j *job) bool { return j.id == ref.ID })]
}

// apply gives an input to the state machine, publishes the events, and tells the engine.
func (d *driver) apply(j *job, in gang.Input) (applied bool) {
	record, applied := gang.Apply(*j.record, in, d.now)
	if !applied {
		return false
	}
	j.record = &record
	for _, e := range record.Outbox {
		d.result.Events = append(d.result.Events, events.Event{
			ID: ids.Event(j.id, e.Sequence), Kind: e.Kind, Time: e.Time, Subject: j.id, Sequence: e.Sequence, Gang: &e.Data,
		})
	}
	if record.State.Final() {
		d.engine.RemoveGang(j.id)
		d.live = slices.DeleteFunc(d.live, func(other *job) bool { return other == j })
	} else {
		d.engine.SetGang(j.record)
	}
	return true
}

func (d *driver) mustApply(j *job, in gang.Input) {
	applied := d.apply(j, in)
	if !applied && d.err == nil {
		d.err = fmt.Errorf("at %s, %s is %s and refuses %#v", d.now.Sub(epoch), j.record.Name, j.record.State, in)
	}
}
