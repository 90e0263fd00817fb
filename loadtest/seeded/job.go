package seeded

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/loadtest/judge"
)

// job is a gang that has not ended, and what its members will do.
type job struct {
	*request
	id, name string
	arrival  uint64
	record   *gang.Record
	// ends is by rank. It is zero for a member that is not going to end by itself.
	ends []time.Time
	// stopsAt is when the members that have been preempted will be gone.
	stopsAt time.Time

	// unbound are a sweep's Pods that have no node, and done counts those that need not run again.
	unbound []gang.RosterPod
	done    int
}

func (d *driver) submit(r *request) {
	d.sequence++
	j := &job{
		request: r, id: ids.Gang(ids.Submission(d.now, d.sequence), 0), name: fmt.Sprint("g", len(d.result.Gangs)+1),
		arrival: d.sequence, record: &gang.Record{},
	}
	d.live = append(d.live, j)
	d.result.Gangs[j.id], d.result.requests[j.id] = r.Gang, r
	if r.isSweep() {
		d.sendRoster(j)
		return
	}
	d.mustApply(j, gang.AddPiece{ID: j.id, Arrival: j.arrival, Spec: r.spec(j.name), Roles: []model.Role{r.role()}})
}

// startMembers runs those that have just been given nodes.
func (d *driver) startMembers(j *job) {
	report := gang.Report{Attempt: j.record.Attempt}
	runs := d.runTime(j)
	for rank, m := range j.record.Members {
		if rank == len(j.ends) {
			j.ends = append(j.ends, time.Time{})
		}
		if m.State != events.MemberPending {
			continue
		}
		report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: m.Pod.UID, Status: gang.Status{State: events.MemberRunning, Started: true}})
		j.unbound = slices.DeleteFunc(j.unbound, func(pod gang.RosterPod) bool { return pod.UID == m.Pod.UID })
		if j.isSweep() {
			runs = d.runTime(j)
		}
		if runs > 0 {
			j.ends[rank] = d.now.Add(runs)
		}
	}
	d.mustApply(j, report)
}

// runTime is 0 for a member that runs for ever.
func (d *driver) runTime(j *job) time.Duration {
	switch {
	case d.kind == Turnover:
		return d.duration(j.TimeLimit/2, j.TimeLimit)
	case j.isSweep() && j.runs != j.TimeLimit:
		return d.duration(j.runs/2, j.runs)
	}
	return j.runs
}

func (d *driver) preempt(j *job, in gang.Preempt) {
	applied := d.apply(j, in)
	if !applied {
		return // it is going anyway
	}
	if j.stopsAt.IsZero() {
		j.stopsAt = d.now.Add(d.grace)
	}
}

// endMembers reports the members that have ended by now. One that was told to stop counts as stopped, even if its time was up.
func (d *driver) endMembers(j *job) {
	isDue := func(t time.Time) bool { return !t.IsZero() && !t.After(d.now) }
	report := gang.Report{Attempt: j.record.Attempt}
	for rank, m := range j.record.Members {
		toldToStop := m.Preempted || j.record.State == events.StateStopping
		status := gang.Status{State: events.MemberSucceeded, EndedAt: j.ends[rank]}
		if toldToStop {
			status = gang.Status{State: events.MemberStopped, EndedAt: d.now}
		}
		if m.State.Ended() || !isDue(j.ends[rank]) && (!toldToStop || !isDue(j.stopsAt)) {
			continue
		}
		report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: m.Pod.UID, Status: status})
		j.ends[rank] = time.Time{}
		if !toldToStop {
			j.done++
		}
	}
	if isDue(j.stopsAt) {
		j.stopsAt = time.Time{}
	}
	if len(report.Changes) == 0 {
		return
	}
	d.mustApply(j, report)
	if j.isSweep() {
		d.sendRoster(j)
	}
}

// sendRoster does what a Job's controller does: it keeps Size Pods in being until enough have succeeded.
func (d *driver) sendRoster(j *job) {
	running := len(slices.DeleteFunc(slices.Clone(j.record.Members), func(m gang.Member) bool { return m.State.Ended() }))
	wanted := min(j.Size, j.completions-j.done)
	asked := d.result.Gangs[j.id]
	for running+len(j.unbound) < wanted {
		name := fmt.Sprint(j.name, "-", len(asked.Pods))
		asked.Pods = append(asked.Pods, judge.Pod{Name: name, Appeared: d.now})
		j.unbound = append(j.unbound, gang.RosterPod{Pod: gang.Pod{Name: name, UID: name}})
	}
	d.result.Gangs[j.id] = asked

	d.sequence++
	roster := gang.Roster{
		ID: j.id, Arrival: j.arrival, Seq: d.sequence, Spec: j.spec(j.name), Roles: []model.Role{j.role()}, Pods: slices.Clone(j.unbound),
		Demand: gang.Demand{Min: min(j.min, wanted), Phase: gang.PhaseOpen},
	}
	if wanted == 0 {
		roster.Phase = gang.PhaseSucceeded
	}
	d.apply(j, roster)
}
