package place

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/state/lease"
)

// Plan is one round's decisions for a pool. It is stored, through a [lease.Fence], before any record moves.
type Plan struct {
	lease.Epoch
	Places  []gang.Command[gang.Place]        `json:"places,omitempty"`
	Joiners []gang.Command[gang.PlaceJoiners] `json:"seats,omitempty"`
	Waits   []gang.Command[gang.Wait]         `json:"waits,omitempty"`
	// Nominations are all the preemptions under way, not only this round's. So nobody
	// is preempted but in a commit that also holds the preemptor's room.
	Nominations []placement.Nomination `json:"claims,omitempty"`
}

func newPlan(engine engine, decisions placement.Decisions, now time.Time) *Plan {
	plan := &Plan{Nominations: engine.Nominations()}
	for _, placed := range decisions.Placed {
		plan.Places = append(plan.Places, gang.Command[gang.Place]{Gang: placed.Gang, Input: placed.Place})
	}
	for _, joined := range decisions.Joined {
		plan.Joiners = append(plan.Joiners, gang.Command[gang.PlaceJoiners]{Gang: joined.Gang, Input: joined.PlaceJoiners})
	}
	for _, ref := range decisions.Waiting {
		wait, _ := engine.ExplainQuickly(ref.ID, now)
		plan.Waits = append(plan.Waits, gang.Command[gang.Wait]{Gang: ref, Input: wait})
	}
	return plan
}

// commands lists the inputs that the plan gives to gangs.
func (p *Plan) commands() []gang.Command[gang.Input] {
	return slices.Concat(asInputs(p.Places), asInputs(p.Joiners), asInputs(p.Waits))
}

func asInputs[T gang.Input](commands []gang.Command[T]) []gang.Command[gang.Input] {
	inputs := make([]gang.Command[gang.Input], len(commands))
	for i, command := range commands {
		inputs[i] = gang.Command[gang.Input]{Gang: command.Gang, Input: command.Input}
	}
	return inputs
}
