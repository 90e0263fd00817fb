package placement

import (
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// reasonToReport is the given reason, unless the workload has another that no new node would end.
func (s *state) reasonToReport(g *entry, reason events.Reason) events.Reason {
	switch {
	case !g.adopted || !gang.MoreNodesWouldHelp(reason):
		return reason
	case !reason.Lasting() && s.holders.present.VolumeInUse(g.request) != "":
		return events.ReasonClaimsNotReady
	case !g.Queue.WithinLimits(nil, g.request.MinAmounts()):
		return events.ReasonExceedsQueueLimit
	default:
		return reason
	}
}

// waitingPodsOf says which of a workload's Pods could start if there were room, and where room is held for them.
func waitingPodsOf(g *entry) (pods gang.WaitingPods) {
	if !g.adopted {
		return pods
	}
	if g.joining != nil {
		return waitingJoinersOf(g.wholeGang())
	}
	pods.BeyondHeadroom = g.isBeyondHeadroom()
	if g.choice != nil && !pods.BeyondHeadroom {
		pods.Counts = model.CountsOf(g.roles)
	}
	if g.nomination != nil {
		pods.Nominated = g.slots()
	}
	return pods
}

func waitingJoinersOf(g *entry) (pods gang.WaitingPods) {
	for _, joiner := range g.joiners {
		if joiner.nomination != nil {
			pods.Nominated = append(pods.Nominated, joiner.slots()...)
		}
		pods.BeyondHeadroom = pods.BeyondHeadroom || joiner.isBeyondHeadroom()
		if g.Queue.HasLimits() && joiner.inLine() && !joiner.isBeyondHeadroom() {
			role := joiner.joining.Role
			pods.Counts = append(pods.Counts, make([]int, max(role+1-len(pods.Counts), 0))...)
			pods.Counts[role]++
		}
	}
	return pods
}
