package plan

import (
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// retryAfter is the pause before a job that Slurm declined, or did not answer about, is submitted again.
const retryAfter = 10 * time.Second

// retry delays a gang's next submission until a time, or until the gang's unusable nodes change.
type retry struct {
	at             time.Time
	unusableDigest string
	// wait is why the gang waits meanwhile.
	wait gang.Wait
}

// submission is one try to get a gang a job. It may take several calls, because it may need probes.
// A probe is a held job that only shows whether Slurm would take it, and is then cancelled.
type submission struct {
	gang   *liveGang
	usable *usableNodes
	// request is the gang's job. Once probesNodes is set, it is a held copy that excludes no unusable node.
	request api.Request
	// probesNodes says that Slurm has refused the gang's job in a way that the excluded nodes may account for.
	probesNodes bool
	// rightsProbes are those that have yet to be submitted.
	rightsProbes []api.Request
}

// allocate finds a job for a gang in line: one that was submitted for it before a crash, its predecessor's, or a new one.
func (p *pass) allocate(g *liveGang) []Action {
	if g.Placeholder == nil {
		return p.refuse(g, "it was accepted before pool "+p.settings.Pool+" was a Slurm pool; submit it again")
	}
	if !p.KnowsAllJobs() {
		return p.explainWait(g, gang.Wait{}) // it may have a job already
	}
	if j := p.available[p.jobName(&g.Record)]; j != nil {
		return p.assign(g, j)
	}
	if predecessor := p.predecessor(g); predecessor != nil {
		return p.explainWait(g, gang.Wait{
			Reason:  events.ReasonAwaitingVictims,
			Message: "the Pods of the group that it replaces are still stopping, in Slurm job " + predecessor.SlurmJobID(),
		})
	}
	inherited := p.takeKeptJob(g)
	if inherited != nil {
		return p.assign(g, inherited)
	}
	return p.submit(g)
}

func (p *Planner) assign(g *liveGang, j *job) []Action {
	return p.giveInput(g, gang.Allocate{Attempt: g.Attempt, Generation: g.Generation, Job: j.ID})
}

// refuse fails a gang that can never have a job.
func (p *Planner) refuse(g *liveGang, message string) []Action {
	return p.giveInput(g, gang.Revoke{Attempt: g.Attempt, Reason: events.ReasonAllocationRefused, Message: message})
}

// submit begins a submission, unless the gang has too few usable nodes or must wait to retry.
func (p *pass) submit(g *liveGang) []Action {
	usable := p.nodes.usableBy(g.Roles)
	if shortage := usable.shortage(g.Present()); shortage.Reason != "" {
		return p.explainWait(g, shortage)
	}
	if p.now.Before(g.retry.at) && g.retry.unusableDigest == usable.unusableDigest {
		return p.explainWait(g, g.retry.wait)
	}
	reserved := p.reserveWrite()
	if !reserved {
		return p.explainWait(g, gang.Wait{})
	}
	return p.submitWithRights(&submission{gang: g, usable: usable, request: p.placeholder(&g.Record, usable.unusable)})
}

func (p *Planner) afterSubmit(a Submit, outcome Outcome, now time.Time) []Action {
	if !outcome.answered() {
		// Slurm may have taken the job all the same, so the next poll lists all jobs. The pause
		// lets other gangs go first, in case this job is what makes Slurm hang.
		p.listedAt = time.Time{}
		wait := gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: p.outageForTenants() + "; Muster will submit its job again"}
		return p.retryLater(a.submission, now.Add(retryAfter), wait)
	}
	if outcome.Err != nil {
		return p.afterJobRefused(a, outcome.Err, now)
	}
	return p.afterJobTaken(a, outcome.JobID, now)
}

func (p *Planner) afterJobTaken(a Submit, id int64, now time.Time) []Action {
	j := &job{Job: api.Job{ID: id, Name: a.Request.Name, State: api.State{"PENDING"}}, followed: true}
	p.jobs[id] = j
	p.wantsPass = true // no gang needs a probe, so the next pass cancels it

	s := a.submission
	if a.probesRights {
		return s.nextProbeOrJob()
	}
	if s.probesNodes {
		// Slurm refused the job only for the nodes that Muster excluded, and those may become usable.
		return p.retryLater(s, now.Add(listEvery), gang.Wait{
			Reason:  events.ReasonNoMatchingNodes,
			Message: "Slurm could fit it only with nodes that it cannot run on: " + s.usable.describe(),
		})
	}
	j.unusableDigest = s.usable.unusableDigest
	s.gang.retry.wait = gang.Wait{}
	return p.assign(s.gang, j)
}

func (p *Planner) afterJobRefused(a Submit, refusal error, now time.Time) []Action {
	s := a.submission
	submittedAsUser := a.As != "" && !a.probesRights
	if submittedAsUser && api.AboutOwner(refusal) {
		return p.probeRights(s)
	}
	if api.AboutNodes(refusal) && len(s.usable.unusable) > 0 && !s.probesNodes {
		s.probesNodes = true
		s.request = p.asProbe(p.placeholder(&s.gang.Record, nil))
		return p.submitWithRights(s)
	}

	if api.Unexplained(refusal) {
		p.listedAt = time.Time{} // if there is a job after all, the next poll finds it
	}
	if api.Refused(refusal) {
		return p.refuse(s.gang, "Slurm refused its job: "+refusal.Error())
	}
	return p.retryLater(s, now.Add(retryAfter), gang.Wait{
		Reason:  events.SlurmReason("Declined"),
		Message: "Slurm will not take its job just now: " + refusal.Error(),
	})
}

func (p *Planner) retryLater(s *submission, at time.Time, wait gang.Wait) []Action {
	s.gang.retry = retry{at: at, unusableDigest: s.usable.unusableDigest, wait: wait}
	return p.explainWait(s.gang, wait)
}
