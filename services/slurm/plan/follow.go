package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// followJob places a gang whose job has been granted, and tells a gang whose job has ended.
func (p *pass) followJob(g *liveGang) []Action {
	j := p.jobs[g.Allocation.Job]
	if j == nil || !j.known() || !needsJob(&g.Record) {
		return nil
	}
	if p.isAnothers(j, g) {
		j = &job{Job: api.Job{ID: j.ID}, gone: true}
	}
	queuedInSlurm := j.pending() && g.InLine()
	serves := j.running() || queuedInSlurm
	if serves {
		j.followed = true
	}
	if g.State == events.StateStopping {
		return nil
	}
	if !serves {
		return p.giveInput(g, inputForEndedJob(&g.Record, j))
	}
	nodesReady := j.running() && !j.State.Has("CONFIGURING")
	if g.InLine() && nodesReady {
		return p.place(g, j)
	}
	return nil
}

// place gives each member one of the job's nodes. It gives up a job that was granted
// a node which has become unusable since the job's excluded nodes were last replaced.
func (p *pass) place(g *liveGang, j *job) []Action {
	usable := p.nodes.usableBy(g.Roles)
	granted := j.Nodes()
	anyUnusable := slices.ContainsFunc(granted, func(name string) bool { return !usable.hasSlurmName(name) })
	if len(granted) != g.Present() || anyUnusable {
		return p.giveUpJob(g, j, usable)
	}

	place := gang.Place{Attempt: g.Attempt, Generation: g.Generation, SlurmJob: j.ID}
	for role := range g.Roles {
		for range g.Roles[role].Count {
			rank := len(place.Slots)
			node := usable.nodes[granted[rank]]
			place.Slots = append(place.Slots, gang.Slot{Role: role, Cluster: node.Cluster, Node: node.Name})
		}
	}
	return p.giveInput(g, place)
}

// giveUpJob takes a job from its gang, so that the next pass releases it. The gang asks
// for another after one poll interval, or as soon as its usable nodes change.
func (p *pass) giveUpJob(g *liveGang, j *job, usable *usableNodes) []Action {
	j.givenUp = true
	j.kept = nil
	g.retry.at = p.now.Add(p.settings.PollInterval)
	g.retry.unusableDigest = usable.unusableDigest
	warning := Log{
		Level:   LevelWarn,
		Message: "giving up a job whose nodes its gang cannot use",
		Attrs:   []any{"gang", g.Ref(), "job", j.ID, "nodes", j.Nodes()},
	}
	return append([]Action{warning}, p.giveInput(g, clearJob(&g.Record))...)
}

// clearJob is the input that leaves a gang in line with no job, so that it asks for another.
func clearJob(r *gang.Record) gang.Input {
	return gang.Allocate{Attempt: r.Attempt, Generation: r.Generation}
}

// inputForEndedJob revokes a gang's allocation only if Slurm is known to have ended the job against the gang's will.
func inputForEndedJob(r *gang.Record, j *job) gang.Input {
	reason, message := describeEnd(j)
	switch {
	case !j.grantForgotten() && !mayHaveBeenReleased(r, j):
		return gang.Revoke{Attempt: r.Attempt, Job: j.ID, Reason: reason, Message: message}
	case r.InLine():
		return clearJob(r)
	default:
		return gang.LoseAllocation{Attempt: r.Attempt, Job: j.ID, Message: message}
	}
}

// mayHaveBeenReleased reports whether an earlier owner may have ended the job, before the store went
// back to an older copy. Muster's own release completes a running job, and cancels a pending job.
func mayHaveBeenReleased(r *gang.Record, j *job) bool {
	if j.followed {
		return false
	}
	cancelledWhilePending := j.State.Has("CANCELLED") && r.InLine()
	return j.State.Has("COMPLETED") || cancelledWhilePending
}

// describeEnd gives the reason and the message for a job that no longer serves its gang.
func describeEnd(j *job) (events.Reason, string) {
	name := fmt.Sprint("Slurm job ", j.ID)
	cause := cmp.Or(j.Description, j.Reason)
	switch {
	case j.gone:
		return events.ReasonAllocationEnded, name + " is no longer known to Slurm"
	case j.grantForgotten():
		return events.ReasonAllocationEnded, name + " has lost its nodes, since slurmctld restarted before it had saved their grant"
	case j.State.Has("PREEMPTED", "SUSPENDED") || j.preempted():
		return events.ReasonPreempted, fmt.Sprint("Slurm preempted job ", j.ID)
	case j.State.Has("TIMEOUT", "DEADLINE"):
		return events.ReasonTimeLimitExceeded, name + " reached its time limit"
	case j.State.Has("NODE_FAIL", "BOOT_FAIL"):
		return events.ReasonMemberLost, fmt.Sprintf("%s ended as %s on node %s", name, j.State[0], cmp.Or(j.FailedNode, "unknown"))
	case j.Restarts > 0 || j.State.Has("PENDING"):
		return events.ReasonAllocationEnded, fmt.Sprintf("%s was requeued (%s)", name, cause)
	}
	how := j.State[0]
	if cause != "" && cause != "None" {
		how += " (" + cause + ")"
	}
	return events.ReasonAllocationEnded, fmt.Sprintf("%s ended as %s; see sacct -j %d", name, how, j.ID)
}
