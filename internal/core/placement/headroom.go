package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// Autoscalers buy nodes for each Pod that waits for room. If a queue's limit has headroom for one more gang and a hundred
// wait, nodes would help only the first. So the Pods of a workload that is beyond the headroom give the limit as their reason.

// maxWaitForNodes is cluster-autoscaler's default for the time that a new node may take to come.
const maxWaitForNodes = 15 * time.Minute

// divideHeadroom finds, in each set of a queue with limits, the first entry for which the earlier ones leave no headroom.
func (r *round) divideHeadroom() {
	if r.line.adopted == 0 || r.holders.isHypothetical {
		return
	}
	byQueue := map[*share.Queue][]*equivalenceSet{}
	for _, set := range r.line.sets {
		if set.queue.HasLimits() && !set.replacement {
			byQueue[set.queue] = append(byQueue[set.queue], set)
		} else {
			r.setFirstBeyondHeadroom(set, nil)
		}
	}
	for queue, sets := range byQueue {
		r.divideHeadroomOf(queue, sets)
	}
}

// divideHeadroomOf serves the entries that fit today's nodes first, and then those that need other nodes.
// A set for which no nodes are likely to come is served apart. So it goes on asking, but keeps no other from asking for its own.
func (r *round) divideHeadroomOf(queue *share.Queue, sets []*equivalenceSet) {
	var feasible, infeasible, unserved []*equivalenceSet
	for _, set := range sets {
		switch {
		case set.infeasible != "" && !gang.MoreNodesWouldHelp(set.infeasible):
			set.first().askedForNodesAt = 0
			r.setFirstBeyondHeadroom(set, nil)
		case set.first().expectsNoNodes(r.now):
			unserved = append(unserved, set)
		case set.infeasible == "":
			feasible = append(feasible, set)
		default:
			infeasible = append(infeasible, set)
		}
	}
	held := slices.Clone(queue.Held())
	r.chargeInOrder(queue, feasible, held)
	r.chargeInOrder(queue, infeasible, held)
	for _, set := range unserved {
		r.chargeInOrder(queue, []*equivalenceSet{set}, slices.Clone(queue.Held()))
	}
	r.timeWaitsForNodes(slices.Concat(feasible, infeasible), unserved)
}

// expectsNoNodes reports whether the nodes that an entry has asked for are overdue, or it could use no new node.
func (g *entry) expectsNoNodes(now instant) bool {
	isOverdue := g.askedForNodesAt != 0 && now >= g.askedForNodesAt.add(maxWaitForNodes)
	canUseNewNodes := slices.ContainsFunc(g.roles, func(role model.Role) bool { return !role.Needs.NamesItsNodes() })
	return isOverdue || !canUseNewNodes
}

// timeWaitsForNodes notes which of the sets ask for nodes, and asks for a round when another could take over from one.
func (r *round) timeWaitsForNodes(sets, unserved []*equivalenceSet) {
	firstOverdue := never
	for _, set := range sets {
		g := set.first()
		if set.countWithinHeadroom() == 0 {
			g.askedForNodesAt = 0
			continue
		}
		g.askedForNodesAt = cmp.Or(g.askedForNodesAt, r.now)
		firstOverdue = min(firstOverdue, g.askedForNodesAt.add(maxWaitForNodes))
	}
	all := slices.Concat(sets, unserved)
	isHeldBack := func(set *equivalenceSet) bool { return set.firstBeyondHeadroom != nil }
	if len(all) > 1 && slices.ContainsFunc(all, isHeldBack) {
		r.wakeAt = min(r.wakeAt, firstOverdue)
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
