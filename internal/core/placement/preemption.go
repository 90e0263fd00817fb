package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// maxJoinerNominations bounds those of one round, since each costs a pass over all possible victims.
const maxJoinerNominations = 16

// preemption is the part of a round that makes room by force.
type preemption struct{ *round }

// mayHaveCause is false if a preemptor that can use these nodes may take nothing from anyone.
func (p preemption) mayHaveCause(preemptor share.Preemptor, nodes fit.NodeSets) bool {
	for key, group := range p.holders.possibleVictims {
		// A group does not count the extras that have joined in this round.
		if yielded := group.yielded(yieldOf(key, preemptor)); yielded != nil && (slices.Max(yielded) > 0 || (key.Adopted && len(p.decisions.Joined) > 0)) {
			return true
		}
		if sharesMatter(preemptor, key) && p.holdsMoreSomewhere(key.Queue, preemptor.Queue, group, nodes) {
			return true
		}
	}
	return false
}

func sharesMatter(p share.Preemptor, whole share.Holder) bool {
	return p.Scope != model.PreemptNone && (share.SharesMatter(p, extrasOf(whole)) || (whole.Preemptible && share.SharesMatter(p, whole)))
}

// holdsMoreSomewhere reports whether a group's queue has a higher cost than another, on nodes that one of its gangs contends for with that.
func (s *state) holdsMoreSomewhere(own, other *share.Queue, group *victimGroup, nodes fit.NodeSets) bool {
	for request := range group.requests {
		if s.compareCosts(own, other, nodes.Common(request.NodeSets())) > 0 {
			return true
		}
	}
	return false
}

// try takes room for an entry whose turn it is, unless one that goes before it, and waits behind another section's head, takes some first.
// That one could otherwise take the room as soon as the entry had started. It reports whether any room was taken.
func (p preemption) try(g *entry, ahead []*reservation, excess []int64) bool {
	plan := p.planFor(g, ahead, excess)
	if plan == nil {
		return false
	}
	sections := make([]*section, len(ahead))
	for i, reserved := range ahead {
		sections[i] = reserved.head.set.section()
	}
	wasPassed := newBackfill(p.round, sections, g).run()
	if !wasPassed {
		wasPassed = p.preemptBehind(ahead, g)
	}
	if !wasPassed {
		p.carryOut(g, plan)
	}
	return true
}

// planFor finds room that lets an entry start without delaying the heads that are ahead of it, or returns nil.
// excess is what its queue must free to stay within its limits.
func (p preemption) planFor(g *entry, ahead []*reservation, excess []int64) *preemptionPlan {
	tooManyJoiners := g.joining != nil && p.joinerNominations >= maxJoinerNominations
	if len(p.holders.possibleVictims) == 0 || tooManyJoiners || g.withdrawnIn == p.rounds {
		return nil
	}
	if !p.mayHaveCause(g.asPreemptor(), g.set.section().nodes) {
		return nil
	}
	kept := p.stillDueAfter(g, ahead)
	key := p.preemptionKeyOf(g, kept, excess)
	if g.set.failedPreemption.standsFor(key) || p.isOnlyHeldBack(g, excess) {
		return nil
	}
	plan := p.planBeside(newVictimSearch(p.round, g, excess), kept)
	// A Pod that an affinity selects is spared only in the round that places it, so the next round may find victims.
	if plan == nil && !p.placedAffinityTarget {
		p.failed.remember(&g.set.failedPreemption, key, p.holders.clock)
	}
	return plan
}

// isOnlyHeldBack reports whether only a reservation is in an entry's way, which is no reason to stop anyone.
// That is not a failure to remember, since it ends when another gang takes the room.
func (p preemption) isOnlyHeldBack(g *entry, excess []int64) bool {
	return excess == nil && p.fitsNow(g.set)
}

func (p preemption) preemptionKeyOf(g *entry, kept []*reservation, excess []int64) failureKey {
	key, preemptor, section := p.failureKeyOf(g, kept), g.asPreemptor(), g.set.section()
	key.terms.preemptor = preemptor
	key.terms.preemptor.Queue = nil
	if excess != nil {
		key.terms.limitsAt = g.Queue.Revision()
	}
	for victim, group := range p.holders.possibleVictims {
		if sharesMatter(preemptor, victim) && p.holdsMoreSomewhere(victim.Queue, g.Queue, group, section.nodes) {
			key.terms.sharesAt = section.lastChangeNearby() + p.queues.SettingsRevision()
			break
		}
	}
	return key
}

// planBeside returns nil if no victims would let the entry start beside the reservations, or if waiting is enough.
// Otherwise it has moved their plans out of the way.
func (p preemption) planBeside(search *victimSearch, kept []*reservation) *preemptionPlan {
	plan := search.plan()
	if plan == nil {
		return nil
	}
	unmoved := p.planner.makeWay(search.gang, plan.members, kept)
	if unmoved == nil {
		return plan
	}

	// The room that costs least is room that a head needs. Try again without the nodes of the present plans.
	var closed fit.Room
	for _, reserved := range kept {
		closed.AddWholeNodes(reserved.members)
	}
	plan = search.planOutside(closed)
	if plan == nil {
		return nil
	}
	unmoved = p.planner.makeWay(search.gang, plan.members, kept)
	if unmoved != nil {
		return nil
	}
	return plan
}

// carryOut gives the entry a nomination. It starts the entry at once if all of its victims were placed in this very round.
func (p preemption) carryOut(g *entry, plan *preemptionPlan) {
	n := &nomination{
		Nomination:  Nomination{Gang: g.ref(), Attempt: g.attempt, Generation: g.generation, Awaited: plan.awaited},
		disruptions: plan.disruptions,
		losses:      plan.losses,
	}
	n.Victims = p.withdrawJustPlaced(plan)
	if len(n.Victims)+len(n.Awaited) == 0 && plan.takesOnlyExtras() {
		return // those extras may be all that put it first, so the room goes to whoever is first without them
	}
	if g.joining != nil {
		n.Joiner = g.joining.UID
		p.joinerNominations++
	}
	if len(n.Victims)+len(n.Awaited) == 0 {
		p.start(g, holding{members: plan.members})
		return
	}
	p.book(g, holding{members: plan.members, nomination: n, preemptedBefore: p.lastArrival + 1})
	n.Slots = g.slots()
	p.nominations.add(g)
	p.decisions.Preemptions = append(p.decisions.Preemptions, n.Nomination)
	n.withdrawals = p.withdrawals
}
