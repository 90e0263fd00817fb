package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// maxEstimate is the furthest expected start that means anything. Slurm assumes that a job with no time limit runs for a year.
const maxEstimate = 300 * 24 * time.Hour

// awaitGrant keeps a pending job off the nodes that its gang could not use, and passes on Slurm's reason.
func (p *pass) awaitGrant(g *liveGang, j *job) []Action {
	usable := p.nodes.usableBy(g.Roles)
	if shortage := usable.shortage(g.Present()); shortage.Reason != "" {
		return p.explainWait(g, shortage) // the job keeps its place in Slurm's queue, in case the nodes return
	}
	actions := p.updateExcludedNodes(g, j, usable)
	return append(actions, p.explainWait(g, pendingWait(j, p.now))...)
}

func (p *pass) updateExcludedNodes(g *liveGang, j *job, usable *usableNodes) []Action {
	if j.unusableDigest == usable.unusableDigest || p.excludesLeft == 0 {
		return nil
	}
	reserved := p.reserveWrite()
	if !reserved {
		return nil
	}
	p.excludesLeft--
	return []Action{Exclude{Job: j.ID, Nodes: excludedNodes(&g.Record, usable.unusable), unusableDigest: usable.unusableDigest}}
}

// afterExclude does not retry an update that Slurm refused, since the granted nodes are checked anyway.
func (p *Planner) afterExclude(a Exclude, outcome Outcome) {
	if outcome.answered() {
		p.jobs[a.Job].unusableDigest = a.unusableDigest
	}
}

// pendingWait puts Slurm's reason and expected start into words. It has no reason until the job has been read.
func pendingWait(j *job, now time.Time) gang.Wait {
	if j.readAt.IsZero() {
		return gang.Wait{}
	}
	var wait gang.Wait
	if j.Reason == "" || j.Reason == "None" {
		wait.Reason = events.SlurmReason("Pending")
		wait.Message = fmt.Sprintf("Slurm job %d is pending, and has not yet been considered", j.ID)
	} else {
		wait.Reason = events.SlurmReason(j.Reason)
		wait.Message = fmt.Sprintf("Slurm job %d is pending (%s)", j.ID, cmp.Or(j.Description, j.Reason))
	}

	switch start := j.Start.Time(); {
	case start.IsZero():
		wait.Message += "; Slurm gives no expected start"
	case start.Sub(now) > maxEstimate:
		wait.Message += "; no start can be expected, because it waits for a job with no time limit"
	default:
		wait.EstimatedStart = start
		wait.Message += "; Slurm expects it to start at " + start.Format(time.RFC3339)
	}
	return wait
}
