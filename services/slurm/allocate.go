package slurm

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

const (
	// retryAfter is for a job that Slurm would not take just now.
	retryAfter = 10 * time.Second
	// updatesPerPoll bounds the jobs that are told of a change in their excluded nodes.
	updatesPerPoll = 8
	// farOff is sooner than the year that Slurm assumes for a job with no time limit.
	farOff = 300 * 24 * time.Hour
)

// allocate finds a gang a job: one that it asked for before a crash, its predecessor's, or a new one.
func (p *pass) allocate(ctx context.Context, g *entry) (gang.Wait, error) {
	if g.Placeholder == nil {
		return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Revoke{Attempt: g.Attempt, Reason: events.ReasonAllocationRefused,
			Message: "it was accepted before pool " + p.pool + " was a Slurm pool; submit it again"})
	} else if p.listed.IsZero() {
		return gang.Wait{}, nil
	}
	j := p.named[p.jobName(&g.Record)]
	if j == nil {
		if before := p.predecessor(g); before != nil {
			return gang.Wait{Reason: events.ReasonAwaitingVictims, Message: "the Pods of the group that it replaces are still stopping, in Slurm job " + before.SlurmJobID()}, nil
		}
		j = p.inherit(g)
	}
	if j == nil {
		return p.submit(ctx, g)
	}
	p.inbox.nudge() // it may be running already
	return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Allocate{Attempt: g.Attempt, Generation: g.Generation, Job: j.ID})
}

func (p *pass) submit(ctx context.Context, g *entry) (gang.Wait, error) {
	usable := p.nodes.usableBy(g.Roles)
	if wait := usable.lack(g.Present()); wait.Reason != "" {
		return wait, nil
	} else if time.Now().Before(g.retryAt) && g.retryWith == usable.digest {
		return g.heldBack, nil
	}
	described, id, called, ourDoing := p.placeholder(&g.Record, usable.unusable), int64(0), false, false
	answered, refusal, err := p.write(ctx, func() (err error) {
		called = true
		id, err = p.submitFor(ctx, g.Queue, described)
		if rest.AboutNodes(err) && len(usable.unusable) > 0 {
			ourDoing, err = p.probe(ctx, g, err)
		}
		return err
	})
	if rest.Unexplained(refusal) {
		p.listed = time.Time{} // if there is a job after all, the next poll finds it
	}
	pause := retryAfter
	switch {
	case !called:
		return gang.Wait{}, err
	case !answered:
		// It may have been taken all the same. And if it is what Slurm chokes on, others must get by.
		p.listed, g.heldBack = time.Time{}, gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: p.troubleForTenants() + "; Muster will submit its job again"}
	case refusal == nil:
		p.remember(id, described).excluded = usable.digest
		g.heldBack = gang.Wait{}
		return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Allocate{Attempt: g.Attempt, Generation: g.Generation, Job: id})
	case ourDoing:
		pause, g.heldBack = listEvery, gang.Wait{Reason: events.ReasonNoMatchingNodes, Message: "Slurm could fit it only with nodes that it cannot run on: " + usable.describe()}
	case rest.Refused(refusal):
		return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Revoke{Attempt: g.Attempt, Reason: events.ReasonAllocationRefused, Message: "Slurm refused its job: " + refusal.Error()})
	default:
		g.heldBack = gang.Wait{Reason: events.SlurmReason("Declined"), Message: "Slurm will not take its job just now: " + refusal.Error()}
	}
	g.retryAt, g.retryWith = time.Now().Add(pause), usable.digest
	return g.heldBack, nil
}

// probe tells whether a refusal was only for the nodes that Muster excluded, which may
// pass. It submits the job without them, held; since no gang needs that, it is cancelled.
func (p *pass) probe(ctx context.Context, g *entry, refusal error) (ourDoing bool, err error) {
	described := p.asProbe(p.placeholder(&g.Record, nil))
	id, err := p.submitFor(ctx, g.Queue, described)
	if err != nil {
		return false, err
	}
	p.remember(id, described)
	return true, refusal
}

func (o *owner) asProbe(described rest.Request) rest.Request {
	described.Name, described.Hold, described.Priority = o.prefix+"probe", true, rest.Number{}
	return described
}

// remember takes in a job that has just been submitted.
func (o *owner) remember(id int64, described rest.Request) *job {
	o.jobs[id] = &job{Job: rest.Job{ID: id, Name: described.Name, State: rest.State{"PENDING"}}, followed: true}
	return o.jobs[id]
}

// await keeps a pending job off the nodes that its gang could not use, and words Slurm's reason.
func (p *pass) await(ctx context.Context, g *entry, j *job) (gang.Wait, error) {
	usable := p.nodes.usableBy(g.Roles)
	if wait := usable.lack(g.Present()); wait.Reason != "" {
		return wait, nil // it keeps its place in Slurm's queue, in case the nodes return
	}
	if j.excluded != usable.digest && p.updates < updatesPerPoll {
		// If Slurm refuses, the grant is checked anyway.
		answered, _, err := p.write(ctx, func() error { return p.slurm.Exclude(ctx, j.ID, excluded(&g.Record, usable.unusable)) })
		if err != nil {
			return gang.Wait{}, err
		} else if answered {
			j.excluded, p.updates = usable.digest, p.updates+1
		}
	}
	if j.read.IsZero() {
		return gang.Wait{}, nil
	}
	wait := gang.Wait{Reason: events.SlurmReason(j.Reason), Message: fmt.Sprintf("Slurm job %d is pending (%s)", j.ID, cmp.Or(j.Description, j.Reason))}
	if j.Reason == "" || j.Reason == "None" {
		wait = gang.Wait{Reason: events.SlurmReason("Pending"), Message: fmt.Sprintf("Slurm job %d is pending, and has not yet been considered", j.ID)}
	}
	switch start := j.Start.Time(); {
	case start.IsZero():
		wait.Message += "; Slurm gives no expected start"
	case time.Until(start) > farOff:
		wait.Message += "; no start can be expected, because it waits for a job with no time limit"
	default:
		wait.EstimatedStart, wait.Message = start, wait.Message+"; Slurm expects it to start at "+start.Format(time.RFC3339)
	}
	return wait, nil
}
