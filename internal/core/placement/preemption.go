package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

const (
	// maxPreemptorsBehindHead bounds the sets behind the head that look for victims in a pass.
	maxPreemptorsBehindHead = 8
	// maxJoinerNominations bounds those of one round, since each costs a pass over all possible victims.
	maxJoinerNominations = 16
)

// preemption is the part of a round that makes room by force.
type preemption struct{ *round }

// victimSearchKey has the circumstances of a search for victims.
type victimSearchKey struct {
	preemptor *entry
	// roomRevision rises with any booking or release, and stopping counts the holders that are stopping.
	roomRevision, stopping int
	fairChecksum           float64
}

// preemptInTurn takes room for the first entry in line, if that lets it start. It reports whether it did.
func (p preemption) preemptInTurn(g *entry) bool {
	plan := p.plan(g)
	if plan == nil {
		return false
	}
	p.carryOut(g, plan)
	return true
}

// preemptBehindHead keeps a head that preemption cannot help from holding up the entries that it can help.
func (p preemption) preemptBehindHead() {
	if p.line.head == nil || len(p.holders.possibleVictims) == 0 {
		return
	}
	for _, first := range p.firstPreemptors() {
		set := first.set
		for preempted := true; preempted && set != nil && !set.isEmpty(); {
			preempted = p.preemptWithoutDelayingHead(set.first())
		}
	}
}

// firstPreemptors lists the first entries of the first few sets behind the head that may take room from anyone.
func (p preemption) firstPreemptors() (first []*entry) {
	holders := p.representativeHolders()
	for _, set := range p.line.sets {
		g := set.first()
		isTooLate := len(first) == maxPreemptorsBehindHead && p.line.compare(g, first[len(first)-1]) > 0
		if isTooLate || !p.isOpen(set) || set == p.line.head.set {
			continue
		}
		preemptor := g.asPreemptor()
		mayTake := func(h share.Holder) bool { return share.MayTake(preemptor, h, h.Queue.Held()) != share.NoCause }
		if slices.ContainsFunc(holders, mayTake) {
			position, _ := slices.BinarySearchFunc(first, g, p.line.compare)
			first = slices.Insert(first, position, g)
			first = first[:min(len(first), maxPreemptorsBehindHead)]
		}
	}
	return first
}

// representativeHolders describes each sort of possible victim by its extras, since those give way whenever the whole gang does.
// It has one holder for all that differ only in their queue, as long as those are on the same side of their fair shares.
func (p preemption) representativeHolders() (holders []share.Holder) {
	type likeness struct {
		share.Holder
		overShare bool
	}
	seen := sets.New[likeness]()
	for key := range p.holders.possibleVictims {
		h := extrasOf(key.Holder)
		like := likeness{h, h.Queue.IsOverShare(h.Queue.Held())}
		like.Queue = nil
		if !seen.Has(like) {
			seen.Insert(like)
			holders = append(holders, h)
		}
	}
	return holders
}

// preemptWithoutDelayingHead reports whether it took room for the entry.
func (p preemption) preemptWithoutDelayingHead(g *entry) bool {
	fitsAlready := p.checkFit(g.set)
	if fitsAlready {
		return false
	}
	withinLimits := p.checkLimits(g)
	if !withinLimits {
		return false
	}
	plan := p.plan(g)
	if plan == nil {
		return false
	}
	reserved := p.headReservation()
	if reserved != nil && !g.endsBy(p.now, reserved.due) {
		reserved.endSimultaneous()
		if !reserved.allows(plan.members) {
			return false
		}
	}
	p.carryOut(g, plan)
	return true
}

// plan returns nil if no victims would let the entry start, or if waiting is enough.
func (p preemption) plan(g *entry) *preemptionPlan {
	tooManyJoiners := g.joining != nil && p.joinerNominations >= maxJoinerNominations
	if len(p.holders.possibleVictims) == 0 || g.scope() == model.PreemptNone || tooManyJoiners {
		return nil
	}
	key := victimSearchKey{
		preemptor:    g,
		roomRevision: p.holders.releaseRevision() + p.holders.present.Revision(),
		stopping:     len(p.holders.stopping()),
		fairChecksum: p.queues.FairChecksum(),
	}
	if g.set.failedVictimSearch == key {
		return nil
	}
	plan := newVictimSearch(p.state, g).plan()
	// A Pod that an affinity selects is spared only in the round that places it, so the next round may find victims.
	if plan == nil && !p.placedAffinityTarget {
		g.set.failedVictimSearch = key
	}
	return plan
}

// carryOut gives the entry a nomination. It starts the entry at once if all of its victims were placed in this very round.
func (p preemption) carryOut(g *entry, plan *preemptionPlan) {
	n := &nomination{
		Nomination:  Nomination{Gang: g.ref(), Attempt: g.attempt, Generation: g.generation, Victims: []gang.Victim{}, Awaited: plan.awaited},
		disruptions: plan.disruptions,
	}
	for _, v := range plan.victims {
		if victim := p.gangs[v.Gang.ID]; victim.round == p.rounds {
			p.withdraw(victim, v.Input.Ranks)
		} else {
			n.Victims = append(n.Victims, v)
		}
	}
	if g.joining != nil {
		n.Joiner = g.joining.UID
		p.joinerNominations++
	}
	if len(n.Victims)+len(n.Awaited) == 0 {
		p.start(g, holding{members: plan.members})
		return
	}
	p.book(g, holding{members: plan.members, nomination: n})
	n.Slots = g.slots()
	p.nominations.add(g)
	p.decisions.Preemptions = append(p.decisions.Preemptions, n.Nomination)
}

// withdraw takes back what this round gave a victim, so that nothing is started only to be stopped.
// If ranks is empty, that means the whole gang.
func (p preemption) withdraw(g *entry, ranks []int) {
	if len(ranks) == 0 {
		p.remove(g)
		p.line.add(g)
	} else {
		p.holders.update(g, func() { g.members = withoutExtras(g, ranks) })
	}
	p.decisions.revisePlacement(g)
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
