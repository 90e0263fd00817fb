package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

// These keep the number of calls in a poll from growing with the number of gangs.
const (
	// maxSingleReads is the most changed jobs that are read one by one. For more, all jobs are listed.
	maxSingleReads = 16
	// refreshesPerPoll is how many unchanged pending jobs a poll reads, and also how many other jobs.
	refreshesPerPoll = 2
	// excludesPerPoll is how many jobs may have their excluded nodes replaced between two polls.
	excludesPerPoll = 8
	// pollsPerNodeRead is how often Slurm's nodes are read.
	pollsPerNodeRead = 5
	// listEvery is how often all jobs are listed, which finds those of an owner that was deposed in the middle of a call.
	listEvery = 5 * time.Minute
)

// Poll returns the reads that bring up to date the jobs whose state has changed. After an outage, it tries Slurm again.
func (p *Planner) Poll(now time.Time) []Action {
	actions := p.logOutage()
	wasUnavailable := p.unavailable()
	p.outage = nil
	p.excludesLeft = excludesPerPoll
	p.addRecordedJobs()

	if !p.nodes.slurmRead {
		actions = append(actions, ReadNodes{})
	}
	if now.Sub(p.listedAt) > listEvery {
		actions = append(actions, ListJobs{})
	}
	if len(p.jobs) > 0 || len(p.ended) > 0 || wasUnavailable {
		actions = append(actions, ReadStates{})
	}
	return actions
}

// addRecordedJobs adds the jobs that are known only from gangs' records.
func (p *Planner) addRecordedJobs() {
	for _, g := range p.gangs {
		if id := g.Allocation.Job; id != 0 && p.jobs[id] == nil {
			p.jobs[id] = &job{Job: api.Job{ID: id}}
		}
	}
}

// Refresh returns the reads of a poll that no start waits for: a few unchanged jobs in turn, and now and then the nodes.
// A job's state shows neither a new reason for pending nor the start of a preemption's grace time. Only its details do.
func (p *Planner) Refresh(now time.Time) []Action {
	p.wantsPass = true
	actions := p.refreshJobs(now)
	if p.polls%pollsPerNodeRead == 0 {
		actions = append(actions, ReadNodes{})
		p.notesDue = true
	}
	p.polls++
	return actions
}

func (p *Planner) refreshJobs(now time.Time) []Action {
	stale := slices.DeleteFunc(p.jobsByLastRead(), func(j *job) bool {
		return j.over() || now.Sub(j.readAt) < p.settings.PollInterval/2
	})
	// After a burst of submissions, one list tells every gang why it waits.
	manyUnread := len(stale) > maxSingleReads && stale[maxSingleReads].readAt.IsZero()
	if manyUnread {
		return []Action{ListJobs{}}
	}

	// Pending jobs are counted apart from the others, so that a long queue does not hide a preemption.
	var actions []Action
	var pending, others int
	for _, j := range stale {
		count := &others
		if j.pending() {
			count = &pending
		}
		if *count < refreshesPerPoll {
			*count++
			actions = append(actions, ReadJob{Job: j.ID})
		}
	}
	return actions
}

// jobsByLastRead puts first the job that has gone longest without being read.
func (p *Planner) jobsByLastRead() []*job {
	return slices.SortedFunc(maps.Values(p.jobs), func(a, b *job) int {
		return cmp.Or(a.readAt.Compare(b.readAt), cmp.Compare(a.ID, b.ID))
	})
}

func (p *Planner) afterReadNodes(outcome Outcome) {
	if outcome.Err != nil {
		p.setOutage(outcome.Err)
		return
	}
	p.nodes.setSlurmNodes(outcome.Nodes)
}

func (p *Planner) afterReadStates(outcome Outcome, now time.Time) []Action {
	if outcome.Err != nil {
		p.setOutage(outcome.Err)
		return nil
	}
	p.addReturnedJobs(outcome.States, now)
	changed := slices.DeleteFunc(p.jobsByLastRead(), func(j *job) bool {
		sameState := j.known() && slices.Equal(outcome.States[j.ID], j.State)
		return j.over() || sameState
	})
	if len(changed) > maxSingleReads {
		return []Action{ListJobs{changed: changed}}
	}
	return readSingly(changed)
}

func (p *Planner) afterListJobs(a ListJobs, outcome Outcome, now time.Time) []Action {
	if outcome.Err != nil {
		p.setOutage(outcome.Err)
		return nil
	}
	p.listedAt = now
	listed := sets.New[int64]()
	for _, details := range outcome.Jobs {
		if !p.isOurs(details) {
			continue
		}
		if p.jobs[details.ID] == nil {
			p.jobs[details.ID] = new(job)
		}
		p.jobs[details.ID].setDetails(details, now)
		listed.Insert(details.ID)
	}
	// A job is not gone merely because a list lacks it. Slurm must say so about that job.
	return readSingly(slices.DeleteFunc(a.changed, func(j *job) bool { return listed.Has(j.ID) }))
}

func readSingly(jobs []*job) []Action {
	var actions []Action
	for _, j := range jobs[:min(len(jobs), maxSingleReads)] {
		actions = append(actions, ReadJob{Job: j.ID})
	}
	return actions
}

func (p *Planner) afterReadJob(a ReadJob, outcome Outcome, now time.Time) []Action {
	if !outcome.answered() {
		return nil
	}
	j := p.jobs[a.Job]
	switch {
	case api.Gone(outcome.Err):
		j.gone = true
	case outcome.Err != nil:
		p.setOutage(outcome.Err)
		return nil
	case !p.isOurs(outcome.Job): // a Slurm that has lost its state gives the same ids out again
		j.gone = true
	default:
		j.setDetails(outcome.Job, now)
	}
	j.readAt = now
	if a.toRelease == j { // they differ if Slurm has just given the id to a new job of Muster's
		return p.endJob(j, now)
	}
	return nil
}

func (p *Planner) isOurs(details api.Job) bool { return strings.HasPrefix(details.Name, p.prefix) }

// KnowsAllJobs reports whether the planner has listed Slurm's jobs, and has not since lost the reply to a submission.
func (p *Planner) KnowsAllJobs() bool { return !p.listedAt.IsZero() }
