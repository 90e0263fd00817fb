package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// A later decision of a round can make an earlier victim needless. Nobody has been told yet, so the victim is let off.

// maxWithdrawals is how many a round may have had and still take back a nomination, since two could undo each other for ever.
const maxWithdrawals = 32

// spareNeedless has a preemptor of this round choose again, if the round has since freed so much that a victim could be spared.
func (p preemption) spareNeedless() {
	for g := p.firstWithNeedlessVictim(); g != nil; g = p.firstWithNeedlessVictim() {
		n := g.nomination
		p.decisions.Preemptions = slices.DeleteFunc(p.decisions.Preemptions, func(other Nomination) bool { return other.Gang == n.Gang && other.Joiner == n.Joiner })
		p.nominations.reprieve(n)
		p.returnToLine(g)
		p.withdrawals++
		p.chooseAgain(g)
	}
}

// chooseAgain holds room for an entry even if it now needs no victim of its own, since later decisions rest on its having some.
func (p preemption) chooseAgain(g *entry) {
	limits := p.limits.check(g)
	if !limits.allowPreemption() || p.isOnlyHeldBack(g, limits.excess) {
		return
	}
	search := newVictimSearch(p.round, g, limits.excess)
	search.mayOnlyWait = true
	plan := p.planBeside(search, p.stillDueAfter(g, p.headsAheadOf(g)))
	if plan == nil {
		return
	}
	p.carryOut(g, plan)
	if g.nomination != nil {
		g.nomination.isFinal = true
	}
}

// firstWithNeedlessVictim leaves out a nominee if a later one counts on its victims. It may return nil.
func (p preemption) firstWithNeedlessVictim() (first *entry) {
	nominees := p.nominations.preemptors
	nominees = nominees[len(nominees)-len(p.decisions.Preemptions):]
	outOfDate := nominees
	if last := len(nominees) - 1; last >= 0 && nominees[last].nomination.withdrawals == p.withdrawals {
		outOfDate = nominees[:last]
	}
	if len(outOfDate) == 0 || p.withdrawals >= maxWithdrawals {
		return nil
	}
	present, leaving := p.holders.present, p.leavingMembers()
	present.Try(func() {
		for _, members := range leaving {
			present.Release(members)
		}
		for i, g := range outOfDate {
			if !g.nomination.isFinal && p.couldSpareVictim(g, leaving[g.Queue]) && !slices.ContainsFunc(nominees[i+1:], g.nomination.isCountedOnBy) {
				first = g
				return
			}
		}
	})
	return first
}

// leavingMembers lists, by queue, those that have been told to stop.
func (p preemption) leavingMembers() map[*share.Queue][]fit.Member {
	holders := p.holders.leaving.Clone()
	for _, g := range p.nominations.preemptors {
		holders.Insert(p.nominations.remainingVictims(g.nomination)...)
	}
	leaving := map[*share.Queue][]fit.Member{}
	for g := range holders {
		for _, m := range g.members {
			if g.isStopping() || g.preemptedRanks.Has(m.Rank) {
				leaving[g.Queue] = append(leaving[g.Queue], m)
			}
		}
	}
	return leaving
}

// couldSpareVictim must be called with every leaving member released. It is given those of the preemptor's queue.
func (p preemption) couldSpareVictim(g *entry, leaving []fit.Member) bool {
	present, held := p.holders.present, slices.Clone(g.Queue.Held())
	fit.AddAmounts(held, leaving, -1)
	fit.AddAmounts(held, g.members, -1)
	return slices.ContainsFunc(g.nomination.losses, func(spared loss) (fits bool) {
		if spared.members[0].Extra && spared.holder.isStopping() {
			return false // a later preemptor has taken its whole gang
		}
		heldWithIt := slices.Clone(held)
		if spared.holder.Queue == g.Queue {
			fit.AddAmounts(heldWithIt, spared.members, 1)
		}
		if !g.Replacement && !g.Queue.WithinLimits(heldWithIt, g.request.MinAmounts()) {
			return false
		}
		present.Try(func() {
			present.Book(spared.members)
			present.Release(g.members)
			fits = present.Fits(g.request)
		})
		return fits
	})
}

// formerVictim is what a nomination has changed in a holder.
type formerVictim struct {
	holder *entry
	// ranks are the extras that it marked.
	ranks []int32
	// goesWhole says that it stopped the gang, which had this end and these joiners.
	goesWhole bool
	end       instant
	joiners   []*entry
}

// isCountedOnBy reports whether a later preemptor waits for any of the members that the nomination stops.
func (n *nomination) isCountedOnBy(later *entry) bool {
	return slices.ContainsFunc(slices.Concat(later.nomination.Victims, later.nomination.Awaited), func(v gang.Victim) bool {
		isItsRank := func(rank int32) bool { return slices.Contains(v.Input.Ranks, int(rank)) }
		return slices.ContainsFunc(n.before, func(former formerVictim) bool {
			return former.holder.ID == v.Gang.ID && (former.goesWhole || slices.ContainsFunc(former.ranks, isItsRank))
		})
	})
}

// reprieve lets the victims of a nomination run on. Nobody must have been told of it.
func (n *nominations) reprieve(of *nomination) {
	for _, former := range of.before {
		victim := former.holder
		victim.preemptedRanks.Delete(former.ranks...)
		if !former.goesWhole {
			continue
		}
		n.state.holders.update(victim, func() { victim.end, victim.willRequeue = former.end, false })
		victim.joiners = former.joiners
		for _, joiner := range victim.joiners {
			if !joiner.inLine() && !joiner.isHolder() {
				n.state.line.add(joiner)
			}
		}
	}
}
