package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// A round takes back a start of its own rather than have it preempted, so that nothing is started only to be stopped.

// withdrawJustPlaced takes back what this round gave a plan's victims. It lists the rest, which must be told to stop.
func (p preemption) withdrawJustPlaced(plan *preemptionPlan) []gang.Victim {
	for _, joiner := range plan.joiners {
		p.withdraw(joiner, nil)
	}
	told := []gang.Victim{}
	for _, v := range plan.victims {
		victim := p.gangs[v.Gang.ID]
		if victim.round == p.rounds {
			p.withdraw(victim, v.Input.Ranks)
			continue
		}
		told = append(told, v)
		if len(v.Input.Ranks) == 0 {
			for _, joiner := range p.justJoined(victim) {
				p.withdraw(joiner, nil)
			}
		}
	}
	return told
}

// takesOnlyExtras is false for joiners, since those go back in line and could take the room again.
func (plan *preemptionPlan) takesOnlyExtras() bool {
	return len(plan.joiners) == 0 && !slices.ContainsFunc(plan.victims, func(v gang.Victim) bool { return len(v.Input.Ranks) == 0 })
}

// withdraw takes back what this round gave a victim, so that nothing is started only to be stopped.
// If ranks is empty, that means the whole gang.
func (p preemption) withdraw(g *entry, ranks []int) {
	if len(ranks) == 0 {
		p.returnToLine(g)
		g.withdrawnIn = p.rounds
	} else {
		p.holders.update(g, func() { g.members = withoutExtras(g, ranks) })
	}
	p.withdrawals++
	if g.joining != nil {
		p.decisions.dropJoiner(g)
	} else {
		p.decisions.revisePlacement(g)
	}
}

// withoutExtras drops some extras and renumbers the other members.
// A gang with segments loses all of its extras, so that no segment is partial.
func withoutExtras(g *entry, ranks []int) []fit.Member {
	members := slices.DeleteFunc(slices.Clone(g.members), func(m fit.Member) bool {
		return hasRank(ranks, m) || (m.Extra && g.topology.Segment > 0)
	})
	for rank := range members {
		members[rank].Rank = int32(rank)
	}
	return members
}

// hasRank reports whether a member's rank is in a sorted list.
func hasRank(ranks []int, m fit.Member) bool {
	_, found := slices.BinarySearch(ranks, int(m.Rank))
	return found
}
