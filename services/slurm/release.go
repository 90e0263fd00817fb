package slurm

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// signalPatience is how long a job is sent the release signal, which one that has only
// just been granted may miss. Then it is cancelled, and holds its nodes for KillWait.
const signalPatience = 5 * time.Second

// keep holds a job for the next Pods of a workload's name. It is not stored: after
// a change of owner, they only have to ask for a job of their own.
type keep struct {
	name, request string
	until         time.Time
}

func lineage(r *gang.Record) string {
	if w := r.Workload; w != nil {
		return w.Cluster + "/" + w.Kind + "/" + w.Namespace + "/" + w.Name
	}
	return ""
}

// keepForSuccessor follows the end of a gang whose workload is being made again.
func (o *owner) keepForSuccessor(r *gang.Record) {
	remade := []events.Reason{"", events.ReasonWithdrawn, events.ReasonMemberFailed, events.ReasonNotReplaced}
	if r.Adoption.WillBeRecreated && slices.Contains(remade, r.Reason) {
		o.keep(r)
		return
	}
	for _, j := range o.jobs {
		if j.kept.name == lineage(r) {
			j.kept = keep{}
		}
	}
}

// keepForNextPods follows a change to a gang. A Job whose Pods have all ended may make more.
func (o *owner) keepForNextPods(before, now *gang.Record) {
	ended := now.Attempt == before.Attempt && now.FullyBound() && !needsJob(now) ||
		now.Attempt > before.Attempt && now.Restarts+now.LostRaces == before.Restarts+before.LostRaces
	if ended && before.FullyBound() && needsJob(before) && now.Adoption.Phase == gang.PhaseOpen {
		o.keep(before)
	}
}

func (o *owner) keep(r *gang.Record) {
	if j := o.jobs[r.Allocation.Job]; j != nil && j.released.IsZero() && j.running() && len(r.Bound) > 0 {
		j.kept = keep{name: lineage(r), request: request(r), until: time.Now().Add(o.settings.KeepAllocation)}
	}
}

// predecessor is a gang of the same lineage whose members are not yet gone.
func (p *pass) predecessor(g *entry) *entry {
	if !g.Adoption.WillBeRecreated {
		return nil
	}
	for _, other := range p.gangs {
		if other != g && other.HoldsRoom() && other.Adoption.WillBeRecreated && lineage(&other.Record) == lineage(&g.Record) {
			return other
		}
	}
	return nil
}

// inherit returns the job that is kept for the gang, if it suits. If not, it is kept no longer.
func (p *pass) inherit(g *entry) *job {
	if !g.Adopted() {
		return nil
	}
	for _, j := range p.jobs {
		if kept := j.kept; kept.name == lineage(&g.Record) {
			j.kept = (keep{})
			if kept.request == request(&g.Record) && j.running() && j.released.IsZero() {
				return j
			}
		}
	}
	return nil
}

// needed has each job that a live gang names, and whether the gang still needs it.
func (p *pass) needed() map[int64]bool {
	needed := map[int64]bool{}
	for _, g := range p.gangs {
		needed[g.Allocation.Job] = needsJob(&g.Record)
		// It keeps its place in Slurm's queue while one of its Pods is replaced.
		if g.State == events.StateWaiting && g.Adoption.Assembled {
			for name, j := range p.named {
				if j.pending() && strings.HasPrefix(name, p.attemptPrefix(g.Ref(), g.Attempt)) {
					needed[j.ID] = true
				}
			}
		}
		// It may have been submitted for this gang just before a crash.
		if g.InLine() && g.Allocation.Job == 0 && g.Placeholder != nil {
			if j := p.named[p.jobName(&g.Record)]; j != nil {
				needed[j.ID] = true
			}
		}
	}
	return needed
}

// releaseUnneeded ends each job that no gang needs, and forgets those that are over.
func (p *pass) releaseUnneeded(ctx context.Context) error {
	needed := p.needed()
	for id, j := range p.jobs {
		switch {
		case j.over():
			if _, named := needed[id]; !named {
				delete(p.jobs, id)
			}
		case needed[id] || j.running() && time.Now().Before(j.kept.until) || time.Since(j.reminded) < remindAfter(j):
		default:
			if doubt := p.doubt(ctx, j); doubt != "" {
				p.spare(j, doubt)
			} else if err := p.release(ctx, j); err != nil {
				return err
			}
		}
	}
	return nil
}

// spare leaves a job running for now. It is looked at again in a while.
func (p *pass) spare(j *job, doubt string) {
	if doubt != j.doubt {
		p.Log.Warn("leaving a Slurm job running that no gang needs", "job", j.ID, "name", j.Name, "why", doubt)
	}
	j.doubt, j.reminded = doubt, time.Now()
}

func (j *job) stubborn() bool { return !j.released.IsZero() && time.Since(j.released) > signalPatience }

func remindAfter(j *job) time.Duration {
	if j.stubborn() || !j.running() {
		return signalPatience
	}
	return signalPatience / 5
}

// release reads the job first, since the token could end anybody's that had its id.
// A refusal is no matter: if the job is still there later, it is asked again.
func (p *pass) release(ctx context.Context, j *job) error {
	answered, _, err := p.write(ctx, func() error {
		switch {
		case !p.readJob(ctx, j):
			return p.trouble
		case j.over():
			return nil
		case j.State.Has("PENDING") || j.stubborn():
			return p.slurm.Cancel(ctx, j.ID)
		}
		return p.slurm.Signal(ctx, j.ID, releaseSignal)
	})
	if answered {
		j.reminded = time.Now()
		if j.released.IsZero() {
			j.released = j.reminded
		}
	}
	return err
}

// leave releases what it can as a term ends, since there may be no next owner, as after
// muster run. If there is one already, the fence keeps it from doing anything.
func (o *owner) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if o.listed.IsZero() {
		return
	}
	o.trouble = nil // it may be only that the term's end cut a call short
	for _, g := range o.gangs {
		if g.Allocation.Job != 0 && o.apply(ctx, g.Ref(), gang.NoChange{}) != nil {
			return
		}
	}
	for _, j := range o.jobs {
		j.kept = keep{}
	}
	p := o.newPass()
	p.writes = len(o.jobs)
	if p.releaseUnneeded(ctx) != nil {
		return
	}
	needed := p.needed()
	for id, j := range o.jobs {
		if !needed[id] && !j.over() && j.released.IsZero() {
			o.Log.Error("a Slurm job is left that no gang needs; unless this installation goes on, run scancel on it", "job", id, "error", o.trouble)
		}
	}
}
