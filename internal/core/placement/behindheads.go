package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// maxPreemptorsBehindHead bounds the sets behind a head that look for victims in a pass.
const maxPreemptorsBehindHead = 8

// preemptBehindHeads keeps a head that preemption cannot help from holding up the entries that it can help.
// It ends a pass, and so also looks over the victims that the round has chosen.
func (p preemption) preemptBehindHeads() {
	if len(p.holders.possibleVictims) > 0 {
		p.preemptBehind(p.reservations.all, nil)
	}
	p.spareNeedless()
}

// preemptBehind serves the entries behind some heads, and reports whether any took room.
// If before is set, it serves only those that go before that entry.
func (p preemption) preemptBehind(heads []*reservation, before *entry) (some bool) {
	var preemptors []*entry
	for _, reserved := range heads {
		preemptors = append(preemptors, p.firstPreemptors(reserved.head)...)
	}
	isServed := func(g *entry) bool { return before == nil || p.order.precedes(g, before) }
	preemptors = slices.DeleteFunc(preemptors, func(g *entry) bool { return !isServed(g) })
	slices.SortFunc(preemptors, p.order.compareInQueue)
	for len(preemptors) > 0 {
		first := p.order.firstAmongRivals(preemptors[0], func(g *entry) []*entry {
			return slices.DeleteFunc(slices.Clone(preemptors), func(other *entry) bool { return !p.order.precedes(other, g) })
		})
		set := first.set
		for preempted := true; preempted && !set.isEmpty() && isServed(set.first()); {
			preempted = p.tryBehindHead(set.first())
			some = some || preempted
		}
		preemptors = slices.DeleteFunc(preemptors, func(g *entry) bool { return g == first || !g.inLine() })
	}
	return some
}

// firstPreemptors lists the first entries of the first few sets behind a head that may take room from anyone.
func (p preemption) firstPreemptors(head *entry) (first []*entry) {
	var lenders []string
	for key := range p.holders.possibleVictims {
		lenders = append(lenders, key.Lender)
	}
	for _, l := range head.set.section().lanes {
		first = append(first, p.firstPreemptorsIn(l, lenders)...)
	}
	slices.SortFunc(first, p.order.compareInQueue)
	slices.SortStableFunc(first, p.order.compare)
	return first[:min(len(first), maxPreemptorsBehindHead)]
}

func (p preemption) firstPreemptorsIn(l *lane, lenders []string) (first []*entry) {
	// The sets of a lane differ in little that decides whom they may preempt.
	hasCause := map[share.Preemptor]bool{}
	for _, set := range l.sets {
		g := set.first()
		isTooLate := len(first) == maxPreemptorsBehindHead && p.order.compareInQueue(g, first[len(first)-1]) > 0
		if isTooLate || set.isSkipped || g.reservation != nil {
			continue
		}
		preemptor := g.asPreemptor()
		if !slices.Contains(lenders, g.ID) {
			preemptor.ID = ""
		}
		if _, known := hasCause[preemptor]; !known {
			hasCause[preemptor] = p.mayHaveCause(preemptor, l.section.nodes)
		}
		if hasCause[preemptor] {
			position, _ := slices.BinarySearchFunc(first, g, p.order.compareInQueue)
			first = slices.Insert(first, position, g)
			first = first[:min(len(first), maxPreemptorsBehindHead)]
		}
	}
	return first
}

// tryBehindHead reports whether it took room for the entry.
func (p preemption) tryBehindHead(g *entry) bool {
	limits := p.limits.check(g)
	if !limits.allowPreemption() || g.reservation != nil {
		return false
	}
	plan := p.planFor(g, p.headsAheadOf(g), limits.excess)
	if plan != nil {
		p.carryOut(g, plan)
	}
	return plan != nil
}
