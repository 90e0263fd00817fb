package plan

import (
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// GangsWithJobs lists the gangs whose records name a job. The caller reads them again before [Planner.FinalPass].
func (p *Planner) GangsWithJobs() []gang.Ref {
	var refs []gang.Ref
	for _, g := range p.gangsByArrival() {
		if g.Allocation.Job != 0 {
			refs = append(refs, g.Ref())
		}
	}
	return refs
}

// FinalPass releases every job that no gang needs as a term ends. It releases kept jobs
// too, since there may be no next owner, as after muster run.
func (p *Planner) FinalPass(now time.Time) []Action {
	p.outage = nil // the cause may be only that the term's end cut a call short
	p.writesLeft = len(p.jobs)
	for _, j := range p.jobs {
		j.kept = nil
	}
	return p.newPass(now).releaseUnneeded()
}

// LogLeftovers logs each job that [Planner.FinalPass] could not release.
func (p *Planner) LogLeftovers(now time.Time) []Action {
	needed := p.newPass(now).neededJobs()
	var actions []Action
	for _, j := range p.jobsByID() {
		if needed.Has(j.ID) || j.over() || j.released() {
			continue
		}
		actions = append(actions, Log{
			Level:   LevelError,
			Message: "a Slurm job is left that no gang needs; unless this installation goes on, run scancel on it",
			Attrs:   []any{"job", j.ID, "error", p.outage},
		})
	}
	return actions
}
