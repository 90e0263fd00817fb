package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

// slurmctld saves its jobs every few seconds, and after a crash it goes on from the last save. Jobs that
// were submitted since are gone, and their ids are given out again. Those that were granted or ended since
// are as they were before. This file notices each of those.

// watchEndedFor is how long after its end a job is watched, in case Slurm forgets that end.
const watchEndedFor = 30 * time.Second

// setDetails takes a job's details. A running job gains a node only if Slurm has forgotten its grant, and has made another.
func (j *job) setDetails(details api.Job, now time.Time) {
	if before := j.Nodes(); j.running() && len(before) > 0 {
		j.grantedAgain = slices.ContainsFunc(details.Nodes(), func(name string) bool { return !slices.Contains(before, name) })
	}
	j.Job = details
	j.readAt = now
}

// grantForgotten reports whether Slurm has no memory of the grant in which a gang was placed.
func (j *job) grantForgotten() bool { return j.gone || j.grantedAgain || j.pending() }

// isAnothers reports whether the id in a gang's record now belongs to a job that was submitted for something else.
func (p *Planner) isAnothers(j *job, g *liveGang) bool {
	if j.gone || strings.Contains(j.Name, g.ID) {
		return false
	}
	// The job may be inherited, and so be named after an earlier gang of the same workload.
	asksForOther := g.InLine() && !strings.HasSuffix(j.Name, requestDigest(&g.Record))
	if g.Workload == nil || asksForOther {
		return true
	}
	for _, other := range p.gangs {
		if strings.Contains(j.Name, other.ID) {
			return workloadKey(&other.Record) != workloadKey(&g.Record)
		}
	}
	return false
}

// dropJob forgets a job that is over, but watches for its return.
func (p *Planner) dropJob(j *job, now time.Time) {
	delete(p.jobs, j.ID)
	if !j.gone {
		p.ended[j.ID] = now
	}
}

// addReturnedJobs takes in again each job that had ended, and that Slurm now says has not. No gang needs it, so it will be released.
func (p *Planner) addReturnedJobs(states map[int64]api.State, now time.Time) {
	for id, endedAt := range p.ended {
		returned := states[id].Has("PENDING", "RUNNING")
		if returned && p.jobs[id] == nil {
			p.jobs[id] = &job{Job: api.Job{ID: id}}
		}
		if returned || now.Sub(endedAt) > watchEndedFor {
			delete(p.ended, id)
		}
	}
}
