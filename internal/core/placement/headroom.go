package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// Autoscalers buy nodes for each Pod that waits for room. If a queue's limit has headroom for one more gang and a hundred
// wait, nodes would help only the first. So a workload that is beyond the headroom gives the limit as its reason.

// divideHeadroom finds, in each set of a queue with limits, the first entry for which the earlier ones leave no headroom.
func (s *state) divideHeadroom() {
	if s.line.adopted == 0 || s.holders.isHypothetical {
		return
	}
	byQueue := map[*share.Queue][]*equivalenceSet{}
	for _, set := range s.line.sets {
		if set.queue.HasLimits() && !set.replacement {
			byQueue[set.queue] = append(byQueue[set.queue], set)
		} else {
			s.setFirstBeyondHeadroom(set, nil)
		}
	}
	for queue, sets := range byQueue {
		s.divideHeadroomOf(queue, sets)
	}
}

// divideHeadroomOf serves the entries that fit today's nodes first. Each other set may then use all that is left,
// since some of them may ask for nodes that will never come, and must not keep the rest from getting theirs.
func (s *state) divideHeadroomOf(queue *share.Queue, sets []*equivalenceSet) {
	var feasible, lackingNodes []*equivalenceSet
	for _, set := range sets {
		if set.infeasible == "" {
			feasible = append(feasible, set)
		} else if gang.MoreNodesWouldHelp(set.infeasible) {
			lackingNodes = append(lackingNodes, set)
		}
	}
	held := slices.Clone(queue.Held())
	s.chargeInOrder(queue, feasible, held)
	for _, set := range lackingNodes {
		s.chargeInOrder(queue, []*equivalenceSet{set}, slices.Clone(held))
	}
}

// chargeInOrder adds the sets' entries to held, in the queue's order, for as long as each is within the limits.
func (s *state) chargeInOrder(queue *share.Queue, sets []*equivalenceSet, held []int64) {
	next := sortedList[*entry]{compare: compareByArrival}
	charged := map[*equivalenceSet]int{}
	for _, set := range sets {
		if wouldAllBeWithinLimits(set) {
			s.setFirstBeyondHeadroom(set, nil)
		} else {
			next.insert(set.first())
		}
	}
	for len(next.entries) > 0 {
		g := next.entries[0]
		next.remove(g)
		amounts := g.request.MinAmounts()
		if !queue.WithinLimits(held, amounts) {
			s.setFirstBeyondHeadroom(g.set, g)
			continue
		}
		for r, amount := range amounts {
			held[r] += int64(amount)
		}
		charged[g.set]++
		if entries := g.set.inOrder.entries; charged[g.set] < len(entries) {
			next.insert(entries[charged[g.set]])
		} else {
			s.setFirstBeyondHeadroom(g.set, nil)
		}
	}
}

// wouldAllBeWithinLimits reports whether a set's entries ask for nothing that their queue limits.
func wouldAllBeWithinLimits(set *equivalenceSet) bool {
	for r, amount := range set.request.MinAmounts() {
		if amount > 0 && set.queue.IsLimited(r) {
			return false
		}
	}
	return true
}

// setFirstBeyondHeadroom has the round check the reasons of the workloads that have crossed the boundary.
func (s *state) setFirstBeyondHeadroom(set *equivalenceSet, first *entry) {
	if first == set.firstBeyondHeadroom {
		return
	}
	before := set.countWithinHeadroom()
	set.firstBeyondHeadroom = first
	after := set.countWithinHeadroom()
	for _, g := range set.inOrder.entries[min(before, after):max(before, after)] {
		if g.adopted {
			s.staleReasons.add(g)
		}
	}
}

// countWithinHeadroom works even if the first entry beyond has since left the line.
func (s *equivalenceSet) countWithinHeadroom() int {
	if s.firstBeyondHeadroom == nil {
		return len(s.inOrder.entries)
	}
	count, _ := slices.BinarySearchFunc(s.inOrder.entries, s.firstBeyondHeadroom, compareByArrival)
	return count
}

func (g *entry) isBeyondHeadroom() bool {
	return g.inLine() && g.set.firstBeyondHeadroom != nil && compareByArrival(g, g.set.firstBeyondHeadroom) >= 0
}
