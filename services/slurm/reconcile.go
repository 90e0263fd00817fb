package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// writesPerPass keeps a burst of submissions or releases from delaying a poll.
const writesPerPass = 8

// pass is one look at every gang and job. It calls nothing unless something is to be done.
type pass struct {
	*owner
	// named are the jobs that a gang in line may take as its own.
	named map[string]*job
	// writes is how many more it may make.
	writes int
	// silent has the error of each cluster that did not say which members it runs.
	silent map[string]error
}

func (o *owner) newPass() *pass {
	p := &pass{owner: o, named: map[string]*job{}, writes: writesPerPass, silent: map[string]error{}}
	for _, j := range o.jobs {
		if j.released.IsZero() && (j.pending() || j.running()) {
			p.named[j.Name] = j
		}
	}
	return p
}

// reconcile gives grants and ends to the gangs before it asks anything new of Slurm.
func (o *owner) reconcile(ctx context.Context) error {
	p := o.newPass()
	gangs := slices.SortedFunc(maps.Values(o.gangs), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.Arrival(), b.Arrival()), cmp.Compare(a.ID, b.ID))
	})
	for _, step := range []func(context.Context, *entry) error{p.follow, p.advance} {
		for _, g := range gangs {
			if o.gangs[g.ID] == nil {
				continue
			}
			if err := step(ctx, g); err != nil {
				return err
			}
		}
	}
	return p.releaseUnneeded(ctx)
}

// write makes a call that changes something in Slurm, if this is still the pool's owner.
// It returns false if the call was not made, or had no answer.
func (p *pass) write(ctx context.Context, call func() error) (answered bool, refusal, err error) {
	if p.troubled() {
		return false, nil, nil
	} else if p.writes--; p.writes < 0 {
		p.inbox.nudge()
		return false, nil, nil
	}
	err = p.fence.Check(ctx)
	if err == nil {
		answered, refusal = p.ask(call)
	}
	return answered, refusal, err
}

// follow acts on what has become of a gang's job.
func (p *pass) follow(ctx context.Context, g *entry) error {
	j := p.jobs[g.Allocation.Job]
	if j == nil || len(j.State) == 0 && !j.gone || !needsJob(&g.Record) {
		return nil
	}
	serves := j.running() || j.pending() && g.InLine()
	j.followed = j.followed || serves
	switch {
	case g.State == events.StateStopping:
	case !serves:
		return p.apply(ctx, g.Ref(), lose(&g.Record, j))
	case g.InLine() && j.running() && !j.State.Has("CONFIGURING"):
		return p.place(ctx, g, j)
	}
	return nil
}

// lose is what the end of its job means for a gang.
func lose(r *gang.Record, j *job) gang.Input {
	reason, message := ending(j)
	// Muster's own release completes a running job, and cancels a pending one.
	perhapsReleased := !j.followed && (j.State.Has("COMPLETED") || j.State.Has("CANCELLED") && r.InLine())
	switch {
	case !j.gone && !perhapsReleased:
		return gang.Revoke{Attempt: r.Attempt, Job: j.ID, Reason: reason, Message: message}
	case r.InLine():
		return gang.Allocate{Attempt: r.Attempt, Generation: r.Generation} // it asks for another
	}
	return gang.LoseAllocation{Attempt: r.Attempt, Job: j.ID, Message: message}
}

// needsJob reports whether a gang is in line, or has a member that is not yet gone.
func needsJob(r *gang.Record) bool {
	return r.InLine() || slices.ContainsFunc(r.Members, func(m gang.Member) bool { return !m.State.Ended() })
}

func ending(j *job) (events.Reason, string) {
	name := fmt.Sprint("Slurm job ", j.ID)
	switch {
	case j.gone:
		return events.ReasonAllocationEnded, name + " is no longer known to Slurm"
	case j.State.Has("PREEMPTED", "SUSPENDED") || !j.Preempted.Time().IsZero():
		return events.ReasonPreempted, "Slurm preempted job " + fmt.Sprint(j.ID)
	case j.State.Has("TIMEOUT", "DEADLINE"):
		return events.ReasonTimeLimitExceeded, name + " reached its time limit"
	case j.State.Has("NODE_FAIL", "BOOT_FAIL"):
		return events.ReasonMemberLost, fmt.Sprintf("%s ended as %s on node %s", name, j.State[0], cmp.Or(j.FailedNode, "unknown"))
	case j.Restarts > 0 || j.State.Has("PENDING"):
		return events.ReasonAllocationEnded, fmt.Sprintf("%s was requeued (%s)", name, cmp.Or(j.Description, j.Reason))
	}
	how := j.State[0]
	if cause := cmp.Or(j.Description, j.Reason); cause != "" && cause != "None" {
		how += " (" + cause + ")"
	}
	return events.ReasonAllocationEnded, fmt.Sprintf("%s ended as %s; see sacct -j %d", name, how, j.ID)
}

// place gives up a job whose nodes have become unusable since it was last told of them.
func (p *pass) place(ctx context.Context, g *entry, j *job) error {
	usable, granted := p.nodes.usableBy(g.Roles), j.Nodes()
	if len(granted) != g.Present() || slices.ContainsFunc(granted, func(name string) bool { return usable.slots[name].Node == "" }) {
		p.Log.Warn("giving up a job whose nodes its gang cannot use", "gang", g.Ref(), "job", j.ID, "nodes", granted)
		delete(p.named, j.Name)
		j.kept, g.retryAt, g.retryWith = keep{}, time.Now().Add(p.settings.PollInterval), usable.digest
		return p.apply(ctx, g.Ref(), gang.Allocate{Attempt: g.Attempt, Generation: g.Generation})
	}
	place := gang.Place{Attempt: g.Attempt, Generation: g.Generation, SlurmJob: j.ID}
	for i := range g.Roles {
		for range g.Roles[i].Count {
			slot := usable.slots[granted[len(place.Slots)]]
			slot.Role = i
			place.Slots = append(place.Slots, slot)
		}
	}
	return p.apply(ctx, g.Ref(), place)
}

// advance asks Slurm for what a gang lacks, and says why it waits.
func (p *pass) advance(ctx context.Context, g *entry) (err error) {
	var wait gang.Wait
	switch j := p.jobs[g.Allocation.Job]; {
	case !g.InLine():
		wait, err = p.seat(ctx, g)
	case g.Allocation.Job == 0:
		wait, err = p.allocate(ctx, g)
	case j != nil && j.pending():
		wait, err = p.await(ctx, g, j)
	}
	if g.InLine() && p.troubled() {
		wait = gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: p.troubleForTenants() + "; Muster goes on asking"}
	}
	if err != nil || wait.Reason == "" || p.gangs[g.ID] == nil {
		return err
	}
	wait.Attempt = g.Attempt
	p.waits.Store(g.ID, wait)
	if wait.Reason == cmp.Or(g.JoinWait.Reason, g.Reason) && (g.Estimated || wait.EstimatedStart.IsZero()) {
		return nil
	}
	return p.apply(ctx, g.Ref(), wait)
}
