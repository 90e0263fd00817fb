package slurm

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// seat gives a Pod the node of the member that it follows, once that is gone.
func (p *pass) seat(ctx context.Context, g *entry) (wait gang.Wait, err error) {
	seat := gang.PlaceJoiners{Attempt: g.Attempt, Slots: map[string]gang.Slot{}}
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
		case !p.nodes.usableBy([]model.Role{role}).has(old.Slot):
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
