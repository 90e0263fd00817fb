package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/slurmrest"
)

const (
	// writesPerPass keeps a burst of submissions or releases from delaying a poll.
	writesPerPass = 8
	// retryAfter is for a job that Slurm would not take just now.
	retryAfter = 10 * time.Second
)

// pass is one look at every gang and job. It calls nothing unless something is to be done.
type pass struct {
	*owner
	// named are the jobs that a gang in line may take as its own.
	named  map[string]*job
	writes int
}

func (o *owner) newPass() *pass {
	p := &pass{owner: o, named: map[string]*job{}}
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
// It returns false if the call was not made, or had no verdict.
func (p *pass) write(ctx context.Context, call func() error) (answered bool, verdict, err error) {
	if p.troubled() {
		return false, nil, nil
	} else if p.writes++; p.writes > writesPerPass {
		p.inbox.put(func() {})
		return false, nil, nil
	}
	if err = p.fence.Check(ctx); err == nil {
		answered, verdict = p.ask(call)
	}
	return answered, verdict, err
}

// follow acts on what has become of a gang's job.
func (p *pass) follow(ctx context.Context, g *entry) error {
	j := p.jobs[g.Allocation.Job]
	switch {
	case j == nil || len(j.State) == 0 && !j.gone || !needsJob(&g.Record) || g.State == events.StateStopping:
	case !j.running() && (!j.pending() || !g.InLine()):
		reason, message := ending(j)
		return p.apply(ctx, g.Ref(), gang.Revoke{Attempt: g.Attempt, Job: j.ID, Reason: reason, Message: message})
	case g.InLine() && j.running() && !j.State.Has("CONFIGURING"):
		return p.place(ctx, g, j)
	}
	return nil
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
		return events.ReasonTimeLimit, name + " reached its time limit"
	case j.State.Has("NODE_FAIL", "BOOT_FAIL"):
		return events.ReasonMemberLost, fmt.Sprintf("%s ended as %s on node %s", name, j.State[0], cmp.Or(j.FailedNode, "unknown"))
	case j.Restarts > 0 || j.State.Has("PENDING"):
		return events.ReasonAllocationEnded, name + " was requeued"
	}
	return events.ReasonAllocationEnded, fmt.Sprintf("%s ended as %s; see sacct -j %d", name, j.State[0], j.ID)
}

// place gives up a job whose nodes have become unusable since it was last told of them.
func (p *pass) place(ctx context.Context, g *entry, j *job) error {
	usable, granted := p.nodes.usableBy(g.Roles), j.Nodes()
	if len(granted) != g.Present() || slices.ContainsFunc(granted, func(name string) bool { return usable.slots[name].Node == "" }) {
		p.Log.Warn("giving up a job whose nodes its gang cannot use", "gang", g.Ref(), "job", j.ID, "nodes", granted)
		delete(p.named, j.Name)
		j.kept, g.retryAt = keep{}, time.Now().Add(p.settings.PollInterval)
		return p.apply(ctx, g.Ref(), gang.Allocate{Attempt: g.Attempt, Revision: g.Adoption.Revision})
	}
	place := gang.Place{Attempt: g.Attempt, Revision: g.Adoption.Revision, Job: j.ID}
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
		wait = gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: p.trouble.Error() + "; Muster goes on asking"}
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
	p.inbox.put(func() {}) // it may be running already
	return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Allocate{Attempt: g.Attempt, Revision: g.Adoption.Revision, Job: j.ID})
}

func (p *pass) submit(ctx context.Context, g *entry) (gang.Wait, error) {
	usable := p.nodes.usableBy(g.Roles)
	if wait := usable.lack(g.Present()); wait.Reason != "" || time.Now().Before(g.retryAt) {
		if wait.Reason == "" {
			wait = g.heldBack
		}
		return wait, nil
	}
	described, id, called := p.placeholder(&g.Record, usable.unusable), int64(0), false
	answered, verdict, err := p.write(ctx, func() (err error) {
		called = true
		id, err = p.slurm.Submit(ctx, described)
		return err
	})
	switch {
	case !answered:
		// It may have been taken all the same. And if it is what Slurm chokes on, others must get by.
		if called {
			p.listed, g.retryAt = time.Time{}, time.Now().Add(retryAfter)
			g.heldBack = gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: "Slurm gave no verdict on its job: " + p.trouble.Error()}
		}
		return gang.Wait{}, err
	case verdict == nil:
		p.jobs[id] = &job{Job: slurmrest.Job{ID: id, Name: described.Name, State: slurmrest.State{"PENDING"}}, excluded: usable.digest}
		g.heldBack = gang.Wait{}
		return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Allocate{Attempt: g.Attempt, Revision: g.Adoption.Revision, Job: id})
	case slurmrest.LacksNodes(verdict) && usable.closed > 0:
		g.heldBack = gang.Wait{Reason: events.ReasonNoMatchingNodes, Message: fmt.Sprintf(
			"Slurm cannot fit it without the nodes that are cordoned or not ready in Kubernetes (%d): %v", usable.closed, verdict)}
	case slurmrest.Refused(verdict):
		return gang.Wait{}, p.apply(ctx, g.Ref(), gang.Revoke{Attempt: g.Attempt, Reason: events.ReasonAllocationRefused, Message: "Slurm refused its job: " + verdict.Error()})
	default:
		g.heldBack = gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: "Slurm will not take its job just now: " + verdict.Error()}
	}
	g.retryAt = time.Now().Add(retryAfter)
	return g.heldBack, nil
}

// await keeps a pending job off the nodes that its gang could not use, and words Slurm's reason.
func (p *pass) await(ctx context.Context, g *entry, j *job) (gang.Wait, error) {
	usable := p.nodes.usableBy(g.Roles)
	if wait := usable.lack(g.Present()); wait.Reason != "" {
		return wait, nil // it keeps its place in Slurm's queue, in case the nodes return
	}
	if j.excluded != usable.digest {
		// If Slurm refuses, the grant is checked anyway.
		answered, _, err := p.write(ctx, func() error { return p.slurm.Exclude(ctx, j.ID, excluded(&g.Record, usable.unusable)) })
		if err != nil {
			return gang.Wait{}, err
		} else if answered {
			j.excluded = usable.digest
		}
	}
	if j.read.IsZero() {
		return gang.Wait{}, nil
	}
	wait := gang.Wait{Reason: events.ReasonSlurmPrefix + events.Reason(j.Reason), Message: fmt.Sprintf("Slurm job %d is pending (%s)", j.ID, cmp.Or(j.Description, j.Reason))}
	if j.Reason == "" || j.Reason == "None" {
		wait = gang.Wait{Reason: events.ReasonSlurmPrefix + "Pending", Message: fmt.Sprintf("Slurm job %d is pending, and has not yet been considered", j.ID)}
	}
	if wait.EstimatedStart = j.Start.Time(); wait.EstimatedStart.IsZero() {
		wait.Message += "; Slurm gives no expected start"
	} else {
		wait.Message += "; Slurm expects it to start at " + wait.EstimatedStart.Format(time.RFC3339)
	}
	return wait, nil
}

// seat gives a Pod the node of the member that it follows, once that is gone.
func (p *pass) seat(ctx context.Context, g *entry) (wait gang.Wait, err error) {
	seat := gang.Seat{Attempt: g.Attempt, Slots: map[string]gang.Slot{}}
	for _, joiner := range slices.Backward(g.Joiners()) { // so that the first has the last word
		role := g.Roles[joiner.Role]
		role.Count = 1
		why := func(reason events.Reason, format string, args ...any) {
			wait = gang.Wait{Reason: reason, Message: "Pod " + joiner.Name + " waits to join: " + fmt.Sprintf(format, args...)}
		}
		if joiner.Rank < 0 {
			why(events.ReasonFixedSize, "Slurm job %d has a node for each of %d Pods, and cannot grow", g.Allocation.Job, len(g.Members))
			continue
		}
		switch old := g.Members[joiner.Rank]; {
		case g.Placeholder == nil || !holds(g.Placeholder, &role):
			why(events.ReasonFixedSize, "it asks for more than Slurm job %d has on a node", g.Allocation.Job)
		case !old.State.Ended():
			why(events.ReasonAwaitingVictims, "Pod %s is still stopping on its node", old.Pod.Name)
		case !p.nodes.usableBy([]gang.Role{role}).has(old.Slot):
			why(events.ReasonNoMatchingNodes, "it cannot run on %s, the node that Slurm job %d has for it", old.Node, g.Allocation.Job)
		default:
			seat.Slots[joiner.UID] = gang.Slot{Role: joiner.Role, Cluster: old.Cluster, Node: old.Node}
		}
	}
	if len(seat.Slots) > 0 {
		return gang.Wait{}, p.apply(ctx, g.Ref(), seat)
	}
	return wait, nil
}
