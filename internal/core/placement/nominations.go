package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// Nomination is room that is held for a preemptor while others still have it.
// The preemptor is placed once they are gone, and chooses no more victims meanwhile.
type Nomination struct {
	Gang       gang.Ref `json:"gang"`
	Attempt    int      `json:"attempt"`
	Generation int      `json:"generation,omitempty"`
	// Joiner is the Pod's UID, if the preemptor is a joiner.
	Joiner  string        `json:"joiner,omitempty"`
	Slots   []gang.Slot   `json:"slots"`
	Victims []gang.Victim `json:"victims"`
	// Awaited members are being deleted already, or have been told to stop. Their inputs only name them, and must not be applied.
	Awaited []gang.Victim `json:"awaited,omitempty"`
}

type nomination struct {
	Nomination
	// disruptions is what the victims take from each budget. A restored nomination has none.
	disruptions victims.Disruptions
	miss        fit.Miss

	// The rest is for taking it back, in the round that made it. withdrawals is how many that round had had by then.
	losses      []loss
	before      []formerVictim
	withdrawals int
	// isFinal says that it is the preemptor's second choice, which is not taken back.
	isFinal bool
}

// nominations follows the preemptions that are under way.
type nominations struct {
	state *state
	// preemptors are in the order of their nominations.
	preemptors []*entry
}

func (n *nominations) list() (list []Nomination) {
	for _, g := range n.preemptors {
		list = append(list, g.nomination.Nomination)
	}
	return list
}

// add follows a holder that has just been given a nomination, and notes that its victims are going.
func (n *nominations) add(g *entry) {
	n.preemptors = append(n.preemptors, g)
	n.state.staleReasons.add(g)
	for _, v := range g.nomination.Victims {
		victim := n.holderOf(v)
		if victim == nil {
			continue
		}
		g.nomination.before = append(g.nomination.before, n.mark(victim, v.Input.Ranks))
	}
}

// mark notes that some of a holder's ranks are going. If ranks is empty, that means the whole gang.
func (n *nominations) mark(victim *entry, ranks []int) formerVictim {
	former := formerVictim{holder: victim, goesWhole: len(ranks) == 0 && !victim.isStopping(), end: victim.end, joiners: victim.joiners}
	for _, rank := range ranks {
		if !victim.preemptedRanks.Has(int32(rank)) {
			former.ranks = append(former.ranks, int32(rank))
			victim.markPreempted(int32(rank))
		}
	}
	if former.goesWhole {
		victim.willRequeue = victim.requeuesIfPreempted
	}
	if len(ranks) == 0 {
		n.state.holders.update(victim, func() { victim.end = soon })
		n.dropJoinersInLine(victim)
	}
	return former
}

func (n *nominations) dropJoinersInLine(victim *entry) {
	var kept []*entry
	for _, joiner := range victim.joiners {
		if joiner.inLine() {
			n.state.leaveLine(joiner)
		} else {
			kept = append(kept, joiner)
		}
	}
	victim.joiners = kept
}

// forget stops following a preemptor. The caller must replace its holding.
func (n *nominations) forget(g *entry) {
	n.preemptors = slices.DeleteFunc(n.preemptors, func(other *entry) bool { return other == g })
}

func (n *nominations) restore(stored Nomination) bool {
	g := n.state.gangs[stored.Gang.ID]
	if g != nil && stored.Joiner != "" {
		g = g.joiner(stored.Joiner)
	}
	if g == nil || !g.inLine() || g.attempt != stored.Attempt || g.generation != stored.Generation {
		return false
	}
	stored.Victims = n.stillValid(stored.Victims)
	n.state.leaveLine(g)
	if g.choice != nil {
		counts := make([]int, len(g.roles))
		for _, slot := range stored.Slots {
			counts[slot.Role]++
		}
		n.state.setSelection(g, counts)
	}
	room := holding{nomination: &nomination{Nomination: stored}, end: never}
	for rank, slot := range stored.Slots {
		room.members = append(room.members, g.member(n.state.pool, rank, slot))
	}
	n.state.holders.update(g, func() { g.holding = room })
	n.add(g)
	return true
}

// stillValid drops the ranks that have passed to other Pods, or have become needed, since they were chosen.
// Preempting such a rank could stop its whole gang.
func (n *nominations) stillValid(stored []gang.Victim) (valid []gang.Victim) {
	for _, v := range stored {
		holder := n.holderOf(v)
		if holder == nil || v.Input.Pods == nil {
			valid = append(valid, v)
			continue
		}
		v.Input.Ranks, v.Input.Pods = unchangedExtras(holder, v.Input)
		if v.Input.Pods != nil {
			valid = append(valid, v)
		}
	}
	return valid
}

// unchangedExtras lists those ranks of an input that are still extras, and still have the same Pods.
func unchangedExtras(holder *entry, input gang.Preempt) (ranks []int, pods []string) {
	for _, m := range holder.members {
		i, named := slices.BinarySearch(input.Ranks, int(m.Rank))
		if named && m.Extra && input.Pods[i] == holder.podUIDs[m.Rank] {
			ranks = append(ranks, int(m.Rank))
			pods = append(pods, input.Pods[i])
		}
	}
	return ranks, pods
}

// holderOf returns nil if the victim's attempt holds no room any more.
func (n *nominations) holderOf(v gang.Victim) *entry {
	if g := n.state.gangs[v.Gang.ID]; g != nil && g.attempt == v.Input.Attempt && g.isHolder() {
		return g
	}
	return nil
}

// blockers lists the gangs that a preemptor waits for: its own victims, or else those of a nomination that shares a node
// with its own. Such a node is booked both for those victims and for their preemptor.
func (n *nominations) blockers(g *entry) []*entry {
	if own := n.remainingVictims(g.nomination); own != nil {
		return own
	}
	for _, other := range n.preemptors {
		if !shareNode(g.members, other.members) {
			continue
		}
		if theirs := n.remainingVictims(other.nomination); theirs != nil {
			return theirs
		}
	}
	return nil
}

func shareNode(a, b []fit.Member) bool {
	return slices.ContainsFunc(a, func(x fit.Member) bool {
		return slices.ContainsFunc(b, func(y fit.Member) bool { return x.Node == y.Node })
	})
}

// remainingVictims lists the gangs that still have some of what must go.
func (n *nominations) remainingVictims(of *nomination) (gangs []*entry) {
	for _, v := range of.Victims {
		if g := n.holderOf(v); g != nil && isStillLeaving(g, v.Input.Ranks) {
			gangs = append(gangs, g)
		}
	}
	for _, v := range of.Awaited {
		if g := n.holderOf(v); g != nil && isStillLeaving(g, v.Input.Ranks) && !slices.Contains(gangs, g) {
			gangs = append(gangs, g)
		}
	}
	return gangs
}

// isStillLeaving reports whether any of the ranks has yet to go. If ranks is empty, that means the whole gang.
func isStillLeaving(holder *entry, ranks []int) bool {
	isLeaving := func(m fit.Member) bool {
		return hasRank(ranks, m) && (m.Terminating || holder.preemptedRanks.Has(m.Rank))
	}
	return len(ranks) == 0 || slices.ContainsFunc(holder.members, isLeaving)
}

// disruptions is what the preemptions under way have taken from the budgets.
func (n *nominations) disruptions() victims.Disruptions {
	all := victims.Disruptions{}
	for _, g := range n.preemptors {
		for budget, pods := range g.nomination.disruptions {
			all[budget] += pods
		}
	}
	return all
}
