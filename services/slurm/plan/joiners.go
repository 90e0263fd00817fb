package plan

import (
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// placeJoiners gives each joiner the node of the member that it follows, once that member is gone.
// If no joiner can be placed, it says why the first must wait.
func (p *pass) placeJoiners(g *liveGang) []Action {
	slots := map[string]gang.Slot{}
	var firstWait gang.Wait
	for _, joiner := range g.Joiners() {
		reason, why := p.joinerObstacle(g, joiner)
		if reason == "" {
			old := g.Members[joiner.Rank]
			slots[joiner.UID] = gang.Slot{Role: joiner.Role, Cluster: old.Cluster, Node: old.Node}
		} else if firstWait.Reason == "" {
			firstWait = gang.Wait{Reason: reason, Message: "Pod " + joiner.Name + " waits to join: " + why}
		}
	}
	if len(slots) > 0 {
		return p.giveInput(g, gang.PlaceJoiners{Attempt: g.Attempt, Slots: slots})
	}
	return p.explainWait(g, firstWait)
}

// joinerObstacle says why a joiner cannot take over a member's node now. The reason is empty if it can.
func (p *pass) joinerObstacle(g *liveGang, joiner gang.Joiner) (events.Reason, string) {
	jobID := g.Allocation.Job
	if joiner.Rank < 0 {
		return events.ReasonFixedSize, fmt.Sprintf("Slurm job %d has a node for each of %d Pods, and cannot grow", jobID, len(g.Members))
	}
	role := g.Roles[joiner.Role]
	role.Count = 1
	old := g.Members[joiner.Rank]
	switch {
	case g.Placeholder == nil || !hasRoomFor(g.Placeholder, &role):
		return events.ReasonFixedSize, fmt.Sprintf("it asks for more than Slurm job %d has on a node", jobID)
	case !old.State.Ended():
		return events.ReasonAwaitingVictims, fmt.Sprintf("Pod %s is still stopping on its node", old.Pod.Name)
	case !p.nodes.usableBy([]model.Role{role}).hasNode(NodeID{Cluster: old.Cluster, Name: old.Node}):
		return events.ReasonNoMatchingNodes, fmt.Sprintf("it cannot run on %s, the node that Slurm job %d has for it", old.Node, jobID)
	}
	return "", ""
}

// hasRoomFor reports whether the job's share of a node is enough for a member of the role.
func hasRoomFor(placeholder *model.Placeholder, role *model.Role) bool {
	requests := role.Needs.Requests
	return requests["cpu"] <= placeholder.CPUs*1000 &&
		requests["memory"] <= placeholder.MemoryMiB<<20 &&
		requests[model.GPU] <= placeholder.GPUs
}
