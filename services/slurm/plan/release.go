package plan

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
)

const (
	// signalEvery is how often a running job is sent the release signal, which a job that has only just been granted may miss.
	signalEvery = time.Second
	// cancelAfter is how long a job may ignore the signal. Then it is cancelled, and holds its nodes for KillWait.
	// It is also the pause before any further try to end the job.
	cancelAfter = 5 * time.Second
)

// releaseUnneeded ends each job that no gang needs, and forgets the jobs that are over and that no gang names.
func (p *pass) releaseUnneeded() []Action {
	needed := p.neededJobs()
	recorded := sets.New[int64]()
	for _, g := range p.gangs {
		recorded.Insert(g.Allocation.Job)
	}

	var actions []Action
	for _, j := range p.jobsByID() {
		if j.over() && !recorded.Has(j.ID) {
			p.dropJob(j, p.now)
		}
		if !needed.Has(j.ID) && j.releaseDue(p.now) {
			actions = append(actions, p.releaseIfEmpty(j, p.now)...)
		}
	}
	return actions
}

// neededJobs returns the ids of the jobs that live gangs use, or are about to use.
func (p *pass) neededJobs() sets.Set[int64] {
	needed := p.inherited.Clone()
	for _, g := range p.gangs {
		// A pending job holds no node for members that are stopping.
		j := p.jobs[g.Allocation.Job]
		ofNoUse := g.State == events.StateStopping && j != nil && j.pending()
		if needsJob(&g.Record) && !ofNoUse {
			needed.Insert(g.Allocation.Job)
		}
		needed.Insert(p.unrecordedJobs(g)...)
	}
	return needed
}

// unrecordedJobs returns the ids of the jobs that a gang needs although its record does not name them.
func (p *pass) unrecordedJobs(g *liveGang) []int64 {
	var ids []int64
	switch {
	case g.State == events.StateWaiting && g.Adoption.Assembled:
		// A gang keeps its place in Slurm's queue while one of its Pods is replaced.
		prefix := p.attemptPrefix(g.Ref(), g.Attempt)
		for name, j := range p.available {
			if j.pending() && strings.HasPrefix(name, prefix) {
				ids = append(ids, j.ID)
			}
		}
	case g.InLine() && g.Allocation.Job == 0 && g.Placeholder != nil:
		// A job may have been submitted for the gang just before a crash.
		if j := p.available[p.jobName(&g.Record)]; j != nil {
			ids = append(ids, j.ID)
		}
	}
	return ids
}

// releaseDue reports whether it is time to try to end a job that no gang needs.
func (j *job) releaseDue(now time.Time) bool {
	isKept := j.mayBeRunning() && j.kept != nil && now.Before(j.kept.until)
	if j.over() || isKept {
		return false
	}
	pause := signalEvery
	if j.ignoredSignal(now) || !j.running() {
		pause = cancelAfter
	}
	return now.Sub(j.releaseTriedAt) >= pause
}

func (j *job) ignoredSignal(now time.Time) bool {
	return j.released() && now.Sub(j.releasedAt) > cancelAfter
}

// release reads the job before it ends it, since the token could end anybody's job that had been given the same id.
func (p *Planner) release(j *job) []Action {
	reserved := p.reserveWrite()
	if !reserved {
		return nil
	}
	return []Action{ReadJob{Job: j.ID, toRelease: j}}
}

// endJob ends a job whose details have just been read.
func (p *Planner) endJob(j *job, now time.Time) []Action {
	switch {
	case j.over():
		j.markReleased(now)
		return nil
	case j.State.Has("PENDING") || j.ignoredSignal(now):
		return []Action{Cancel{Job: j.ID}}
	default:
		return []Action{Signal{Job: j.ID, Signal: releaseSignal}}
	}
}

// afterRelease treats a refusal as it does success: if the job is still there later, it is told again.
func (p *Planner) afterRelease(id int64, outcome Outcome, now time.Time) {
	if outcome.answered() {
		p.jobs[id].markReleased(now)
	}
}

func (j *job) markReleased(now time.Time) {
	j.releaseTriedAt = now
	if !j.released() {
		j.releasedAt = now
	}
}
