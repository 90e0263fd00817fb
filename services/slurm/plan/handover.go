package plan

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// handover says whom a running job is kept for, after its gang's members have gone. It is not stored, since
// the next owner could not tell whether the job had just been released. The next Pods then ask for a job of their own.
type handover struct {
	// workload is the [workloadKey] of the gang that may inherit the job.
	workload string
	// requestDigest is what that gang must ask for.
	requestDigest string
	until         time.Time
}

// recreationReasons are the ends of a gang after which its job may pass to a successor. The empty reason is success.
var recreationReasons = []events.Reason{"", events.ReasonWithdrawn, events.ReasonMemberFailed, events.ReasonNotReplaced}

// workloadKey is the same for a workload and one that is made again under its name. It is empty for a submitted gang.
func workloadKey(r *gang.Record) string {
	w := r.Workload
	if w == nil {
		return ""
	}
	return w.Cluster + "/" + w.Kind + "/" + w.Namespace + "/" + w.Name
}

func (j *job) keptFor(r *gang.Record) bool { return j.kept != nil && j.kept.workload == workloadKey(r) }

// keepForSuccessor keeps the job of a gang that has ended, if its workload is being made again,
// as a LeaderWorkerSet's group is. Otherwise it stops keeping any job for that workload.
func (p *Planner) keepForSuccessor(final *gang.Record, now time.Time) {
	if final.Adoption.WillBeRecreated && slices.Contains(recreationReasons, final.Reason) {
		if len(final.Bound) > 0 {
			p.keep(final, now)
		}
		return
	}
	for _, j := range p.jobs {
		if j.keptFor(final) {
			j.kept = nil
		}
	}
}

// keepForNextPods keeps the job of a gang whose members have just ended, if its workload may make more Pods, as a Job may.
//
// The planner is sure to see the record that its own placement made, but may miss any that follow. So before may be from before the start.
func (p *Planner) keepForNextPods(before, after *gang.Record, now time.Time) {
	if !occupiesJob(before) || after.Adoption.Phase != gang.PhaseOpen {
		return
	}
	allEnded := after.Attempt == before.Attempt && after.FullyBound() && !needsJob(after)
	// If the next Pods are there already, the gang has gone straight to its next attempt, without counting a failure.
	noNewFailure := after.Restarts+after.LostRaces == before.Restarts+before.LostRaces
	nextPodsCame := after.Attempt > before.Attempt && noNewFailure
	if allEnded || nextPodsCame {
		p.keep(before, now)
	}
}

func (p *Planner) keep(r *gang.Record, now time.Time) {
	j := p.jobs[r.Allocation.Job]
	if j == nil || j.released() || !j.mayBeRunning() {
		return
	}
	j.kept = &handover{workload: workloadKey(r), requestDigest: requestDigest(r), until: now.Add(p.settings.KeepAllocation)}
}

// occupiesJob reports whether a gang has been placed in its job, and has a member that is not yet gone.
func occupiesJob(r *gang.Record) bool { return r.HoldsRoom() && needsJob(r) }

// endHandover keeps a job no longer once a gang has been placed in it.
func (p *Planner) endHandover(r *gang.Record) {
	if j := p.jobs[r.Allocation.Job]; j != nil && occupiesJob(r) {
		j.kept = nil
	}
}

// predecessor returns a gang of the same recreated workload whose members are not yet gone, or nil.
func (p *Planner) predecessor(g *liveGang) *liveGang {
	if !g.Adoption.WillBeRecreated {
		return nil
	}
	for _, other := range p.gangs {
		if other != g && other.HoldsRoom() && other.Adoption.WillBeRecreated && workloadKey(&other.Record) == workloadKey(&g.Record) {
			return other
		}
	}
	return nil
}

// takeKeptJob returns the job that is kept for the gang's workload, if it suits the gang, or else nil.
// A job that does not suit is kept no longer. One that does stays kept, since the gang may change before it is placed.
func (p *pass) takeKeptJob(g *liveGang) *job {
	for _, j := range p.jobs {
		if !j.keptFor(&g.Record) || p.neededJobs().Has(j.ID) {
			continue
		}
		sameRequest := j.kept.requestDigest == requestDigest(&g.Record)
		if sameRequest && j.running() && !j.released() {
			p.inherited.Insert(j.ID)
			return j
		}
		j.kept = nil
	}
	return nil
}
