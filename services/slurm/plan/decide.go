package plan

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// writesPerPass keeps a burst of submissions or releases from delaying a poll.
const writesPerPass = 8

// pass is one call of [Planner.Decide].
type pass struct {
	*Planner
	now time.Time
	// available are the jobs that a gang in line may take as its own, by name.
	available map[string]*job
	// inherited are the jobs that this pass gives to successors, whose records do not name them yet.
	inherited sets.Set[int64]
}

func (p *Planner) newPass(now time.Time) *pass {
	available := map[string]*job{}
	for _, j := range p.jobsByID() {
		if j.available() {
			available[j.Name] = j
		}
	}
	return &pass{Planner: p, now: now, available: available, inherited: sets.New[int64]()}
}

// Decide compares every gang with every job, and returns what must be done about the differences.
// Grants and ends of jobs reach the gangs first, so that no call to Slurm delays them.
//
// A gang takes one step in a pass. Its next step is decided in the next pass, from the record that results.
// The planner remembers what it has decided, so the caller must carry out the list before it calls again.
func (p *Planner) Decide(now time.Time) []Action {
	p.wantsPass = false
	p.writesLeft = writesPerPass
	return p.newPass(now).decide()
}

func (p *pass) decide() []Action {
	var actions []Action
	var unchanged []*liveGang
	for _, g := range p.gangsByArrival() {
		step := p.followJob(g)
		if len(step) == 0 {
			unchanged = append(unchanged, g)
		}
		actions = append(actions, step...)
	}
	for _, g := range unchanged {
		actions = append(actions, p.advance(g)...)
	}
	actions = append(actions, p.releaseUnneeded()...)
	return append(actions, p.updateNotes()...)
}

// WantsPass reports whether Decide may have more to do, even if no gang or node changes.
func (p *Planner) WantsPass() bool { return p.wantsPass }

// advance gets a gang what it lacks, or says why it waits.
func (p *pass) advance(g *liveGang) []Action {
	j := p.jobs[g.Allocation.Job]
	switch {
	case !g.InLine():
		return p.placeJoiners(g)
	case g.Allocation.Job == 0:
		return p.allocate(g)
	case j != nil && j.pending():
		return p.awaitGrant(g, j)
	default:
		return p.explainWait(g, gang.Wait{})
	}
}

// giveInput gives a gang an input that moves it on, and asks for the pass that decides its next step.
func (p *Planner) giveInput(g *liveGang, input gang.Input) []Action {
	p.wantsPass = true
	return []Action{Apply{Gang: g.Ref(), Input: input}}
}

// explainWait says why a gang waits. A wait with no reason leaves the last reason as it is.
// While Slurm is unavailable, the outage is the reason for every gang in line.
func (p *Planner) explainWait(g *liveGang, wait gang.Wait) []Action {
	if g.InLine() && p.unavailable() {
		wait = gang.Wait{Reason: events.ReasonSlurmUnavailable, Message: p.outageForTenants() + "; Muster goes on asking"}
	}
	if wait.Reason == "" {
		return nil
	}
	wait.Attempt = g.Attempt

	var actions []Action
	if !sameWait(wait, g.explained) {
		g.explained = wait
		actions = append(actions, Explain{Gang: g.Ref(), Wait: wait})
	}
	// The record is written only for a new reason, or for the first expected start.
	newReason := wait.Reason != cmp.Or(g.JoinWait.Reason, g.Reason)
	firstEstimate := !g.Estimated && !wait.EstimatedStart.IsZero()
	if newReason || firstEstimate {
		actions = append(actions, Apply{Gang: g.Ref(), Input: wait})
	}
	return actions
}

// sameWait need not compare the expected starts, since the messages include them.
func sameWait(a, b gang.Wait) bool {
	return a.Attempt == b.Attempt && a.Reason == b.Reason && a.Message == b.Message
}

// reserveWrite counts one job's submission, update or release against the pass's limit.
// It returns false if the write must be left to a later pass.
func (p *Planner) reserveWrite() bool {
	if p.unavailable() {
		return false
	}
	if p.writesLeft == 0 {
		p.wantsPass = true
		return false
	}
	p.writesLeft--
	return true
}
